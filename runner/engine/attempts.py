"""An attempt's life in the store: it is queued, claimed, perhaps parked, and ends with a result."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple

from runner.engine import child_runs, circuits, pools
from runner.engine.effects import Claim
from runner.engine.events import OutputEvent
from runner.engine.journal import BatchStopped, ProcessChanged
from runner.engine.notify import notify
from runner.engine.run_state import ChildBatch, RunState
from runner.engine.timers import set_timer
from runner.engine.unit_of_work import UnitOfWork
from runner.engine.values.event_values import EventValues, starting_values
from runner.expressions.values import Json
from runner.plan.model import Process, Project
from runner.rules.flow import State
from runner.rules.retries import next_try
from runner.sdk.errors import ConflictError, InvalidError, NotFoundError
from runner.sdk.executor import Executor, Result
from runner.store.queries import attempts, runs
from runner.store.queries.attempts import NEVER, TIMER, AttemptRow, Chunk
from runner.timing.durations import brief

MAX_STATE_BYTES = 2**20
_GIVEN = ("error", "data", "summary")


@dataclass(slots=True)
class AttemptResult:
    """How an attempt ended, with what the plan made of that."""

    attempt: AttemptRow
    """With its final status. It succeeded if it has no error, which a timeout may be told to do."""
    output: list[Chunk] = field(default_factory=list)
    """What the log does not hold yet."""
    values: EventValues = field(default_factory=EventValues)
    shared: dict[str, Json] = field(default_factory=dict)
    items: list[Json] = field(default_factory=list)
    result: Json = None
    """In stored form, as `shared` and `items` are, if its process keeps one."""
    not_yet: bool = False
    """It succeeded, but the `until` of its process's `repeat` does not hold."""
    was_refused: bool = False
    """It failed without its service being at fault, as when a value is missing."""


class Parking(NamedTuple):
    """How a running attempt is to wait."""

    until: float | None
    """None has it go on at once, in the place in line that it had."""
    state: str | None
    """Its executor's state, in stored form."""
    summary: str | None = None
    times_out: bool = False
    """Whether `until` is its deadline, so that it wakes only to end."""
    leaves_node: bool = False
    """Whether any node may go on with it, even if its run is tied to this one."""


def executor_of(project: Project, process: Process) -> type[Executor] | None:
    """The plugin that the current config gives a process, if it is installed."""
    return project.registry.find(
        "executor", project.config.entry("executor", process.executor).type or ""
    )


# Queueing


def create(
    uow: UnitOfWork,
    run: RunState,
    process: Process,
    *,
    after: AttemptRow | None = None,
    retry: int = 0,
    delay: float = 0,
) -> None:
    """Queue an attempt. A retry keeps the pools of the one that it comes `after`."""
    due_at = max(uow.now + delay, run.not_before)
    attempt = AttemptRow(
        run=run.row.seq,
        number=uow.record(run, ProcessChanged(process.id, "running")),
        process=process.id,
        status="queued",
        retry=retry,
        losses=after.losses + (after.status == "lost") if after else 0,
        pool=_slots_of(uow, run, process),
        worker_group=process.worker_group,
        pinned=run.row.pinned,
        due_at=due_at,
        queue=None,
        priority=process.priority,
    )
    if after is None:
        if process.repeat and process.repeat.deadline:
            set_timer(uow, run, due_at + process.repeat.deadline, process.id)
    elif after.status == "not_yet":
        attempt.summary = after.summary
    else:
        attempt.queue, attempt.pools = after.queue, after.pools
    attempts.insert(uow.tx, attempt)
    if due_at <= uow.now and lacks_pools(run, attempt):
        join_line(uow, run, attempt)
    else:
        uow.dispatcher.submit(uow, attempt)


def _slots_of(uow: UnitOfWork, run: RunState, process: Process) -> str:
    """Which of a node's slots an attempt takes. Any but `idle` ties a `same_node` run there."""
    if process.delegates and not (process.for_each and run.chain.same_node):
        return "idle"
    executor = executor_of(uow.project, process)
    return executor.pool if executor else "idle"


def lacks_pools(run: RunState, attempt: AttemptRow) -> bool:
    """Whether it has yet to ask for its process's pools. It does when it is due."""
    return attempt.queue is None and bool(run.chain.processes[attempt.process].pools)


def join_line(uow: UnitOfWork, run: RunState, attempt: AttemptRow) -> None:
    """Hold an attempt until all its pools have room for it."""
    process = run.chain.processes[attempt.process]
    try:
        needs = pools.evaluate(uow, run, process.pools, process)
    except ValueError as error:
        mark_started(uow, run, attempt)
        give_result(uow, attempt, Result(f"pools: {error}"))
        return
    line, attempt.status = next(iter(needs)), "held"
    pools.place(attempt, line, needs)
    attempts.save(uow.tx, attempt)
    attempts.save_place(uow.tx, attempt)
    uow.queues_to_promote[line] = None
    if run.tries[process.id] == 1:
        notify(uow, run, "on_queue", process)


def requeue(uow: UnitOfWork, attempt: AttemptRow) -> None:
    attempt.status = "queued"
    uow.dispatcher.submit(uow, attempt)
    attempts.save(uow.tx, attempt)  # last, as it may have been claimed by now


def follow_clock_back(uow: UnitOfWork) -> None:
    """Make due now each attempt that had no delay, but was queued at what is now the future."""
    for found in attempts.dated_ahead(uow.tx):
        if (attempt := locked(uow, found)).status in ("held", "queued"):
            attempt.due_at = uow.now
            attempts.save_wait(uow.tx, attempt)
            if attempt.status == "queued":
                requeue(uow, attempt)


def locked(uow: UnitOfWork, attempt: AttemptRow) -> AttemptRow:
    """An attempt as it stands under the locks of its run and its pools."""
    uow.run(attempt.run)
    pools.lock(uow, attempt)  # its place in line changes under these locks, not the run's
    return attempts.by_key(uow.tx, attempt.key) or attempt


# Running


def is_for_engine(uow: UnitOfWork, attempt: AttemptRow) -> bool:
    """Whether a due attempt goes to `due.take_up`, and is not claimed for an executor."""
    if attempt.process == TIMER:
        return True
    run = uow.run(attempt.run)
    if run.chain.processes[attempt.process].delegates:
        return bool(attempt.stop_requested or not attempt.completion)
    return not attempt.completion and lacks_pools(run, attempt)


def claim(uow: UnitOfWork, attempt: AttemptRow) -> None:
    """Make a queued attempt this node's, to be started after the commit. The caller saves it."""
    is_new = attempt.started_at is None
    attempt.status, attempt.node = "running", uow.node.row.id
    attempt.host, attempt.started_at = uow.node.row.host, attempt.started_at or uow.now
    claimed = claim_of(uow, attempt)
    claimed.has_started_before, claimed.refusal = not is_new, claimed.run.chain.error
    uow.effects.claims.append(claimed)
    if circuit := circuits.circuit_of(uow, claimed.process):
        claimed.refusal = circuits.refusal(uow, circuit, attempt) if is_new else None
        claimed.circuit_timeout = circuit.limits.timeout_value if circuit.limits.timeout else None
    if is_new:
        mark_started(uow, claimed.run, attempt)


def mark_started(uow: UnitOfWork, run: RunState, attempt: AttemptRow) -> None:
    """Have an attempt start on this node. The caller saves it."""
    attempt.status, attempt.started_at = "running", uow.now
    attempt.node, attempt.host = uow.node.row.id, uow.node.row.host
    process = run.chain.processes[attempt.process]
    if process.notifications and run.tries[process.id] == 1:
        notify(uow, run, "on_start", process, starting_values(attempt))
    uow.announce_attempt(run.row, attempt)


def claim_of(uow: UnitOfWork, attempt: AttemptRow) -> Claim:
    run = uow.run(attempt.run)
    process, shared = run.chain.processes[attempt.process], uow.shared()
    shared.load(run.owner, process)
    return Claim(attempt, run, process, shared)


def add_output(uow: UnitOfWork, claimed: Claim, chunks: list[Chunk]) -> None:
    if chunks:
        uow.lock(claimed.run.row.root_chain)  # so that a run's chunks commit in order
        attempts.add_output(uow.tx, claimed.attempt.key, chunks)
        uow.effects.events.append(OutputEvent(claimed.run.row.id))


def changed_state(state: str | None, changes: Mapping[str, Json]) -> str | None:
    """An executor's stored state with changes. Raises `ValueError` for what cannot be kept."""
    if not changes:
        return state
    merged = {**json.loads(state or "{}"), **changes}
    kept = {key: value for key, value in merged.items() if value is not None}
    return _as_json(kept, "an attempt's state")


def save_state(uow: UnitOfWork, claimed: Claim, state: str | None) -> None:
    """Store the state of a running attempt's executor."""
    if (attempt := _still_own(uow, claimed.attempt)) is None:
        raise ValueError("the attempt has been taken from this node, so its state is not saved")
    attempt.state = state
    attempts.save_wait(uow.tx, attempt)


def _still_own(uow: UnitOfWork, as_claimed: AttemptRow) -> AttemptRow | None:
    """The attempt as it stands, unless it has been taken from the node that claimed it."""
    uow.run(as_claimed.run)
    attempt = attempts.as_read_ahead(uow.tx, as_claimed.key) or attempts.by_key(
        uow.tx, as_claimed.key
    )
    is_own = attempt and attempt.status == "running" and attempt.node == as_claimed.node
    return attempt if is_own else None


def _as_json(data: Json, what: str) -> str:
    try:
        text = json.dumps(data, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must be JSON: {error}") from None
    if len(text) > MAX_STATE_BYTES:
        raise ValueError(f"{what} may be at most {MAX_STATE_BYTES >> 20} MB")
    return text


# Parking


def park(uow: UnitOfWork, claimed: Claim, how: Parking) -> None:
    """Free a running attempt's slot until it is due again. It keeps its pools."""
    uow.dispatcher.release(uow, claimed.attempt)
    if (attempt := _still_own(uow, claimed.attempt)) is None:
        return
    if how.leaves_node:
        attempt.node, attempt.pinned = None, ""
    attempt.state, attempt.summary = how.state, how.summary
    if attempt.stop_requested or attempt.completion:  # since it was claimed
        wake(uow, attempt, uow.now, only_to_end=True)
    elif how.until is None:
        wake(uow, attempt, min(attempt.due_at, uow.now))
    else:
        # A time that has passed must not put it ahead of those that are waiting for its slot.
        due_at = how.until if how.times_out else min(NEVER, max(uow.now, how.until))
        wake(uow, attempt, due_at, only_to_end=how.times_out)


def complete(uow: UnitOfWork, marker: str, result: Result) -> None:
    """Give an attempt its result from outside. The first to do so wins.

    An attempt that is running takes the result once its executor returns, whatever that returns.
    """
    if not isinstance(result, Result):
        raise InvalidError(f"an attempt is completed with a Result, not {type(result).__name__}")
    run_id, _, number = marker.partition(".")
    is_marker = marker.isascii() and run_id.isalnum() and number.isdecimal() and len(number) < 10
    row = runs.by_id(uow.tx, run_id) if is_marker else None
    found = row and attempts.by_key(uow.tx, (row.seq, int(number)))
    if not found or (attempt := locked(uow, found)).started_at is None:
        raise NotFoundError(f"no attempt has the marker {marker!r}")
    if attempt.ended_at is not None or attempt.stop_requested or attempt.completion:
        raise ConflictError(f"attempt {marker} has ended, or already has its result")
    if uow.run(attempt.run).chain.processes[attempt.process].delegates:
        raise ConflictError(f"attempt {marker} gets its result from its child runs")
    try:
        attempt.completion = _as_json(asdict(result), "a result")
    except ValueError as error:
        raise InvalidError(str(error)) from None
    if attempt.is_parked:
        wake(uow, attempt, uow.now, only_to_end=True)
    else:
        attempts.save_wait(uow.tx, attempt)


def wake(uow: UnitOfWork, attempt: AttemptRow, due_at: float, *, only_to_end: bool = False) -> None:
    """Queue an attempt that has started. To end, it needs a node but no slot."""
    attempt.due_at = due_at
    if only_to_end and not uow.run(attempt.run).chain.same_node:  # whose pool ties it to its node
        attempt.pool = "idle"
    attempts.save_wait(uow.tx, attempt)
    requeue(uow, attempt)


# Ending


def waiting_for(uow: UnitOfWork, run: RunState, batch: ChildBatch) -> AttemptRow:
    """The parked attempt whose work a batch does."""
    attempt = attempts.by_key(uow.tx, (run.row.seq, batch.attempt or 0))
    assert attempt
    return attempt


def give_result(uow: UnitOfWork, attempt: AttemptRow, result: Result) -> None:
    """Have a node end a started attempt with this result, as it would with an executor's."""
    attempt.completion = json.dumps({name: getattr(result, name) for name in _GIVEN})
    wake(uow, attempt, uow.now, only_to_end=True)


def is_being_stopped(run: RunState, attempt: AttemptRow) -> bool:
    if attempt.process in run.open_batches:
        return run.batches[attempt.process].stopped_as == "killed"
    return bool(attempt.stop_requested)


def stop(uow: UnitOfWork, run: RunState, attempt: AttemptRow) -> None:
    """Kill an attempt: at once if it has not started, or else by having a node end it."""
    attempt = locked(uow, attempt) if attempt.queue else attempt
    if attempt.process in run.open_batches:  # it ends once its child runs have
        uow.record(run, BatchStopped(attempt.process, "killed"))
        uow.tend(run)
    elif attempt.status == "running":
        attempt.stop_requested = 1
        attempts.save(uow.tx, attempt)
        if attempt.node == uow.node.row.id:
            uow.effects.to_kill.append(attempt.key)
        else:
            uow.effects.wakes_peers = True
    elif attempt.is_parked and not run.chain.processes[attempt.process].delegates:
        attempt.stop_requested = 1
        wake(uow, attempt, uow.now, only_to_end=True)
    else:
        end_as_killed(uow, run, attempt)


def end_as_killed(uow: UnitOfWork, run: RunState, attempt: AttemptRow) -> None:
    """End an attempt that no executor has: one that has not started, or that had child runs."""
    process = run.chain.processes[attempt.process]
    if circuit := circuits.circuit_of(uow, process):
        circuits.record(uow, circuit, replace(attempt, status="killed"))  # it may be the trial
    if attempt.status == "held":
        pools.withdraw(uow, attempt)
    else:
        pools.release(uow, attempt)
    attempt.error = "killed before it started" if attempt.started_at is None else "killed"
    attempt.status, attempt.ended_at = "killed", uow.now
    is_late = _fail_if_late(uow, run, attempt)
    attempts.save(uow.tx, attempt)
    uow.announce_attempt(run.row, attempt)
    uow.record(run, ProcessChanged(process.id, "error", error=attempt.error))
    if (is_late or attempt.started_at) and not run.is_stopping:
        values = EventValues({"FAILED_PROCESS_ID": process.id}, {"ERROR": attempt.error})
        notify(uow, run, "on_fail", process, _counting(values, attempt.retry))


def _fail_if_late(uow: UnitOfWork, run: RunState, attempt: AttemptRow) -> bool:
    """If its process is past the deadline of its `repeat`, make that the attempt's failure."""
    repeat = run.chain.processes[attempt.process].repeat
    if repeat is None or run.deadlines.get(attempt.process, math.inf) > uow.now:
        return False
    error = f"not done by its deadline of {brief(repeat.deadline or 0)}"
    detail = attempt.summary if attempt.status in ("killed", "not_yet") else attempt.error
    attempt.status, attempt.error = "timeout", f"{error} ({detail})" if detail else error
    return True


def _reinterpret(uow: UnitOfWork, run: RunState, result: AttemptResult) -> bool:
    """Apply what only the engine knows to an attempt's status. Returns whether it is too late."""
    attempt, process = result.attempt, run.chain.processes[result.attempt.process]
    batch = run.batches.get(process.id)
    if batch and batch.attempt == attempt.number and batch.stopped_as == "timeout":
        attempt.status = "timeout"
    if process.repeat is None or (attempt.error is None and not result.not_yet):
        return False
    is_faulty = result.was_refused or lacks_pools(run, attempt)  # which no waiting will cure
    is_round = attempt.error is None or (process.repeat.until is None and not is_faulty)
    if is_round and attempt.status != "killed":
        if run.is_stopping or attempt.stop_requested:
            attempt.status, attempt.error = "killed", "killed"
        elif attempt.status != "lost":  # which is not repeated unasked
            attempt.summary = f"not yet: {attempt.error or 'its condition does not hold'}"
            attempt.status, attempt.error = "not_yet", None
    is_late = _fail_if_late(uow, run, attempt)
    if attempt.error:
        result.values.own["FAILED_PROCESS_ID"] = process.id
        result.values.outside["ERROR"] = attempt.error
    return is_late


def record_result(uow: UnitOfWork, result: AttemptResult) -> None:
    """End an attempt, then run its process again, fail it, or let it succeed."""
    run = uow.run(result.attempt.run)
    process = run.chain.processes[result.attempt.process]
    uow.dispatcher.release(uow, result.attempt)
    is_late = False
    if process.repeat or process.delegates:
        result = replace(result, attempt=replace(result.attempt))  # the work may be done again
        if stored := attempts.by_key(uow.tx, result.attempt.key):
            result.attempt.stop_requested = stored.stop_requested
        is_late = _reinterpret(uow, run, result)
    attempt = result.attempt
    if not attempts.finish(uow.tx, attempt):
        # Either it was given up as lost, and the run has moved on, or another result came first.
        if completed := _still_own(uow, attempt):
            attempts.add_output(uow.tx, attempt.key, result.output)
            wake(uow, completed, uow.now, only_to_end=True)
        return
    attempts.add_output(uow.tx, attempt.key, result.output)
    uow.announce_attempt(run.row, attempt)
    if circuit := circuits.circuit_of(uow, process):
        circuits.record(uow, circuit, attempt, counts=not result.was_refused)

    if attempt.status == "timeout":
        notify(uow, run, "on_timeout", process, result.values)
    if attempt.status == "not_yet" and process.repeat:
        pools.release(uow, attempt)
        create(uow, run, process, after=attempt, delay=process.repeat.every)
    elif attempt.error is None:
        _succeed(uow, run, process, result)
    elif not (run.is_stopping or is_late) and (
        following := next_try(process, attempt.status, attempt.retry, attempt.losses)
    ):
        retry, delay = following
        if not process.notify_only_last_fail:
            notify(uow, run, "on_fail", process, _counting(result.values, attempt.retry))
        notify(uow, run, "on_retry", process, _counting(result.values, retry))
        create(uow, run, process, after=attempt, retry=retry, delay=delay)
    else:
        _let_go(uow, run, result)
        uow.record(run, ProcessChanged(process.id, "error", result.shared or None, attempt.error))
        if not run.is_stopping:
            notify(uow, run, "on_fail", process, _counting(result.values, attempt.retry))


def _succeed(uow: UnitOfWork, run: RunState, process: Process, result: AttemptResult) -> None:
    _let_go(uow, run, result)
    shared, parts = result.shared, child_runs.followers(uow, run, process, len(result.items))
    state: State = "waiting" if any(part["link"] != "parallel" for part in parts) else "end"
    uow.record(run, ProcessChanged(process.id, state, shared or None, result=result.result))
    notify(uow, run, "on_end", process, result.values)
    if parts:
        child_runs.open_for_followers(uow, run, process, parts, result.items, shared, result.values)


def _let_go(uow: UnitOfWork, run: RunState, result: AttemptResult) -> None:
    """Free the pools of a process that has had its last attempt, and publish what it shares."""
    pools.release(uow, result.attempt)
    if result.shared:
        uow.share(result.shared)
        child_runs.share_with_parents(uow, run, result.shared)


def _counting(values: EventValues, retry: int) -> EventValues:
    return replace(values, own=values.own | {"PROCESS_RETRIES_COUNT": retry})
