"""Going on with a run that has failed or was killed."""

import json

from runner.engine import start
from runner.engine.journal import DoneByHand
from runner.engine.rerun import take_values_along, todays_chain
from runner.engine.run_state import RunState
from runner.engine.unit_of_work import UnitOfWork
from runner.plan.problems import unknown
from runner.sdk import tracing
from runner.sdk.errors import ConflictError, NotFoundError
from runner.store.queries import runs
from runner.store.queries.runs import RunRow


def check_resumable(uow: UnitOfWork, row: RunRow) -> None:
    if row.status not in ("failed", "killed"):
        raise ConflictError(
            f"only a failed or killed run can be resumed, and {row.id} has the status {row.status}"
        )
    if row.parent is not None:
        if (parent := runs.by_seq(uow.tx, row.parent)) is None:
            raise ConflictError(f"the parent of run {row.id} has been pruned")
        if row.link in ("call", "item"):  # it would run without what its parent holds for it
            raise ConflictError(
                f"run {row.id} belongs to a call or a for_each: resume run {parent.id}"
            )
        if parent.ended_at is None:
            raise ConflictError(f"its parent, run {parent.id}, has not ended yet")


def resume(uow: UnitOfWork, row: RunRow) -> None:
    """Queue a run again. When its turn comes, what had not succeeded runs. `row` is locked."""
    check_resumable(uow, row)
    if error := uow.definition(row).error:
        raise ConflictError(f"run {row.id} can go on only with the latest plan, as {error}")
    row.status, row.reason, row.ended_at, row.pinned = "queued", None, None, ""
    row.traceparent = tracing.of_run(row.id, row.traceparent)  # a new span, inside the old one
    if row.not_before and row.not_before > uow.now:  # it was cancelled before its start time
        row.held = "later"
        uow.announce_change()
    runs.save(uow.tx, row)
    start.join_queue(uow, row)


def take_latest(uow: UnitOfWork, row: RunRow) -> None:
    """Give a run that has ended today's definition. Its processes keep their states, by id."""
    chain = todays_chain(uow, row)
    if row.parent is None:  # a child's are bound as it starts
        take_values_along(uow, run := RunState(row, chain), uow.definition(row))
        row.inputs = json.dumps(run.inputs)
    row.definition = uow.keep_definition(chain)
    runs.save_inputs(uow.tx, row)


def with_process(uow: UnitOfWork, row: RunRow, process_id: str) -> RunState:
    """The state of a run, if it has started and has this process."""
    if row.started_at is None:
        raise ConflictError(f"run {row.id} has not started")
    run = uow.run(row.seq, row)
    if process_id not in run.chain.processes:
        raise NotFoundError(unknown("process", process_id, run.chain.processes))
    return run


def mark_done(
    uow: UnitOfWork, run: RunState, process_id: str, by: str = "hand", note: str | None = None
) -> None:
    """Count a process as succeeded without running it, or the child runs that it had left."""
    state, process = run.progress.state(process_id), run.chain.processes[process_id]
    if "items" in run.inputs:
        raise ConflictError(f"run {run.row.id} has a child run for each item: name the child run")
    runs_again = process.is_final or process.reruns_on_resume
    if state != "stop" and not (run.row.ended_at and (state != "end" or runs_again)):
        was = "succeeded" if state == "end" else "started"
        raise ConflictError(f"{process_id} has already {was}")
    if run.outcome and not (run.row.ended_at or process.is_final):
        raise ConflictError(
            f"run {run.row.id} is already running its finally, and has left out {process_id}"
        )
    note = note and uow.project.secrets.mask(note)
    uow.record(run, DoneByHand(process_id, by, note, for_resume=run.row.ended_at is not None))
