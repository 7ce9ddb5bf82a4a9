"""An attempt's life in the store: it is queued, claimed, perhaps parked, and ends with a result."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple

from runner.engine import child_runs, circuits
from runner.engine.effects import Claim
from runner.engine.events import OutputEvent
from runner.engine.journal import ProcessChanged
from runner.engine.notify import notify
from runner.engine.run_state import RunState
from runner.engine.unit_of_work import UnitOfWork
from runner.engine.values.event_values import EventValues, starting_values
from runner.expressions.values import Json
from runner.plan.model import Process, Project
from runner.rules.retries import next_try
from runner.sdk.errors import ConflictError, InvalidError, NotFoundError
from runner.sdk.executor import Executor, Result
from runner.store.queries import attempts, runs
from runner.store.queries.attempts import NEVER, AttemptRow, Chunk

MAX_STATE_BYTES = 2**20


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
    """An open circuit kept it from running."""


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
    """Queue an attempt. One that comes `after` another keeps its place in the process queue."""
    executor = executor_of(uow.project, process)
    joins_queue = bool(process.pools) and after is None
    attempt = AttemptRow(
        run=run.row.seq,
        number=uow.record(run, ProcessChanged(process.id, "running")),
        process=process.id,
        status="held" if joins_queue else "queued",
        retry=retry,
        losses=after.losses + (after.status == "lost") if after else 0,
        pool=executor.pool if executor else "idle",
        worker_group=process.worker_group,
        pinned=run.row.pinned,
        due_at=max(uow.now + delay, run.not_before),
        queue=f"process-queue:{process.pools[0].name}" if process.pools else None,
        priority=process.priority,
    )
    attempts.insert(uow.tx, attempt)
    if attempt.queue and joins_queue:
        notify(uow, run, "on_queue", process)
        uow.process_queues_to_promote[attempt.queue] = None
    else:
        uow.dispatcher.submit(uow, attempt)


def promote(uow: UnitOfWork, queue: str) -> None:
    """Let the attempt at the head of a process queue in, if the queue is free."""
    counts = uow.queues[queue]
    if not counts.running and (attempt := attempts.first_in_queue(uow.tx, queue)):
        counts.running = 1
        _requeue(uow, attempt)


def _leave_queue(uow: UnitOfWork, attempt: AttemptRow) -> None:
    if attempt.queue:
        uow.queues[attempt.queue].running = 0
        uow.process_queues_to_promote[attempt.queue] = None


def _requeue(uow: UnitOfWork, attempt: AttemptRow) -> None:
    attempt.status = "queued"
    attempts.save(uow.tx, attempt)
    uow.dispatcher.submit(uow, attempt)


def follow_clock_back(uow: UnitOfWork) -> None:
    """Make due now each attempt that had no delay, but was queued at what is now the future."""
    for found in attempts.dated_ahead(uow.tx):
        if (attempt := locked(uow, found)).status in ("held", "queued"):
            attempt.due_at = uow.now
            attempts.save_wait(uow.tx, attempt)
            if attempt.status == "queued":
                _requeue(uow, attempt)


def locked(uow: UnitOfWork, attempt: AttemptRow) -> AttemptRow:
    """An attempt as it stands under the locks of its run and its process queue."""
    uow.run(attempt.run)
    if attempt.queue:  # its place in line changes under the queue's lock, not the run's
        uow.queues.lock(attempt.queue)
    return attempts.by_key(uow.tx, attempt.key) or attempt


# Running


def claim(uow: UnitOfWork, attempt: AttemptRow) -> None:
    """Make a queued attempt this node's, to be started after the commit. The caller saves it."""
    is_new = attempt.started_at is None
    attempt.status, attempt.node = "running", uow.node.row.id
    attempt.host = uow.node.row.host
    attempt.started_at = attempt.started_at or uow.now
    claimed = claim_of(uow, attempt)
    claimed.has_started_before = not is_new
    uow.effects.claims.append(claimed)
    if circuit := circuits.circuit_of(uow, claimed.process):
        claimed.refusal = circuits.refusal(uow, circuit, attempt) if is_new else None
        claimed.circuit_timeout = circuit.limits.timeout_value if circuit.limits.timeout else None
    if is_new:
        if claimed.process.notifications and not attempt.retry and not attempt.losses:
            notify(uow, claimed.run, "on_start", claimed.process, starting_values(attempt))
        uow.announce_attempt(claimed.run.row, attempt)


def claim_of(uow: UnitOfWork, attempt: AttemptRow) -> Claim:
    run = uow.run(attempt.run)
    return Claim(attempt, run, run.chain.processes[attempt.process], uow.shared())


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
        raise ValueError(f"{what} holds up to {MAX_STATE_BYTES >> 20} MB")
    return text


# Parking


def park(uow: UnitOfWork, claimed: Claim, how: Parking) -> None:
    """Free a running attempt's slot until it is due again. It keeps its process queue."""
    uow.dispatcher.release(uow, claimed.attempt)
    if (attempt := _still_own(uow, claimed.attempt)) is None:
        return
    if how.leaves_node:
        attempt.node, attempt.pinned = None, ""
    attempt.state, attempt.summary = how.state, how.summary
    if attempt.stop_requested or attempt.completion:  # since it was claimed
        _wake(uow, attempt, uow.now, only_to_end=True)
    elif how.until is None:
        _wake(uow, attempt, min(attempt.due_at, uow.now))
    else:
        # A time that has passed must not put it ahead of those that are waiting for its slot.
        due_at = how.until if how.times_out else min(NEVER, max(uow.now, how.until))
        _wake(uow, attempt, due_at, only_to_end=how.times_out)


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
    try:
        attempt.completion = _as_json(asdict(result), "a result")
    except ValueError as error:
        raise InvalidError(str(error)) from None
    if attempt.is_parked:
        _wake(uow, attempt, uow.now, only_to_end=True)
    else:
        attempts.save_wait(uow.tx, attempt)


def _wake(
    uow: UnitOfWork, attempt: AttemptRow, due_at: float, *, only_to_end: bool = False
) -> None:
    """Queue an attempt that has started. To end, it needs a node but no slot."""
    attempt.due_at = due_at
    if only_to_end and not uow.run(attempt.run).chain.same_node:  # whose pool ties it to its node
        attempt.pool = "idle"
    attempts.save_wait(uow.tx, attempt)
    _requeue(uow, attempt)


# Ending


def stop(uow: UnitOfWork, run: RunState, attempt: AttemptRow) -> None:
    """Kill an attempt: at once if it has not started, or else by having a node end it."""
    attempt = locked(uow, attempt) if attempt.queue else attempt
    process = run.chain.processes[attempt.process]
    if attempt.status == "running":
        attempt.stop_requested = 1
        attempts.save(uow.tx, attempt)
        if attempt.node == uow.node.row.id:
            uow.effects.to_kill.append(attempt.key)
        else:
            uow.effects.wakes_peers = True
    elif attempt.is_parked:
        attempt.stop_requested = 1
        _wake(uow, attempt, uow.now, only_to_end=True)
    else:
        if circuit := circuits.circuit_of(uow, process):
            circuits.record(uow, circuit, replace(attempt, status="killed"))  # it may be the trial
        if attempt.status == "queued":
            _leave_queue(uow, attempt)
        attempt.error = "killed before it started"
        attempt.status, attempt.ended_at = "killed", uow.now
        attempts.save(uow.tx, attempt)
        uow.announce_attempt(run.row, attempt)
        uow.record(run, ProcessChanged(process.id, "error", error=attempt.error))


def record_result(uow: UnitOfWork, result: AttemptResult) -> None:
    """End an attempt, then retry its process, fail it, or let it succeed and start its children."""
    attempt, values = result.attempt, result.values
    run = uow.run(attempt.run)
    uow.dispatcher.release(uow, attempt)
    if not attempts.finish(uow.tx, attempt):
        # Either it was given up as lost, and the run has moved on, or another result came first.
        if completed := _still_own(uow, attempt):
            attempts.add_output(uow.tx, attempt.key, result.output)
            _wake(uow, completed, uow.now, only_to_end=True)
        return
    attempts.add_output(uow.tx, attempt.key, result.output)
    uow.announce_attempt(run.row, attempt)
    process = run.chain.processes[attempt.process]

    if (circuit := circuits.circuit_of(uow, process)) and not result.was_refused:
        circuits.record(uow, circuit, attempt)
    following = None
    if attempt.error is not None and not run.killed:
        following = next_try(process, attempt.status, attempt.retry, attempt.losses)
    if following is None:
        _leave_queue(uow, attempt)
        if result.shared:
            uow.share(result.shared)

    if attempt.status == "timeout":
        notify(uow, run, "on_timeout", process, values)
    if attempt.error is None:
        planned = child_runs.plan(uow, run, process, result.items, result.shared)
        waits = any(chain.iterable != "parallel" for chain, _ in planned)
        uow.record(run, ProcessChanged(process.id, "waiting" if waits else "end", result.shared))
        notify(uow, run, "on_end", process, values)
        if planned:
            child_runs.spawn(uow, run, process, planned, values)
    elif following is None:
        uow.record(run, ProcessChanged(process.id, "error", result.shared, attempt.error))
        if not run.killed:
            notify(uow, run, "on_fail", process, _counting(values, attempt.retry))
    else:
        retry, delay = following
        if not process.notify_only_last_fail:
            notify(uow, run, "on_fail", process, _counting(values, attempt.retry))
        notify(uow, run, "on_retry", process, _counting(values, retry))
        create(uow, run, process, after=attempt, retry=retry, delay=delay)


def _counting(values: EventValues, retry: int) -> EventValues:
    return replace(values, own=values.own | {"PROCESS_RETRIES_COUNT": retry})
