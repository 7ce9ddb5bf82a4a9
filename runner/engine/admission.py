"""Whether a firing becomes a run, a recorded skip or a refusal."""

import json
from dataclasses import dataclass, field

from sqlalchemy import bindparam, select

from runner.engine import starting, stopping
from runner.engine.ledger import Ledger
from runner.engine.live import Inputs, LiveRun
from runner.engine.notices import notify
from runner.plan.model import Chain
from runner.sdk.trigger import Outcome, Overlap
from runner.store import runs
from runner.store.runs import RunRow, Status
from runner.store.statements import Statement, matches
from runner.store.tables import runs as runs_table

PAUSED = "the chain is paused"
_REFUSALS_PER_ROW_SECONDS = 60

_WAITING = Statement(
    lambda _: (
        select(runs_table.c.seq)
        .where(*runs.is_unfinished("queued"), *matches(runs_table, "chain"))
        .where(runs_table.c.held.is_(None), runs_table.c.parent.is_(None))
        .limit(bindparam("most"))
    )
)
_COUNT_ONE_MORE = Statement(
    lambda _: (
        runs_table.update().where(*matches(runs_table, "seq")).values(count=runs_table.c.count + 1)
    )
)


@dataclass(slots=True)
class Firing:
    chain: Chain
    trigger: str
    """A trigger's key, or what else started it: `manual`, `forced`, `dependency`."""
    inputs: Inputs = field(default_factory=Inputs)
    key: str | None = None
    scheduled_at: float | None = None
    overlap: Overlap = "queue"
    """Unless the chain has its own."""
    blocked: str | None = None
    """Why a calendar forbids it."""
    waits_if_blocked: bool = False
    """Blocked or paused, it is kept until it may run, and not skipped."""
    obeys_pause: bool = True
    pinned: str = ""
    cause: str | None = None


def admit(ledger: Ledger, firing: Firing) -> Outcome:
    chain = firing.chain
    state = ledger.chains[chain.id]
    if firing.key is not None and (
        first := runs.by_key(ledger.tx, chain.id, firing.trigger, firing.key)
    ):
        return _outcome("duplicate", first)

    paused = firing.obeys_pause and state.paused_at is not None
    if obstacle := firing.blocked or (PAUSED if paused else None):
        if not firing.waits_if_blocked:
            return skip(ledger, firing, obstacle)
    elif (overlap := chain.overlap or firing.overlap) != "queue" and _is_busy(ledger, chain):
        if overlap == "skip":
            return skip(ledger, firing, "the chain is still busy with an earlier run")
        _make_way(ledger, chain)

    starts_now = (
        not (obstacle or state.queued or chain.queue)
        and state.running < chain.max_concurrent_runs
        and ledger.engine.serves(firing.pinned)
    )
    # An idle chain has room for one run even with no backlog allowed.
    if state.queued >= chain.max_queued_runs + (
        state.running < chain.max_concurrent_runs and not chain.max_queued_runs
    ):
        return _refuse(ledger, firing)

    row = _row(ledger, firing, "running" if starts_now else "queued")
    row.definition, row.lane = ledger.keep_definition(chain), starting.lane_of(chain)
    row.priority, row.inputs = chain.priority, json.dumps(firing.inputs)
    row.held = "blocked" if obstacle else None
    row.started_at = ledger.now if starts_now else None
    runs.insert(ledger.tx, row)
    if "on_queue" in chain.notifications:
        notify(ledger, LiveRun(row, chain, firing.inputs), "on_queue")
    if starts_now:
        starting.begin(ledger, ledger.new_run(row, chain, firing.inputs))
    else:
        state.queued += 1
        ledger.announce(row)
        ledger.lanes_to_promote[row.lane] = None
    return _outcome("accepted", row)


def skip(ledger: Ledger, firing: Firing, reason: str, count: int = 1) -> Outcome:
    """Record that a firing, or `count` of them, starts nothing."""
    return _outcome("skipped", _record_skip(ledger, firing, reason, count, firing.key))


def _record_skip(
    ledger: Ledger, firing: Firing, reason: str, count: int, key: str | None
) -> RunRow:
    row = _row(ledger, firing, "skipped")
    row.reason, row.ended_at = ledger.project.secrets.mask(reason), ledger.now
    row.count, row.key = count, key
    runs.insert(ledger.tx, row)
    ledger.announce(row)
    return row


def _refuse(ledger: Ledger, firing: Firing) -> Outcome:
    """Refusals come in floods, so one row counts those of a minute."""
    state = ledger.chains[firing.chain.id]
    reason = f"refused: the backlog is full, with {state.queued} runs queued (max_queued_runs)"
    is_recent = ledger.now - (state.refusal_at or 0) < _REFUSALS_PER_ROW_SECONDS
    if not (is_recent and ledger.tx.run(_COUNT_ONE_MORE, {"seq": state.refusal}).rowcount):
        state.refusal, state.refusal_at = (
            _record_skip(ledger, firing, reason, 1, None).seq,
            ledger.now,
        )
    return Outcome("refused", reason=reason, backlog_full=True)


def _row(ledger: Ledger, firing: Firing, status: Status) -> RunRow:
    return RunRow(
        chain=firing.chain.id,
        status=status,
        trigger=firing.trigger,
        created_at=ledger.now,
        scheduled_at=ledger.now if firing.scheduled_at is None else firing.scheduled_at,
        family=firing.chain.id,
        key=firing.key,
        pinned=firing.pinned,
        quiet=int(firing.chain.quiet),
        cause=firing.cause,
    )


def _outcome(status: str, row: RunRow) -> Outcome:
    return Outcome(status, row.id, row.status, row.reason)  # type: ignore[arg-type]


def _is_busy(ledger: Ledger, chain: Chain) -> bool:
    state = ledger.chains[chain.id]
    room = chain.max_concurrent_runs - state.running
    if room <= 0 or state.queued < room:
        return room <= 0
    return len(ledger.tx.all(_WAITING, chain=chain.id, most=room)) == room  # held runs do not count


def _make_way(ledger: Ledger, chain: Chain) -> None:
    """Drop what is queued, and kill the oldest run if none is already on its way out."""
    reason, columns = "replaced by a newer run", runs_table.c
    own = columns.chain == chain.id, columns.parent.is_(None), columns.held.is_(None)
    for row in runs.find(ledger.tx, *runs.is_unfinished("queued"), *own):
        stopping.drop_queued(ledger, row, "skipped", reason)
    running = runs.find(ledger.tx, *runs.is_unfinished("running"), *own)
    alive = [row for row in running if not ledger.run(row.seq, row).killed]
    if len(alive) >= chain.max_concurrent_runs:
        stopping.kill(ledger, alive[0], reason)
