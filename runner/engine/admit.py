"""Admission: whether a firing becomes a run, a recorded skip or a refusal."""

import json
from typing import Literal

from runner.engine import kill, pause, start
from runner.engine.firings import Firing, needs_screening, screen
from runner.engine.notify import notify
from runner.engine.parameters import bind, handed_on
from runner.engine.run_state import RunState
from runner.engine.unit_of_work import UnitOfWork
from runner.plan.chain_parameters import InvalidParametersError
from runner.plan.model import Chain, TriggerEntry
from runner.sdk.trigger import Outcome
from runner.store.queries import backlogs, runs
from runner.store.queries.runs import RunRow

PAUSED = "the chain is paused"
_REFUSALS_PER_ROW_SECONDS = 60
_MAX_FOR_LATER = 1000
_SHORT_BACKLOG = 100


def offer(uow: UnitOfWork, entry: TriggerEntry, firing: Firing) -> Outcome:
    """Admit a trigger's firing, if it meets the trigger's `when`."""
    if not firing.is_screened and needs_screening(firing.chain, entry):
        screen(uow.project, entry, firing, uow.shared(), uow.now)
    return Outcome("ignored") if firing.is_ignored else admit(uow, firing)


def admit(uow: UnitOfWork, firing: Firing) -> Outcome:
    """Check a firing's key, parameters, calendar, pause, overlap and backlog, then write its run.

    Raises `InvalidParametersError` for an operator's firing. Any other is recorded as a skip.
    """
    chain = firing.chain
    counts = pause.current(uow, chain.id)
    if firing.key is not None and (
        first := runs.by_key(uow.tx, chain.id, firing.trigger, firing.key)
    ):
        if first.definition is not None:  # it was accepted, even if a newer run replaced it
            return _outcome("duplicate", first)
        runs.set_key(uow.tx, first.seq, None)  # a skip uses up no key
    if chain.parameters and "parameters" not in firing.inputs:
        _bind(uow, firing)
    if firing.fault:
        return skip(uow, firing, firing.fault)

    paused = firing.obeys_pause and counts.paused_at is not None
    is_for_later = firing.not_before is not None
    overlap = "queue" if firing.is_backfill or is_for_later else chain.overlap or firing.overlap
    replaces = False
    if obstacle := firing.blocked or (PAUSED if paused else None):
        if not firing.waits_if_blocked:
            return skip(uow, firing, obstacle)
    elif overlap != "queue" and is_busy(uow, chain):
        if overlap == "skip":
            return skip(uow, firing, "the chain is still busy with an earlier run")
        replaces = True

    has_room = counts.running < chain.max_concurrent_runs
    replaced = runs.replaceable(uow.tx, chain.id, "queued") if replaces else []
    # Even with no backlog allowed, one run may wait for a place that is free or being freed.
    limit = chain.max_queued_runs or int(has_room or replaces)
    if _is_full(uow, firing, limit + len(replaced)):
        return _refuse(uow, firing)
    if replaces:
        _make_way(uow, chain, replaced)

    starts_now = (
        has_room
        and not (obstacle or is_for_later or counts.queued or chain.pools)
        and uow.node.serves(firing.pinned)
    )
    row = firing.row("running" if starts_now else "queued", uow.now)
    row.id, row.key = firing.run_id or row.id, firing.key
    row.definition, row.queue = uow.keep_definition(chain), start.queue_of(chain)
    row.priority, row.inputs = chain.priority, json.dumps(firing.inputs)
    row.link = "backfill" if firing.is_backfill else None
    row.held = "blocked" if obstacle else "later" if is_for_later else None
    row.not_before = firing.not_before
    row.started_at = uow.now if starts_now else None
    runs.insert(uow.tx, row)
    if "on_queue" in chain.notifications:
        notify(uow, RunState(row, chain, firing.inputs), "on_queue")
    if starts_now:
        start.begin(uow, uow.new_run(row, chain, firing.inputs))
    else:
        start.join_queue(uow, row)
    if is_for_later:
        uow.announce_change()
    return _outcome("accepted", row)


def skip(uow: UnitOfWork, firing: Firing, reason: str, count: int = 1) -> Outcome:
    """Record that a firing, or `count` of them, starts nothing."""
    return _outcome("skipped", _record_skip(uow, firing, reason, count, firing.key))


def _record_skip(
    uow: UnitOfWork, firing: Firing, reason: str, count: int, key: str | None
) -> RunRow:
    row = firing.row("skipped", uow.now)
    row.reason, row.ended_at = uow.project.secrets.mask(reason), uow.now
    row.count, row.key = count, key
    runs.insert(uow.tx, row)
    uow.announce(row)
    return row


def _refuse(uow: UnitOfWork, firing: Firing) -> Outcome:
    """Turn a firing away. Refusals come in floods, so one row counts those of a minute."""
    counts = uow.chains[firing.chain.id]
    reason = f"refused: the backlog is full, with {counts.queued} runs queued (max_queued_runs)"
    is_recent = uow.now - (counts.refusal_at or 0) < _REFUSALS_PER_ROW_SECONDS
    if not (is_recent and runs.count_one_more(uow.tx, counts.refusal)):
        counts.refusal = _record_skip(uow, firing, reason, 1, None).seq
        counts.refusal_at = uow.now
    return Outcome("refused", reason=reason, backlog_full=True)


def _is_full(uow: UnitOfWork, firing: Firing, limit: int) -> bool:
    """Runs that wait for their start time have a limit of their own, and leave a short line free.

    A long backlog is not searched for them, as that would slow each refusal.
    """
    chain_id = firing.chain.id
    if firing.not_before is not None:
        return backlogs.count_later(uow.tx, chain_id) >= _MAX_FOR_LATER
    excess = uow.chains[chain_id].queued - limit
    return excess >= 0 and (
        limit > _SHORT_BACKLOG or excess >= backlogs.count_later(uow.tx, chain_id)
    )


def _bind(uow: UnitOfWork, firing: Firing) -> None:
    run, given = firing.as_run(uow.now), None
    if firing.cause and (cause := runs.by_id(uow.tx, firing.cause)):
        given = handed_on(uow.project, uow.run(cause.seq), run)
    try:
        bind(uow.project, run, given, uow.shared())
    except InvalidParametersError as error:
        if firing.is_by_hand:
            del firing.inputs["parameters"]  # so that it fails again if the work is done again
            raise
        firing.fault = str(error)


def _outcome(status: Literal["accepted", "duplicate", "skipped"], row: RunRow) -> Outcome:
    return Outcome(status, row.id, row.status, row.reason)


def is_busy(uow: UnitOfWork, chain: Chain) -> bool:
    """Whether one more run would have to wait. Held runs do not count."""
    counts = uow.chains[chain.id]
    room = chain.max_concurrent_runs - counts.running
    return room <= 0 or (counts.queued >= room and runs.has_in_line(uow.tx, chain.id, room))


def _make_way(uow: UnitOfWork, chain: Chain, queued: list[RunRow]) -> None:
    """Drop what is queued, and kill the oldest run if none is already on its way out."""
    reason = "replaced by a newer run"
    for row in queued:
        kill.drop_queued(uow, row, "skipped", reason)
    running = runs.replaceable(uow.tx, chain.id, "running")
    alive = [row for row in running if not uow.run(row.seq, row).killed]
    staying = uow.chains[chain.id].running - (len(running) - len(alive))
    if alive and staying >= chain.max_concurrent_runs:
        kill.kill_run(uow, alive[0], reason)
