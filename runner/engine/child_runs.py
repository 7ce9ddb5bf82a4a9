"""Child runs: which ones a process starts when it succeeds, and what their end means to it."""

from runner.engine.journal import ChildFailed, ChildrenDone, ProcessChanged
from runner.engine.notify import named_values, notify, stored_values
from runner.engine.run_state import Inputs, RunState
from runner.engine.start import start_children, start_queued
from runner.engine.unit_of_work import UnitOfWork
from runner.engine.values.event_values import EventValues
from runner.expressions.values import Json
from runner.plan.model import Cause, Chain, Process, Project
from runner.store.queries import runs

WITH_PARENT = "its parent was killed"


def child_chains(project: Project, run: RunState, process: Process) -> list[Chain]:
    """The chains that follow a process, as they were when its run was accepted."""
    children = run.chain.children
    if children == () or run.inputs.get("alone"):
        return []
    cause = Cause(run.chain.id, process.id)
    if children is None:
        return project.followers.get(cause, [])
    return [chain for chain in children if cause in chain.causes]


def plan(
    uow: UnitOfWork, run: RunState, process: Process, items: list[Json], shared: dict[str, Json]
) -> list[tuple[Chain, list[Inputs]]]:
    """The child runs that a process's success calls for: each chain, with the inputs of each."""
    planned = (
        (chain, [Inputs(item=[item]) for item in items])
        if chain.iterable
        else (chain, [Inputs(fields=shared) if shared else Inputs()])
        for chain in child_chains(uow.project, run, process)
    )
    return [(chain, inputs) for chain, inputs in planned if inputs]


def spawn(
    uow: UnitOfWork,
    run: RunState,
    process: Process,
    planned: list[tuple[Chain, list[Inputs]]],
    values: EventValues,
) -> None:
    """Start what `plan` gave, and keep the process's values for the notifications to come."""
    if not run.killed:
        notify(uow, run, "on_start_childs", process, values)
    later = [process.notifications.get(e) for e in ("on_end_childs", "on_fail_childs", "on_fail")]
    kept = stored_values(uow, values, named_values(uow, later)) if any(later) else None
    start_children(uow, run, process.id, planned, kept)
    if run.killed:  # they are made all the same, so that a resume runs them
        abandon(uow, run, process.id)
        _report(uow, run, process.id, was_awaited=True)


def abandon(uow: UnitOfWork, run: RunState, process_id: str) -> None:
    """Skip the children that a killed run has not started. They count as failed."""
    batch = run.batches[process_id]
    if (
        runs.skip_queued_children(uow.tx, run.row.seq, batch.number, WITH_PARENT)
        and not batch.error
    ):
        uow.record(run, ChildFailed(process_id, "killed before all its child runs had started"))


def child_ended(uow: UnitOfWork, child: RunState, *, was_running: bool = True) -> None:
    """Start the next item of a series, or tell the parent's process how its children did."""
    row, parent, tx = child.row, child.parent, uow.tx
    assert parent
    assert row.parent_process is not None
    process_id, batch = row.parent_process, parent.batches.get(row.parent_process)
    if process_id not in parent.open_batches or batch is None or batch.number != row.batch:
        return  # it was resumed by itself, after its parent had ended
    failed = row.status != "success"
    if failed and batch.error is None:
        error = f"child run {row.id} of {row.chain} {row.status}: {row.reason}"
        uow.record(parent, ChildFailed(process_id, error))
    if row.link == "serie":
        process = parent.chain.processes.get(process_id)
        if failed and (
            child.chain.abort_serie_on_error or (process and process.fail_on_child_fail)
        ):
            reason = f"item {row.id} failed"
            runs.skip_queued_children(tx, parent.row.seq, batch.number, reason, after=row)
        elif was_running and (following := runs.next_in_series(tx, row)):
            start_queued(uow, following)
            return
    _report(uow, parent, process_id, was_awaited=row.link != "parallel")


def _report(uow: UnitOfWork, parent: RunState, process_id: str, *, was_awaited: bool) -> None:
    """End or fail a process as far as its children allow, after one of them has ended."""
    tx, batch = uow.tx, parent.batches[process_id]
    all_done = not runs.any_running(tx, parent.row.seq, batch.number)
    if process := parent.chain.processes.get(process_id):
        state, is_fatal = parent.progress.state(process_id), process.fail_on_child_fail
        done_waiting = state == "waiting" and (
            all_done
            or (
                was_awaited
                and not runs.any_running(tx, parent.row.seq, batch.number, awaited_only=True)
            )
        )
        if batch.error and (
            (done_waiting and (is_fatal or parent.killed)) or (state == "end" and is_fatal)
        ):
            uow.record(parent, ProcessChanged(process_id, "error", error=batch.error))
            _notify(uow, parent, "on_fail", process)
        elif done_waiting:
            uow.record(parent, ProcessChanged(process_id, "end"))
        if all_done:
            _notify(uow, parent, "on_fail_childs" if batch.error else "on_end_childs", process)
    if all_done:
        uow.record(parent, ChildrenDone(process_id))


def _notify(uow: UnitOfWork, run: RunState, event: str, process: Process) -> None:
    if not run.killed:
        batch = run.batches[process.id]
        values = EventValues(**(batch.values or {}))
        if batch.error:
            values.outside = values.outside | {"ERROR": batch.error}
        notify(uow, run, event, process, values)
