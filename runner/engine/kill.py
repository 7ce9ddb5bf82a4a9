"""Killing runs and processes."""

from runner.engine import attempts, child_runs, pools, waves
from runner.engine.journal import Killed, Outcome
from runner.engine.run_state import RunState
from runner.engine.unit_of_work import UnitOfWork
from runner.sdk.errors import ConflictError
from runner.store.queries import runs
from runner.store.queries.attempts import unfinished_of
from runner.store.queries.runs import RunRow, Status


def kill_run(uow: UnitOfWork, row: RunRow, reason: str) -> None:
    """Kill a run and its children. A running one ends once its attempts have. `row` is locked.

    Its `finally` still runs, unless it is killed again meanwhile.
    """
    if row.ended_at is not None:
        raise ConflictError(f"run {row.id} has already ended: {row.status}")
    if row.status == "queued":
        drop_queued(uow, row, "killed", reason)
    else:
        stop_run(uow, uow.run(row.seq, row), reason, "killed")


def stop_run(
    uow: UnitOfWork, run: RunState, reason: str, outcome: Outcome, *, spares_running: bool = False
) -> None:
    """Have a running run start nothing more, end what it has started, and end as `outcome`."""
    uow.record(run, Killed(reason, outcome))
    uow.tend(run)
    for attempt in unfinished_of(uow.tx, run.row.seq) if run.is_stopping else ():
        is_spared = spares_running and attempt.status == "running"
        if not (is_spared or attempts.is_being_stopped(run, attempt)):
            attempts.stop(uow, run, attempt)


def kill_process(uow: UnitOfWork, run: RunState, process_id: str) -> None:
    """Fail one process, with no retry. Its `chain_action_on_fail` applies."""
    if process_id in run.released:
        return waves.drop(uow, run, process_id)
    for attempt in unfinished_of(uow.tx, run.row.seq):
        if attempt.process == process_id:
            return attempts.stop(uow, run, attempt)
    raise ConflictError(f"{process_id} is not running")


def drop_queued(uow: UnitOfWork, row: RunRow, status: Status, reason: str) -> None:
    """End a run that is waiting for its turn."""
    row.status, row.reason, row.ended_at, row.held = status, reason, uow.now, None
    runs.save(uow.tx, row)
    uow.announce(row)
    pools.withdraw(uow, row)
    if row.parent is not None:
        child_runs.child_ended(uow, uow.run(row.seq, row))
    elif row.queue:
        uow.chains[row.chain].queued -= 1
        uow.queues_to_promote[pools.OF_CHAIN + row.chain] = None


def kill_own_runs(uow: UnitOfWork, reason: str) -> None:
    """Kill the runs that are pinned to this node, as a one-shot does when it is interrupted."""
    for found in runs.pinned_to(uow.tx, uow.node.row.id):
        if found.parent is None and (row := uow.row(found.seq)).ended_at is None:
            kill_run(uow, row, reason)
