"""Timers, which have a run looked at again: at a deadline, or for its next slice of wide work.

A timer is a row of `attempts`, so every node serves it as it does a retry's delay.
"""

from runner.engine.journal import TimerSet
from runner.engine.run_state import RunState
from runner.engine.unit_of_work import UnitOfWork
from runner.store.queries import attempts
from runner.store.queries.attempts import TIMER, AttemptRow

ANY_GROUP = ""
"""The worker group that every daemon and worker serves."""


def set_timer(uow: UnitOfWork, run: RunState, at: float, deadline_of: str | None = None) -> None:
    timer = AttemptRow(
        run=run.row.seq,
        number=uow.record(run, TimerSet(at, deadline_of)),
        process=TIMER,
        status="queued",
        retry=0,
        losses=0,
        pool="idle",
        worker_group=ANY_GROUP,
        pinned=run.row.pinned,
        due_at=at,
        queue=None,
        priority=0,
    )
    attempts.insert(uow.tx, timer)
    uow.dispatcher.submit(uow, timer)
