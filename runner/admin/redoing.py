"""Doing a run's work again: resuming it, or running it anew."""

from collections.abc import Sequence
from dataclasses import dataclass

from runner.admin import approvals, audit
from runner.admin.context import Context
from runner.admin.history import get_run
from runner.admin.lookup import find_visible_run
from runner.engine import rerun as rerunning
from runner.engine import resume as resuming
from runner.engine.unit_of_work import UnitOfWork
from runner.sdk.api import RunInfo
from runner.sdk.errors import ConflictError, InvalidError
from runner.sdk.trigger import Outcome

MAX_NOTE_LENGTH = 1000


@dataclass(frozen=True)
class Resumption:
    """What an operator asks of a resume."""

    done: Sequence[str] = ()
    """The processes to count as done by hand."""
    note: str | None = None
    """What was done about them."""
    latest: bool = False
    """Whether to go on with the current plan."""


async def resume(context: Context, run_id: str, asked: Resumption | None = None) -> RunInfo:
    """Go on from the failed processes, with the run's own values."""
    asked = asked or Resumption()
    if asked.note and not asked.done:
        raise InvalidError("a note needs a process to mark as done: name one")
    note = " ".join((asked.note or "").split())  # it is shown in one line, with the run's reason
    if len(note) > MAX_NOTE_LENGTH or not note.isprintable():
        raise InvalidError(f"a note may have at most {MAX_NOTE_LENGTH} printable characters")
    found = await find_visible_run(context, run_id)

    def work(uow: UnitOfWork) -> None:
        row = uow.row(found.seq)
        resuming.check_resumable(uow, row)
        if asked.latest:
            approvals.check_may_skip(context, uow.definition(row))  # it was given for the old plan
            resuming.take_latest(uow, row)
        for process_id in dict.fromkeys(asked.done):
            run = resuming.with_process(uow, row, process_id)
            approvals.check_may_skip(context, run.chain)
            resuming.mark_done(uow, run, process_id, context.actor.name, note or None)
        resuming.resume(uow, row)
        done = ": ".join(filter(None, (", ".join(asked.done), note)))
        told = "; ".join(filter(None, ("on the latest plan" * asked.latest, done)))
        audit.record(uow, context, "resume-done" if done else "resume", row.chain, row.id, told)

    await context.transact(work, found.root_chain)
    return await get_run(context, found.id)


async def rerun(context: Context, run_id: str) -> RunInfo:
    """Queue a new run with the values and the date of one that has ended, on the current plan."""
    found = await find_visible_run(context, run_id)

    def work(uow: UnitOfWork) -> Outcome:
        outcome = rerunning.rerun(uow, uow.row(found.seq), context.actor.name)
        if outcome.run_id:
            audit.record(uow, context, "rerun", found.chain, outcome.run_id, f"of {found.id}")
        return outcome

    outcome = await context.transact(work, found.root_chain)
    if outcome.run_id is None:
        raise ConflictError(outcome.reason)
    return await get_run(context, outcome.run_id)
