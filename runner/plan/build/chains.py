"""From a checked chain document to a `Chain`. Stored definitions take the same way."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from datetime import tzinfo

from runner.expressions.parser import Language
from runner.expressions.values import Json, flatten, show
from runner.plan.build.calendars import read_rule
from runner.plan.build.processes import (
    SECTIONS,
    build_processes,
    compile_values,
    read_pools,
    read_queue,
    read_retries,
)
from runner.plan.build.results import READ_BY_TRIGGERS, with_results
from runner.plan.chain_parameters import read_parameters
from runner.plan.model import AlertPolicy, CalendarRule, Cause, Chain
from runner.timing.durations import parse_duration
from runner.timing.instants import parse_zone

_MAX_PARALLEL_ITEMS = 1000
_NOT_FOR_RUNS = ("triggers", "defaults_processes", "meta", "runnerty.io", "$schema")
# Shared by the many chains that set none of these.
_NOTHING: Mapping[str, Json] = {}
_NO_CALENDARS = CalendarRule()


def with_defaults(document: dict[str, Json], defaults: Mapping[str, Json]) -> dict[str, Json]:
    """Return the chain as a run needs it: with every default filled in, and without triggers."""
    for_processes = _lay_over(defaults.get("process", {}), document.get("defaults_processes", {}))
    chain = _lay_over(defaults.get("chain", {}), document)
    if "ignore_on_concurrence" in document and "overlap" not in document:
        chain = {key: value for key, value in chain.items() if key != "overlap"}
    chain = {key: value for key, value in chain.items() if key not in _NOT_FOR_RUNS}
    if "@result(" in str(triggers := document.get("triggers")).lower():
        texts = map(str, flatten(triggers).values())
        chain[READ_BY_TRIGGERS] = [text for text in texts if "@result(" in text.lower()]
    chain.setdefault("processes", [])  # a heartbeat has none
    for section in SECTIONS:
        if for_processes and section in document:
            chain[section] = [_lay_over(for_processes, own) for own in document[section]]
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
    parameters, queue = get("parameters"), read_queue(document)
    written_input = get("input", ())
    objects = () if isinstance(written_input, str) else written_input
    overlap = get("overlap")
    if overlap is None and "ignore_on_concurrence" in document and "iterable" not in document:
        overlap = "skip" if document["ignore_on_concurrence"] else "queue"
    items_at_once = int(get("max_concurrent_runs", _MAX_PARALLEL_ITEMS))
    return Chain(
        document=document,
        id=document["id"],
        name=get("name") or document["id"],
        description=get("description", ""),
        processes=with_results(build_processes(document, language), document, language),
        parameters=read_parameters(parameters, language) if parameters else _NOTHING,
        result=language.compile(get("result")),
        timeout=parse_duration(document["timeout"]) or None if "timeout" in document else None,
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
        queue=queue,
        pools=read_pools(document, "queue", queue, language),
        priority=get("priority", 0),
        overlap=overlap,
        max_concurrent_runs=int(get("max_concurrent_runs", 1)),
        max_parallel_items=1 if get("iterable") == "serie" else items_at_once,
        max_queued_runs=int(get("max_queued_runs", 100_000)),
        retries=read_retries(document),
        zone=parse_zone(document["timezone"]) if "timezone" in document else zone,
        calendars=read_rule(document["calendars"]) if "calendars" in document else _NO_CALENDARS,
        notifications=get("notifications", _NOTHING),
        alerts=_alerts(document),
        retention=parse_duration(document["retention"]) if "retention" in document else None,
        quiet=get("quiet", False),
        same_node=get("same_node", False),
    )


def build_outline(document: Json, language: Language, zone: tzinfo, error: str) -> Chain:
    """Build what a run needs to end and be shown, of a stored chain that no longer compiles."""

    def kept(written: Json, *keys: str) -> dict[str, Json]:
        return {key: written[key] for key in keys if key in written}

    def of_process(written: Json) -> Json:
        loops = {"for_each": ""} if "for_each" in written else {}
        return kept(written, "id", "name", "call") | loops

    outline = kept(document, "id", "name", "depends_chains", "iterable", "alerts", "retention")
    outline |= {key: list(map(of_process, document.get(key, ()))) for key in SECTIONS}
    with contextlib.suppress(ValueError):
        language.compile(document.get("notifications"))
        outline |= kept(document, "notifications")
    return replace(build_chain(outline, language, zone), error=error)


def read_causes(document: Mapping[str, Json]) -> tuple[Cause, ...]:
    if not (written := document.get("depends_chains")):
        return ()
    causes = (
        Cause(one) if isinstance(one, str) else Cause(one["chain_id"], one.get("process_id"))
        for one in ([written] if isinstance(written, dict) else written)
        if isinstance(one, str) or "chain_id" in one
    )
    return tuple(dict.fromkeys(causes))


def _alerts(document: Json) -> AlertPolicy | None:
    written, events = document.get("alerts"), document.get("notifications", ())
    if written is None:
        return AlertPolicy() if "on_alert" in events or "on_recover" in events else None
    repeat_after, overdue, expect_every = (
        parse_duration(written[key]) if key in written else None
        for key in ("repeat_after", "overdue", "expect_every")
    )
    finish_by = None
    if "finish_by" in written:
        parts = zip(written["finish_by"].split(":"), (3600, 60, 1), strict=False)
        finish_by = sum(int(part) * seconds for part, seconds in parts)
    failures = int(written.get("after_failures", 1))
    return AlertPolicy(failures, repeat_after, overdue, expect_every, finish_by)
