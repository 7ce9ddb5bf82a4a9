"""From a checked chain document to a `Chain`. Stored definitions take the same way."""

from collections.abc import Mapping
from datetime import tzinfo
from typing import Literal

from runner.expressions.conditions import Condition, parse_condition
from runner.expressions.parser import Language
from runner.expressions.values import Json, show
from runner.plan.build.calendars import read_rule
from runner.plan.model import (
    DEFAULT_GROUP,
    AlertPolicy,
    CalendarRule,
    Cause,
    Chain,
    OutputFile,
    OutputShare,
    Process,
    RetryPolicy,
)
from runner.sdk.plugin import ParameterError
from runner.timing.durations import parse_duration, parse_size
from runner.timing.instants import parse_zone

STATE_TESTS = ("$end", "$fail", "$ignored", "$finalized", "$running", "$stopped")
KNOWN_ACTIONS = ("abort", "end", "continue", "retry")

_NOT_FOR_RUNS = ("triggers", "defaults_processes", "meta", "runnerty.io", "$schema")
# Shared by the many chains that set none of these.
_NOTHING: Mapping[str, Json] = {}
_NO_RETRIES = RetryPolicy()
_NO_CALENDARS = CalendarRule()


def with_defaults(document: dict[str, Json], defaults: Mapping[str, Json]) -> dict[str, Json]:
    """Return the chain as a run needs it: with every default filled in, and without triggers."""
    for_processes = _lay_over(defaults.get("process", {}), document.get("defaults_processes", {}))
    chain = _lay_over(defaults.get("chain", {}), document)
    if "ignore_on_concurrence" in document and "overlap" not in document:
        chain = {key: value for key, value in chain.items() if key != "overlap"}
    chain = {key: value for key, value in chain.items() if key not in _NOT_FOR_RUNS}
    if for_processes:
        chain["processes"] = [_lay_over(for_processes, own) for own in document["processes"]]
    return chain


def _lay_over(defaults: dict[str, Json], own: dict[str, Json]) -> dict[str, Json]:
    if not defaults:
        return own
    merged = defaults | own
    for key in ("notifications", "alerts"):
        if key in defaults and key in own:
            merged[key] = defaults[key] | own[key]
    return merged


def build_chain(document: dict[str, Json], language: Language, zone: tzinfo) -> Chain:
    """Build a chain from a checked document. Raises `ParameterError` for a bad condition."""
    get = document.get
    written_input = get("input", ())
    objects = () if isinstance(written_input, str) else written_input
    overlap = get("overlap")
    if overlap is None and "ignore_on_concurrence" in document and "iterable" not in document:
        overlap = "skip" if document["ignore_on_concurrence"] else "queue"
    return Chain(
        document=document,
        id=document["id"],
        name=get("name") or document["id"],
        description=get("description", ""),
        processes={
            written["id"]: _build_process(written, index, document, language)
            for index, written in enumerate(document["processes"])
        },
        causes=read_causes(document),
        iterable=get("iterable"),
        abort_serie_on_error=get("abort_iteration_serie_on_error", False),
        input=(
            written_input
            if isinstance(written_input, str)
            else {local: show(name) for one in objects for local, name in one.items()} or _NOTHING
        ),
        input_literals=compile_values(objects[0], language) if objects else _NOTHING,
        custom_values=compile_values(get("custom_values", _NOTHING), language),
        exec_id=language.compile(get("execId", "")),
        queue=_queue(document),
        priority=get("priority", 0),
        overlap=overlap,
        max_concurrent_runs=int(get("max_concurrent_runs", 1)),
        max_queued_runs=int(get("max_queued_runs", 100_000)),
        retries=_retries(document),
        zone=parse_zone(document["timezone"]) if "timezone" in document else zone,
        calendars=read_rule(document["calendars"]) if "calendars" in document else _NO_CALENDARS,
        notifications=get("notifications", _NOTHING),
        alerts=_alerts(document),
        retention=parse_duration(document["retention"]) if "retention" in document else None,
        quiet=get("quiet", False),
        same_node=get("same_node", False),
    )


def compile_values(written: Mapping[str, Json], language: Language) -> Mapping[str, Json]:
    return {name: language.compile(value) for name, value in written.items()} or _NOTHING


def read_causes(document: Mapping[str, Json]) -> tuple[Cause, ...]:
    written = document.get("depends_chains") or ()
    causes = (
        Cause(one) if isinstance(one, str) else Cause(one["chain_id"], one.get("process_id"))
        for one in ([written] if isinstance(written, dict) else written)
        if isinstance(one, str) or "chain_id" in one
    )
    return tuple(dict.fromkeys(causes))


def written_action(process: Mapping[str, Json]) -> str:
    action = process.get("chain_action_on_fail", "abort")
    return str(action.get("action", "abort") if isinstance(action, dict) else action)


def _build_process(written: Json, index: int, chain: Json, language: Language) -> Process:
    get = written.get
    action = written_action(written)
    timeout = get("timeout")
    if timeout is not None and not isinstance(timeout, dict):
        timeout = {"delay": timeout}

    parameters = own_parameters(written["exec"])
    compiled = language.compile(parameters)

    def condition(key: str, state_tests: tuple[str, ...]) -> Condition | None:
        if not get(key):
            return None
        try:
            return parse_condition(written[key], language, state_tests, every_key=not state_tests)
        except ValueError as error:
            raise ParameterError(str(error), "processes", index, key) from None

    return Process(
        id=written["id"],
        name=get("name", written["id"]),
        index=index,
        executor=written["exec"]["id"],
        parameters=compiled,
        has_calls=compiled != parameters,
        condition=condition("depends_process", STATE_TESTS),
        retries=_retries(written),
        timeout=parse_duration(timeout["delay"]) or None if timeout else None,
        timeout_fails=not timeout or timeout.get("action", "error") == "error",
        action_on_fail=_action(action),
        failure_counts=not get("ignore_in_final_chain_status", action == "continue"),
        fail_on_child_fail=get("fail_on_child_fail", False),
        rerun_if_lost=get("on_lost") == "rerun",
        notify_only_last_fail=get("notificate_only_last_fail", False),
        queue=None if _queue(written) == _queue(chain) else _queue(written),
        priority=get("priority", 0),
        worker_group=get("worker_group") or chain.get("worker_group", DEFAULT_GROUP),
        circuit=get("circuit"),
        outputs=tuple(_output_file(one, language) for one in get("output", ())),
        shares=tuple(
            OutputShare(*(language.compile(one[key]) for key in ("key", "name", "value")))
            for one in get("output_share", ())
        ),
        iterates_over=get("output_iterable"),
        output_filter=condition("output_filter", ()),
        output_order=tuple(map(_ordering, get("output_order", ()))),
        notifications=get("notifications", _NOTHING),
    )


def own_parameters(reference: Mapping[str, Json]) -> dict[str, Json]:
    """Return what an `exec`, a trigger or a notification lays over its config entry."""
    return {key: value for key, value in reference.items() if key not in ("id", "type")}


def _action(written: str) -> Literal["abort", "continue", "retry"]:
    if written in ("abort", "end"):
        return "abort"
    return "retry" if written == "retry" else "continue"


def _queue(written: Json) -> str | None:
    return None if written.get("queue") in (None, "", "zero") else str(written["queue"])


def _retries(written: Json) -> RetryPolicy:
    if "retries" not in written:
        return _NO_RETRIES
    delay = parse_duration(written.get("retry_delay", 0))
    return RetryPolicy(int(written["retries"]), delay, written.get("retry_backoff", 1))


def _alerts(document: Json) -> AlertPolicy | None:
    written, events = document.get("alerts"), document.get("notifications", ())
    if written is None:
        return AlertPolicy() if "on_alert" in events or "on_recover" in events else None
    repeat_after, overdue = (
        parse_duration(written[key]) if key in written else None
        for key in ("repeat_after", "overdue")
    )
    return AlertPolicy(int(written.get("after_failures", 1)), repeat_after, overdue)


def _output_file(written: Json, language: Language) -> OutputFile:
    return OutputFile(
        file_name=language.compile(written["file_name"]),
        lines=language.compile(written["write"]),
        append=written.get("concat", False),
        max_bytes=parse_size(written["maxsize"]) or None if "maxsize" in written else None,
    )


def _ordering(written: str) -> tuple[str, bool]:
    field, _, direction = written.strip().rpartition(" ")
    if field and direction.lower() in ("asc", "desc"):
        return field.strip(), direction.lower() == "desc"
    return written.strip(), False
