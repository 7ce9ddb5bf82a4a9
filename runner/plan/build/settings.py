"""Reporting the settings of a chain that would have no effect, or not the one that was meant."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from runner.expressions.parser import Language
from runner.expressions.template import Template
from runner.expressions.values import Json, as_number
from runner.plan.build.processes import KNOWN_ACTIONS, written_action, written_processes
from runner.plan.model import Chain, Config, PoolUse, Repeat
from runner.plan.problems import Problems, nearest, unknown
from runner.plan.source.positions import Place
from runner.sdk.plugin import Keys

_SHORTEST_BARE_DURATION = 100
_NEEDS_NO_CHECK = {"id", "name", "description", "exec", "depends_process", "retries", "retry_delay"}


class _Finding(NamedTuple):
    keys: Keys
    message: str
    is_error: bool = True


def _warning(key: str, message: str) -> _Finding:
    return _Finding((key,), message, is_error=False)


def check_settings(
    chain: Chain,
    written: Json,
    place: Place,
    config: Config,
    language: Language,
    problems: Problems,
) -> None:
    """Check a built chain. `written` is its document without the defaults."""

    def report(at: Place, *findings: Iterator[_Finding]) -> None:
        for keys, message, is_error in itertools.chain(*findings):
            (problems.error if is_error else problems.warning)(at.below(keys), message)

    report(place, _of_chain(chain, written), _of_pools(chain.pools, written, config, language))
    for keys, own in written_processes(written):
        if own.keys() <= _NEEDS_NO_CHECK:
            continue
        process = chain.processes[own["id"]]
        each = process.for_each.each if process.for_each else process
        pools = _of_pools(each.pools, own, config, language)
        report(place.below(keys), _of_process(own, language), pools)
        if process.is_final:
            report(place.below(keys), _of_final(own))
        if each.repeat:
            report(place.below(keys), _of_repeat(each.repeat, own))
        if "on_timeout" in own.get("notifications", ()) and not (
            each.timeout or each.circuit or (each.repeat and each.repeat.deadline)
        ):
            here = place.below((*keys, "notifications", "on_timeout"))
            problems.warning(here, "this is never sent, as the process has no timeout")


def check_failure_action(settings: Json, place: Place, problems: Problems) -> None:
    """Check what a process, or the defaults for processes, say is to follow a failure."""
    if (action := written_action(settings)) not in KNOWN_ACTIONS:
        report = problems.error if nearest(action, KNOWN_ACTIONS) else problems.warning
        message = (
            f"unknown action {action!r}: use abort, continue or retry."
            " As it stands, the run goes on after a failure, and then fails"
        )
        report(place / "chain_action_on_fail", message)
    timeout = settings.get("timeout")
    action = timeout.get("action", "error") if isinstance(timeout, dict) else "error"
    if action not in ("error", "end"):
        message = f"unknown action {action!r}: use error, or end to count a timeout as success"
        problems.error(place / "timeout" / "action", message)


def _of_chain(chain: Chain, written: Json) -> Iterator[_Finding]:
    depends = written.get("depends_chains")
    if isinstance(depends, dict) and depends and "chain_id" not in depends:
        message = 'write a list of chains, any of which starts this one, or {"chain_id": ...}'
        yield _Finding(("depends_chains",), message)
    if chain.retries.count and all(
        one.action_on_fail != "retry" for one in chain.processes.values()
    ):
        yield _warning(
            "retries",
            "a chain is retried only for a process with chain_action_on_fail: retry."
            " To retry a process by itself, write retries on it or in defaults_processes",
        )
    if written.get("abort_iteration_serie_on_error") and chain.iterable != "serie":
        yield _warning("abort_iteration_serie_on_error", 'this needs "iterable": "serie"')
    if "ignore_on_concurrence" in written and "overlap" in written:
        yield _warning("ignore_on_concurrence", "overlap overrides this: remove it")
    if chain.iterable == "serie" and written.get("max_concurrent_runs", 1) > 1:
        message = 'the items of a serie run one at a time: write "iterable": "parallel"'
        yield _warning("max_concurrent_runs", message)
    if "on_at_risk" in written.get("notifications", ()) and not (
        chain.alerts and chain.alerts.finish_by is not None
    ):
        message = "this is never sent without alerts.finish_by"
        yield _Finding(("notifications", "on_at_risk"), message, is_error=False)
    # A `finish_by` in the config's defaults must not make a heartbeat of every empty chain.
    is_heartbeat = chain.alerts and (
        chain.alerts.expect_every
        or (chain.alerts.finish_by is not None and "finish_by" in (written.get("alerts") or ()))
    )
    if not (chain.document["processes"] or is_heartbeat):
        yield _Finding(("processes",), 'a chain needs "processes", with at least one')
    yield from _of_durations(written, "timeout")


def _of_process(written: Json, language: Language) -> Iterator[_Finding]:
    for key, needed in (("max_parallel", "for_each"), ("with", "call")):
        if key in written and needed not in written:
            yield _Finding((key,), f"this needs {needed} beside it")
    if "call" in written and "circuit" in written:
        yield _Finding(("circuit",), "a call has no circuit: give it to the process that is called")
    items = written.get("for_each")
    if isinstance(items, str) and not isinstance(language.compile(items), Template):
        message = 'write a list, or an expression that gives one, such as "@RESULT(ID)"'
        yield _Finding(("for_each",), message)
    for index, ordering in enumerate(written.get("output_order", ())):
        *field, last = ordering.split() or [""]
        if field and last.lower() not in ("asc", "desc") and nearest(last, ("asc", "desc"), 0.6):
            message = f"{last!r} is read as part of the field's name: write asc or desc"
            yield _Finding(("output_order", index), message, is_error=False)
    if "call" in written:
        for key in sorted(written.keys() & {"on_lost", "worker_group"}):
            yield _warning(key, "this does not apply to the called chain: set it on that chain")
    if "priority" in written and not written.keys() & {"queue", "pools"}:
        yield _warning(
            "priority", "priority only orders a queue or a pool, and this process has neither"
        )
    yield from _of_durations(written, "timeout")


def _of_final(written: Json) -> Iterator[_Finding]:
    if "on_resume" in written:
        yield _warning(
            "on_resume", "a process in finally already runs after every resume: remove this"
        )
    if written_action(written) == "retry":
        yield _warning(
            "chain_action_on_fail", "a process in finally cannot start the run over: use retries"
        )


def _of_repeat(repeat: Repeat, written: Json) -> Iterator[_Finding]:
    for keys, message, is_error in _of_durations(written["repeat"], "every", "deadline"):
        yield _Finding(("repeat", *keys), message, is_error)
    if not repeat.every:
        yield _Finding(
            ("repeat", "every"), "the process would repeat without a pause: write a longer duration"
        )
    elif repeat.deadline and repeat.every >= repeat.deadline:
        message = 'this deadline passes before the second round: shorten "every"'
        yield _Finding(("repeat", "deadline"), message, is_error=False)
    if repeat.until is None and "retries" in written:
        yield _warning(
            "retries",
            "repeat already tries again after a failure: remove this,"
            ' and limit repeat with "deadline"',
        )
    elif repeat.until and "@" not in str(written["repeat"]["until"]):
        example = f'{{"@RESULT({written["id"]})": "ready"}}'
        yield _Finding(("repeat", "until"), f"this reads no value, so write it as {example}")


def _of_durations(written: Json, *keys: str) -> Iterator[_Finding]:
    for key in keys:
        is_plain = key in written and not isinstance(written[key], dict)
        number = as_number(written[key]) if is_plain else None
        if number and number < _SHORTEST_BARE_DURATION:
            yield _warning(key, f"a bare number is milliseconds: write {number}s or {number}ms")


def _of_pools(
    uses: tuple[PoolUse, ...], written: Json, config: Config, language: Language
) -> Iterator[_Finding]:
    if "queue" in written and isinstance(language.compile(written["queue"]), Template):
        message = (
            'a queue\'s name cannot hold an expression: write it in "pools", where it has size 1'
        )
        yield _Finding(("queue",), message)
    for use in uses:
        if use.kind != "pool" or not isinstance(use.name, str):
            continue
        if use.name not in config.pools:
            hint = "add it to the config's pools, with its size"
            yield _Finding(("pools",), unknown("pool", use.name, config.pools, hint))
        elif use.weight > (size := config.pools[use.name]):
            message = f"the pool {use.name} has size {size}, so a weight of {use.weight} never fits"
            yield _Finding(("pools",), message)
