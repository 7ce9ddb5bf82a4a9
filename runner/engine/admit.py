"""Admission: whether a firing becomes a run, a recorded skip or a refusal."""

import json
from dataclasses import dataclass, field
from typing import Literal

from runner.engine import kill, start
from runner.engine.notify import notify
from runner.engine.run_state import Inputs, RunState
from runner.engine.unit_of_work import UnitOfWork
from runner.engine.values.scope import RunScope
from runner.expressions.conditions import holds
from runner.expressions.values import Json, flatten, show
from runner.plan.model import Chain, TriggerEntry
from runner.plan.problems import unknown
from runner.rules.flow import with_dependents
from runner.sdk.errors import InvalidError
from runner.sdk.trigger import Outcome, Overlap
from runner.store.queries import runs
from runner.store.queries.runs import RunRow, Status

PAUSED = "the chain is paused"
_REFUSALS_PER_ROW_SECONDS = 60


@dataclass(slots=True)
class Firing:
    """A request for a run of a chain, from a trigger, an operator or another chain."""

    chain: Chain
    trigger: str
    """A trigger's key, or what else started it: `manual`, `forced`, `dependency`."""
    inputs: Inputs = field(default_factory=Inputs)
    key: str | None = None
    """A second firing of this trigger with the same key starts nothing."""
    scheduled_at: float | None = None
    overlap: Overlap = "queue"
    """The rule to apply if the chain has none of its own."""
    blocked: str | None = None
    """Why a calendar forbids it."""
    waits_if_blocked: bool = False
    """Blocked or paused, it is kept until it may run, and not skipped."""
    obeys_pause: bool = True
    is_backfill: bool = False
    """It waits for its turn whatever the overlap rule says, and nothing replaces it."""
    pinned: str = ""
    cause: str | None = None
    """The id of the run whose success it follows."""
    traceparent: str | None = None


@dataclass(frozen=True)
class ManualRun:
    """What an operator asks of a run, by `-f`, by `runner start` or through the API."""

    custom_values: dict[str, Json] | None = None
    input_values: Json = None
    """A list of items, or one object, which is flattened."""
    process: str | None = None
    """Run only this process, whatever it depends on."""
    process_dependents: bool = False
    chain_dependents: bool = True


def trigger_firing(chain: Chain, entry: TriggerEntry, inputs: Inputs | None = None) -> Firing:
    """A trigger's firing, with all that its entry in the plan adds."""
    inputs, parameters = inputs or Inputs(), entry.parameters
    if custom := parameters.get("custom_values"):
        inputs["custom"] = custom
    if given := parameters.get("input_values"):
        items = given if isinstance(given, list) else [given]
        if chain.iterable:
            inputs["items"] = items
        elif isinstance(items[0], dict):
            inputs["fields"] = {name: show(value) for name, value in items[0].items()}
        else:
            inputs["item"] = items[:1]
    waits = entry.on_blocked == "next" and not entry.trigger.is_timed
    return Firing(chain, entry.key, inputs, overlap=entry.trigger.overlap, waits_if_blocked=waits)


def manual_firing(chain: Chain, asked: ManualRun, trigger: str, pinned: str = "") -> Firing:
    """An operator's firing, which no calendar or pause stops.

    Raises `InvalidError` for an unknown process.
    """
    inputs = Inputs()
    if asked.custom_values:
        inputs["operator"] = asked.custom_values
    if asked.input_values is not None:
        given = asked.input_values
        items = given if isinstance(given, list) else [flatten(given)]
        if chain.iterable:
            inputs["items"] = items
        elif items:
            inputs["item"] = items[:1]
    if asked.process is not None:
        if asked.process not in chain.processes:
            raise InvalidError(unknown(f"process of {chain.id}", asked.process, chain.processes))
        rest = with_dependents(chain, asked.process) if asked.process_dependents else set()
        inputs["only"] = [asked.process, *sorted(rest - {asked.process})]
    if not asked.chain_dependents:
        inputs["alone"] = True
    return Firing(chain, trigger, inputs, obeys_pause=False, pinned=pinned)


def offer(uow: UnitOfWork, entry: TriggerEntry, firing: Firing) -> Outcome:
    """Admit a trigger's firing, if it meets the trigger's `when`."""
    if entry.when is not None:
        would_be = RunState(_row(uow, firing, "queued"), firing.chain, firing.inputs)
        try:
            if not holds(entry.when, RunScope(uow.project, would_be, uow.shared())):
                return Outcome("ignored")
        except ValueError as error:
            firing.blocked, firing.waits_if_blocked = f"its `when` failed: {error}", False
    return admit(uow, firing)


def admit(uow: UnitOfWork, firing: Firing) -> Outcome:
    """Check a firing's key, calendar, pause, overlap rule and backlog, then write its run."""
    chain = firing.chain
    counts = uow.chains[chain.id]
    if firing.key is not None and (
        first := runs.by_key(uow.tx, chain.id, firing.trigger, firing.key)
    ):
        return _outcome("duplicate", first)

    paused = firing.obeys_pause and counts.paused_at is not None
    overlap = "queue" if firing.is_backfill else chain.overlap or firing.overlap
    replaces = False
    if obstacle := firing.blocked or (PAUSED if paused else None):
        if not firing.waits_if_blocked:
            return skip(uow, firing, obstacle)
    elif overlap != "queue" and _is_busy(uow, chain):
        if overlap == "skip":
            return skip(uow, firing, "the chain is still busy with an earlier run")
        replaces = True

    has_room = counts.running < chain.max_concurrent_runs
    replaced = runs.replaceable(uow.tx, chain.id, "queued") if replaces else []
    # Even with no backlog allowed, one run may wait for a place that is free or being freed.
    if counts.queued - len(replaced) >= (chain.max_queued_runs or int(has_room or replaces)):
        return _refuse(uow, firing)
    if replaces:
        _make_way(uow, chain, replaced)

    starts_now = (
        has_room
        and not (obstacle or counts.queued or chain.queue)
        and uow.node.serves(firing.pinned)
    )
    row = _row(uow, firing, "running" if starts_now else "queued")
    row.definition, row.queue = uow.keep_definition(chain), start.queue_of(chain)
    row.priority, row.inputs = chain.priority, json.dumps(firing.inputs)
    row.link = "backfill" if firing.is_backfill else None
    row.held = "blocked" if obstacle else None
    row.started_at = uow.now if starts_now else None
    runs.insert(uow.tx, row)
    if "on_queue" in chain.notifications:
        notify(uow, RunState(row, chain, firing.inputs), "on_queue")
    if starts_now:
        start.begin(uow, uow.new_run(row, chain, firing.inputs))
    else:
        start.join_queue(uow, row)
    return _outcome("accepted", row)


def skip(uow: UnitOfWork, firing: Firing, reason: str, count: int = 1) -> Outcome:
    """Record that a firing, or `count` of them, starts nothing."""
    return _outcome("skipped", _record_skip(uow, firing, reason, count, firing.key))


def _record_skip(
    uow: UnitOfWork, firing: Firing, reason: str, count: int, key: str | None
) -> RunRow:
    row = _row(uow, firing, "skipped")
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


def _row(uow: UnitOfWork, firing: Firing, status: Status) -> RunRow:
    return RunRow(
        chain=firing.chain.id,
        status=status,
        trigger=firing.trigger,
        created_at=uow.now,
        scheduled_at=uow.now if firing.scheduled_at is None else firing.scheduled_at,
        root_chain=firing.chain.id,
        key=firing.key,
        pinned=firing.pinned,
        quiet=int(firing.chain.quiet),
        cause=firing.cause,
    )


def _outcome(status: Literal["accepted", "duplicate", "skipped"], row: RunRow) -> Outcome:
    return Outcome(status, row.id, row.status, row.reason)


def _is_busy(uow: UnitOfWork, chain: Chain) -> bool:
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
