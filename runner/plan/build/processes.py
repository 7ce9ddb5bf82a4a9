"""From the checked processes of a chain's document to `Process` objects."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Literal

from runner.expressions.conditions import Condition, parse_condition
from runner.expressions.parser import Language
from runner.expressions.values import Json
from runner.plan.model import (
    DEFAULT_GROUP,
    ForEach,
    OutputFile,
    OutputShare,
    PoolUse,
    Process,
    Repeat,
    RetryPolicy,
)
from runner.sdk.plugin import Keys, ParameterError
from runner.timing.durations import parse_duration, parse_size

SECTIONS = ("processes", "finally")
STATE_TESTS = ("$end", "$fail", "$ignored", "$finalized", "$running", "$stopped")
KNOWN_ACTIONS = ("abort", "end", "continue", "retry")

_OF_EACH_ITEM = (
    *("retries", "retry_delay", "retry_backoff", "timeout", "on_lost", "repeat", "circuit"),
    *("queue", "pools", "output", "output_filter", "output_order"),
)
"""With `for_each`, these keys apply to each item, and not to the process as a whole."""
_OF_BOTH = ("id", "name", "exec", "call", "with", "priority", "worker_group")
_EVENTS_OF_EACH_ITEM = ("on_retry", "on_timeout", "on_queue")
_MAX_PARALLEL = 10
_REPEAT_EVERY = "10s"
# Shared by the many processes that set none of these.
_NOTHING: Mapping[str, Json] = {}
_NO_RETRIES = RetryPolicy()


def written_processes(document: Mapping[str, Json]) -> Iterator[tuple[Keys, Json]]:
    """Yield each process of a chain's document, `finally` included, with the keys that reach it."""
    for section in SECTIONS:
        for position, written in enumerate(document.get(section, ())):
            yield (section, position), written


def build_processes(document: Mapping[str, Json], language: Language) -> dict[str, Process]:
    """Build a chain's processes. Raises `ParameterError` for a bad condition."""
    return {
        written["id"]: _build(written, index, keys, document, language)
        for index, (keys, written) in enumerate(written_processes(document))
    }


def _build(written: Json, index: int, keys: Keys, chain: Json, language: Language) -> Process:
    for_each = None
    if "for_each" in written:
        each = _build(_for_one_item(written), 0, keys, chain, language)
        max_parallel = int(written.get("max_parallel", _MAX_PARALLEL))
        items = language.compile(written["for_each"])
        digest = hashlib.sha256(json.dumps(written["for_each"]).encode()).hexdigest()[:16]
        for_each = ForEach(items, digest, max_parallel, replace(each, is_final=False))
        written = {key: value for key, value in written.items() if key not in _OF_EACH_ITEM}
    get = written.get
    action = written_action(written)
    timeout, outputs, shares = get("timeout"), get("output"), get("output_share")
    if timeout is not None and not isinstance(timeout, dict):
        timeout = {"delay": timeout}
    parameters = own_parameters(get("exec", _NOTHING))
    compiled = language.compile(parameters)
    if (queue := read_queue(written)) and queue == read_queue(chain):
        queue = None

    def condition(node: Json, *at: str, state_tests: tuple[str, ...] = ()) -> Condition | None:
        if not node:
            return None
        try:
            return parse_condition(node, language, state_tests, every_key=not state_tests)
        except ValueError as error:
            raise ParameterError(str(error), *keys, *at) from None

    repeat = None
    if (rounds := get("repeat")) is not None:
        repeat = Repeat(
            until=condition(rounds.get("until"), "repeat", "until"),
            every=parse_duration(rounds.get("every", _REPEAT_EVERY)),
            deadline=parse_duration(rounds.get("deadline", 0)) or None,
        )
    return Process(
        id=written["id"],
        name=get("name", written["id"]),
        index=index,
        keys=keys,
        executor=get("exec", _NOTHING).get("id", ""),
        parameters=compiled,
        has_calls=compiled != parameters,
        condition=condition(get("depends_process"), "depends_process", state_tests=STATE_TESTS),
        retries=read_retries(written),
        timeout=parse_duration(timeout["delay"]) or None if timeout else None,
        timeout_fails=not timeout or timeout.get("action", "error") == "error",
        action_on_fail=_action(action),
        failure_counts=not get(
            "ignore_in_final_chain_status", action == "continue" and keys[0] != "finally"
        ),
        fail_on_child_fail=get("fail_on_child_fail", False),
        rerun_if_lost=get("on_lost") == "rerun",
        notify_only_last_fail=get("notificate_only_last_fail", False),
        pools=read_pools(written, "process-queue", queue, language),
        priority=get("priority", chain.get("priority", 0) if "pools" in written else 0),
        worker_group=get("worker_group") or chain.get("worker_group", DEFAULT_GROUP),
        circuit=get("circuit"),
        outputs=tuple(_output_file(one, language) for one in outputs) if outputs else (),
        shares=tuple(_output_share(one, language) for one in shares) if shares else (),
        iterates_over=get("output_iterable"),
        output_filter=condition(get("output_filter"), "output_filter"),
        output_order=tuple(map(_ordering, get("output_order", ()))),
        notifications=get("notifications", _NOTHING),
        call=get("call"),
        arguments=compile_values(get("with", _NOTHING), language),
        for_each=for_each,
        repeat=repeat,
        reruns_on_resume=get("on_resume") == "rerun",
        is_final=keys[0] == "finally",
        keeps_result=(
            bool(get("output_share") or get("output_iterable"))
            if for_each
            else "call" in written or bool(repeat and repeat.until)
        ),
    )


def _for_one_item(written: Json) -> Json:
    each = {key: value for key, value in written.items() if key in _OF_EACH_ITEM + _OF_BOTH}
    events = written.get("notifications", _NOTHING)
    return each | {"notifications": {e: events[e] for e in _EVENTS_OF_EACH_ITEM if e in events}}


def compile_values(written: Mapping[str, Json], language: Language) -> Mapping[str, Json]:
    if not written:
        return _NOTHING
    return {name: language.compile(value) for name, value in written.items()}


def own_parameters(reference: Mapping[str, Json]) -> dict[str, Json]:
    """Return what an `exec`, a trigger or a notification lays over its config entry."""
    return {key: value for key, value in reference.items() if key not in ("id", "type")}


def written_action(process: Mapping[str, Json]) -> str:
    action = process.get("chain_action_on_fail", "abort")
    return str(action.get("action", "abort") if isinstance(action, dict) else action)


def _action(written: str) -> Literal["abort", "continue", "retry"]:
    if written in ("abort", "end"):
        return "abort"
    return "retry" if written == "retry" else "continue"


def read_queue(written: Json) -> str | None:
    return None if written.get("queue") in (None, "", "zero") else str(written["queue"])


def read_pools(
    written: Json, kind: Literal["queue", "process-queue"], queue: str | None, language: Language
) -> tuple[PoolUse, ...]:
    """Return what a chain or a process takes: its named queue, then its `pools`."""
    if not (pools := written.get("pools", _NOTHING)) and not queue:
        return ()
    if not isinstance(pools, dict):
        pools = dict.fromkeys([pools] if isinstance(pools, str) else pools, 1)
    uses = [PoolUse("pool", language.compile(name), int(weight)) for name, weight in pools.items()]
    return (PoolUse(kind, queue), *uses) if queue else tuple(uses)


def read_retries(written: Json) -> RetryPolicy:
    if "retries" not in written:
        return _NO_RETRIES
    delay = parse_duration(written.get("retry_delay", 0))
    return RetryPolicy(int(written["retries"]), delay, written.get("retry_backoff", 1))


def _output_file(written: Json, language: Language) -> OutputFile:
    return OutputFile(
        file_name=language.compile(written["file_name"]),
        lines=language.compile(written["write"]),
        append=written.get("concat", False),
        max_bytes=parse_size(written["maxsize"]) or None if "maxsize" in written else None,
    )


def _output_share(written: Json, language: Language) -> OutputShare:
    return OutputShare(*(language.compile(written[key]) for key in ("key", "name", "value")))


def _ordering(written: str) -> tuple[str, bool]:
    field, _, direction = written.strip().rpartition(" ")
    if field and direction.lower() in ("asc", "desc"):
        return field.strip(), direction.lower() == "desc"
    return written.strip(), False
