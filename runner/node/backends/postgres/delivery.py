"""Delivery in a cluster: from PGQueuer's jobs to running attempts."""

import asyncio
import logging
from functools import partial
from typing import TYPE_CHECKING

from runner.engine.dispatch.cluster import ClusterDispatcher
from runner.engine.dispatch.entrypoints import Ticket, entrypoints_served, finishes_runs, pool_of
from runner.engine.dispatch.messages import NewJobs
from runner.engine.effects import Effects
from runner.engine.node_state import NodeState
from runner.node.attempts.runner import AttemptRunner
from runner.node.backends.postgres.heartbeat import Heartbeat
from runner.node.tasks import Supervisor, Task
from runner.node.transactor import Transactor
from runner.sdk.executor import POOLS
from runner.store.db.connect import StoreError
from runner.store.queries import attempts
from runner.store.queries.sessions import JobSession

if TYPE_CHECKING:
    from runner.node.backends.postgres.consumer import JobConsumer

log = logging.getLogger("runner.engine")

_DRAIN_CHECK_SECONDS = 0.05
_HEAD_START_SECONDS = 0.01


class ClusterDelivery:
    """Consumes the jobs of each pool, as it has free slots. It is the dispatcher's `Inbox`."""

    def __init__(
        self,
        transactor: Transactor,
        node: NodeState,
        dispatcher: ClusterDispatcher,
        runner: AttemptRunner,
        heartbeat: Heartbeat,
        tasks: Supervisor,
    ) -> None:
        assert transactor.store.postgres
        self._transactor = transactor
        self._node = node
        self._dispatcher = dispatcher
        self._runner = runner
        self._heartbeat = heartbeat
        self._supervisor = tasks
        self._session = JobSession(transactor.store.postgres)
        self._consumers: dict[str, JobConsumer] = {}
        self._tasks: list[Task] = []
        self._free = dispatcher.free.copy()

    async def start(self) -> None:
        from runner.node.backends.postgres.consumer import JobConsumer  # PGQueuer is slow to import

        timeout = self._transactor.project.config.node_timeout
        for pool in POOLS:
            entrypoints = partial(entrypoints_served, self._node, pool)
            limit = partial(self._dispatcher.free.__getitem__, pool)
            consumer = JobConsumer(self._session, entrypoints, limit, partial(self._handle, pool))
            self._consumers[pool] = consumer
            self._tasks.append(
                self._supervisor.keep(f"{pool} jobs", partial(consumer.serve, timeout))
            )
        self._dispatcher.inbox = self

    async def stop(self) -> None:
        await self._settle()
        while await self._has_runs_to_finish():
            await asyncio.sleep(_DRAIN_CHECK_SECONDS)
            await self._settle()
        for consumer in self._consumers.values():
            consumer.stop()
        await asyncio.gather(*self._tasks)
        await self._session.close()

    def committed(self, effects: Effects) -> None:
        if effects.own_attempts is not None:
            for key in self._runner.keys() - effects.own_attempts:
                self._runner.stop(key, "shutdown")  # it was given up while this node was silent
            for consumer in self._consumers.values():
                consumer.wake(delayed=True)
        before, self._free = self._free, self._dispatcher.free.copy()
        for pool, consumer in self._consumers.items():
            if self._free[pool] > before[pool] or self._free[pool] <= 0 < before[pool]:
                consumer.wake()

    def is_seen(self) -> bool:
        return not self._heartbeat.has_been_silent()

    def room(self, pool: str) -> float:
        return self._dispatcher.free[pool] - len(self._consumers[pool].job_context)

    def may_have_jobs(self, pool: str) -> bool:
        return self._consumers[pool].may_have_jobs

    def hear(self, new: NewJobs) -> None:
        """Have the consumer look for jobs that some node has queued."""
        consumer = self._consumers.get(pool_of(new.entrypoint))
        if consumer and new.entrypoint in consumer.entrypoint_registry:
            wake = partial(consumer.wake, new.entrypoint, delayed=new.delayed)
            if new.first in ("", self._node.row.id):
                wake()
            else:
                asyncio.get_running_loop().call_later(_HEAD_START_SECONDS, wake)

    async def _handle(self, pool: str, payload: bytes) -> None:
        """Have the dispatcher receive a job. If this raises, the job comes again."""
        ticket = Ticket.decode(payload)
        try:
            await self._runner.wait_for(ticket.key)  # which may have been given up, and put back
            await self._heartbeat.until_seen()
            receive = partial(self._dispatcher.receive, ticket=ticket, pool=pool)
            expected = ticket.key if ticket.root_chain else None
            await self._transactor.persist(receive, ticket.root_chain, expected)
        except Exception as error:
            if not isinstance(error, StoreError):
                log.exception("could not claim an attempt", extra={"once": True})
            raise

    async def _settle(self) -> None:
        """Wait for the attempts that run now."""
        for key in list(self._runner.keys()):
            await self._runner.wait_for(key)

    async def _has_runs_to_finish(self) -> bool:
        node_id = self._node.row.id
        try:
            finishes = finishes_runs(self._node) and not self._node.is_leaving
            return finishes and await self._transactor.transact(
                lambda uow: attempts.any_due_for(uow.tx, node_id)
            )
        except StoreError:
            return False
