"""Going on with a run that has failed or was killed."""

from runner.engine import start
from runner.engine.journal import ProcessChanged
from runner.engine.run_state import RunState
from runner.engine.unit_of_work import UnitOfWork
from runner.sdk import tracing
from runner.sdk.errors import ConflictError
from runner.store.queries import runs
from runner.store.queries.runs import RunRow


def resume(uow: UnitOfWork, row: RunRow) -> None:
    """Queue a run again. When its turn comes, what had not succeeded runs. `row` is locked."""
    if row.status not in ("failed", "killed"):
        raise ConflictError(
            f"only a failed or killed run can be resumed, and {row.id} is {row.status}"
        )
    if error := uow.definition(row).error:
        raise ConflictError(f"run {row.id} cannot be resumed, as {error}: start a new one")
    if row.parent is not None:
        if (parent := runs.by_seq(uow.tx, row.parent)) is None:
            raise ConflictError(f"the parent of run {row.id} has been pruned")
        if row.link in ("call", "item"):  # it would run without what its parent holds for it
            raise ConflictError(f"run {row.id} does a process's work: resume run {parent.id}")
        if parent.ended_at is None:
            raise ConflictError(f"its parent, run {parent.id}, has not ended yet")
    row.status, row.reason, row.ended_at, row.pinned = "queued", None, None, ""
    row.traceparent = tracing.of_run(row.id, row.traceparent)  # a new span, inside the old one
    runs.save(uow.tx, row)
    start.join_queue(uow, row)


def mark_done(uow: UnitOfWork, run: RunState, process_id: str) -> None:
    """Count a process as succeeded without running it."""
    state = run.progress.state(process_id)
    if state != "stop" and not (state == "error" and run.row.ended_at):
        raise ConflictError(f"{process_id} has neither failed in a finished run nor yet to start")
    if run.outcome and not (run.row.ended_at or run.chain.processes[process_id].is_final):
        raise ConflictError(f"run {run.row.id} has gone on to its finally, without {process_id}")
    uow.record(run, ProcessChanged(process_id, "end"))
