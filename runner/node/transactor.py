"""The event loop's way to the engine: work goes to the store's writer, and is awaited."""

import asyncio
import logging
from functools import partial
from typing import TypeVar

from runner.engine.engine import Engine, Work
from runner.node.tasks import backoff
from runner.plan.model import Cause, Project
from runner.store.db.connect import StoreError
from runner.store.queries.attempts import AttemptKey
from runner.store.store import Store

log = logging.getLogger("runner.engine")

T = TypeVar("T")


class Transactor:
    """Runs the engine's functions in transactions of a store."""

    def __init__(self, engine: Engine, store: Store) -> None:
        self.store = store
        self._engine = engine

    @property
    def project(self) -> Project:
        """The config and the plan as last loaded."""
        return self._engine.project

    @project.setter
    def project(self, project: Project) -> None:
        self._engine.project = project

    def transact(
        self,
        work: Work[T],
        root_chain: str = "",
        attempt: AttemptKey | None = None,
        *,
        is_brief: bool = False,
    ) -> "asyncio.Future[T]":
        """Do `work` and all that follows from it in one transaction. Raises `StoreError`.

        `root_chain` is the chain that it locks first, and `attempt` is one under that lock that it
        will claim or finish. An exception undoes the work and reaches the caller. Work on one
        attempt or one firing `is_brief`.
        """
        locks = [root_chain]
        if self.store.postgres:  # the end of a run would lock these later, and out of order
            locks += (chain.id for chain in self.project.followers.get(Cause(root_chain), ()))
        perform = partial(self._engine.perform, work)
        return self.store.write(perform, *locks, attempt=attempt, is_brief=is_brief)

    async def persist(
        self, work: Work[T], root_chain: str = "", attempt: AttemptKey | None = None
    ) -> T:
        """`transact`, again and again for as long as the store is down."""
        delays = backoff(0.05, 1.0)
        while True:
            try:
                return await self.transact(work, root_chain, attempt, is_brief=bool(attempt))
            except StoreError as error:
                if self._engine.node.is_abandoning:
                    raise
                log.error("%s", error, extra={"once": True})
            await asyncio.sleep(next(delays))
