"""Doing a run's work again: resuming it, or running it anew."""

from collections.abc import Sequence
from dataclasses import dataclass

from runner.admin.context import Context
from runner.admin.history import get_run
from runner.admin.lookup import find_visible_run
from runner.engine import rerun as rerunning
from runner.engine import resume as resuming
from runner.engine.unit_of_work import UnitOfWork
from runner.sdk.api import RunInfo
from runner.sdk.errors import ConflictError, InvalidError

MAX_NOTE_LENGTH = 1000


@dataclass(frozen=True)
class Resumption:
    """What an operator asks of a resume."""

    done: Sequence[str] = ()
    """The processes to count as done by hand."""
    note: str | None = None
    """What was done about them."""
    latest: bool = False
    """Whether to go on with today's plan."""


async def resume(context: Context, run_id: str, asked: Resumption | None = None) -> RunInfo:
    """Go on from the failed processes, with the run's own values."""
    asked = asked or Resumption()
    if asked.note and not asked.done:
        raise InvalidError("a note says why a process counts as done: name one")
    if len(asked.note or "") > MAX_NOTE_LENGTH:
        raise InvalidError(f"a note has up to {MAX_NOTE_LENGTH} characters")
    found = await find_visible_run(context, run_id)

    def work(uow: UnitOfWork) -> None:
        row = uow.row(found.seq)
        resuming.check_resumable(uow, row)
        if asked.latest:
            resuming.take_latest(uow, row)
        for process_id in dict.fromkeys(asked.done):
            run = resuming.with_process(uow, row, process_id)
            resuming.mark_done(uow, run, process_id, context.actor.name, asked.note)
        resuming.resume(uow, row)

    await context.transact(work, found.root_chain)
    return await get_run(context, found.id)


async def rerun(context: Context, run_id: str) -> RunInfo:
    """Queue a new run with the values and the date of one that has ended, on today's plan."""
    found = await find_visible_run(context, run_id)
    outcome = await context.transact(
        lambda uow: rerunning.rerun(uow, uow.row(found.seq), context.actor.name), found.root_chain
    )
    if outcome.run_id is None:
        raise ConflictError(outcome.reason)
    return await get_run(context, outcome.run_id)
