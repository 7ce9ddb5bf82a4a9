"""The way into the engine: doing a piece of work, and all that follows from it."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias, TypeVar

from runner.engine.advance import advance_runs, settle
from runner.engine.attempts import follow_clock_back
from runner.engine.effects import Effects
from runner.engine.node_state import NodeState
from runner.engine.timers import set_timer
from runner.engine.unit_of_work import Cache, Dispatcher, UnitOfWork
from runner.engine.values.latest import LatestCache, ReadNow
from runner.plan.model import Project
from runner.store.db.transaction import Transaction

T = TypeVar("T")
Work: TypeAlias = Callable[[UnitOfWork], T]


class Engine:
    """Gives each transaction its `UnitOfWork`, and keeps the cache between transactions."""

    def __init__(
        self,
        project: Project,
        node: NodeState,
        dispatcher: Dispatcher,
        on_commit: Callable[[Effects], object],
        read_now: ReadNow | None = None,
    ) -> None:
        self.project = project
        """Replaced whole on a reload. A transaction keeps the one that it began with."""
        self.node = node
        self._dispatcher = dispatcher
        self._on_commit = on_commit
        self._read_now = read_now
        self._drop_cache()
        self._last_now = math.inf
        """The time of the last transaction. Before the first, the clock may have gone back too."""

    def perform(self, work: Work[T], tx: Transaction) -> T:
        """Do `work`, then advance the runs that it changed. Many callers may share `tx`."""
        uow: UnitOfWork = tx.session or self._open(tx)
        result = work(uow)
        advance_runs(uow)
        return result

    def _open(self, tx: Transaction) -> UnitOfWork:
        uow = tx.session = UnitOfWork(tx, self.project, self.node, self._dispatcher, self._cache)
        tx.before_commit.append(partial(self._close, uow))
        tx.after_rollback.append(self._drop_cache)
        if tx.expected:
            uow.read_ahead()
        if self.node.is_working:
            if tx.now < self._last_now:
                tx.after_rollback.append(partial(setattr, self, "_last_now", math.inf))
                follow_clock_back(uow)
            self._last_now = tx.now
        return uow

    def _close(self, uow: UnitOfWork) -> None:
        settle(uow)
        self._dispatcher.fill(uow)
        if uow.attempts_due:
            settle(uow)
        for run in uow.runs_to_continue:
            if run.open_batches or run.released:
                set_timer(uow, run, uow.now)
        self._dispatcher.close(uow)
        uow.close()
        uow.tx.after_commit.append(partial(self._on_commit, uow.effects))

    def _drop_cache(self) -> None:
        self._cache = Cache(shared=LatestCache(self._read_now))
