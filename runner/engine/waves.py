"""Queueing the processes that became ready together. A wide wave goes in slices."""

from itertools import islice

from runner.engine import attempts, unit_of_work
from runner.engine.journal import ProcessChanged, Released
from runner.engine.run_state import RunState
from runner.engine.unit_of_work import UnitOfWork
from runner.plan.model import Process

DROPPED = "killed before it started"


def is_too_wide(uow: UnitOfWork, size: int) -> bool:
    """Whether a wave has to go in slices. A narrow one never does, as that costs a timer."""
    return size > max(uow.budget, _narrow())


def top_up(uow: UnitOfWork, run: RunState) -> None:
    """Leave each root chain a little of the transaction's budget, whatever others have spent."""
    if run.row.root_chain not in uow.topped_up:
        uow.topped_up.add(run.row.root_chain)
        uow.budget = max(uow.budget, _narrow())


def release(uow: UnitOfWork, run: RunState, processes: list[Process]) -> None:
    """Have these processes count as started, and queue the first slice of them."""
    by_priority = sorted(processes, key=lambda process: -process.priority)  # as their pools are
    uow.record(run, Released([process.id for process in by_priority]))
    go_on(uow, run)


def go_on(uow: UnitOfWork, run: RunState) -> None:
    """Queue the next slice of a run's released processes, or end them if the run is stopping."""
    top_up(uow, run)
    for process_id in list(islice(run.released, max(uow.budget, 0))):
        if uow.budget <= 0:  # the dispatcher spends some too
            break
        uow.budget -= 1
        if run.is_stopping:
            drop(uow, run, process_id)
        else:
            attempts.create(uow, run, run.chain.processes[process_id])
    if run.released:
        uow.runs_to_continue[run] = None


def drop(uow: UnitOfWork, run: RunState, process_id: str) -> None:
    """Kill a released process that has no attempt yet."""
    uow.record(run, ProcessChanged(process_id, "error", error=DROPPED))


def _narrow() -> int:
    return max(unit_of_work.SLICE // 8, 1)
