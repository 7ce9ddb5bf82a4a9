"""Killing runs and processes."""

from runner.engine import attempts, child_runs
from runner.engine.journal import Killed
from runner.engine.run_state import RunState
from runner.engine.unit_of_work import UnitOfWork
from runner.sdk.errors import ConflictError
from runner.store.queries import runs
from runner.store.queries.attempts import unfinished_of
from runner.store.queries.runs import RunRow, Status


def kill_run(uow: UnitOfWork, row: RunRow, reason: str) -> None:
    """Kill a run and its children. A running one ends once its attempts have. `row` is locked."""
    if row.ended_at is not None:
        raise ConflictError(f"run {row.id} has already ended: {row.status}")
    if row.status == "queued":
        drop_queued(uow, row, "killed", reason)
    elif not (run := uow.run(row.seq, row)).killed:
        uow.record(run, Killed(reason))
        for attempt in unfinished_of(uow.tx, row.seq):
            attempts.stop(uow, run, attempt)
        for process_id in sorted(run.open_batches):
            child_runs.abandon(uow, run, process_id)
        for child in runs.running_children(uow.tx, row.seq) if run.open_batches else ():
            kill_run(uow, child, child_runs.WITH_PARENT)


def kill_process(uow: UnitOfWork, run: RunState, process_id: str) -> None:
    """Fail one process, with no retry. Its `chain_action_on_fail` applies."""
    for attempt in unfinished_of(uow.tx, run.row.seq):
        if attempt.process == process_id:
            return attempts.stop(uow, run, attempt)
    raise ConflictError(f"{process_id} is not running")


def drop_queued(uow: UnitOfWork, row: RunRow, status: Status, reason: str) -> None:
    """End a run that is waiting for its turn."""
    row.status, row.reason, row.ended_at, row.held = status, reason, uow.now, None
    runs.save(uow.tx, row)
    uow.announce(row)
    if row.parent is not None:
        child_runs.child_ended(uow, uow.run(row.seq, row), was_running=False)
    elif row.queue:
        uow.chains[row.chain].queued -= 1
        uow.queues_to_promote[row.queue] = None
