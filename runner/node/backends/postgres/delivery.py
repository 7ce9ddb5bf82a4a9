"""Delivery in a cluster: from PGQueuer's jobs to running attempts."""

import asyncio
import logging
import sys
from functools import partial
from typing import TYPE_CHECKING

from runner.engine.dispatch import cluster
from runner.engine.dispatch.cluster import ClusterDispatcher, ReceivedJob, Ticket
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
from runner.store.queries.attempts import AttemptKey
from runner.store.queries.sessions import JobSession

if TYPE_CHECKING:
    from runner.node.backends.postgres.consumer import JobConsumer

log = logging.getLogger("runner.engine")

_DRAIN_CHECK_SECONDS = 0.05
_HEAD_START_SECONDS = 0.01


class ClusterDelivery:
    """Consumes the jobs of each pool, and holds each job until its attempt ends or parks."""

    def __init__(
        self,
        transactor: Transactor,
        node: NodeState,
        dispatcher: ClusterDispatcher,
        runner: AttemptRunner,
        heartbeat: Heartbeat,
        tasks: Supervisor,
        parallel: int | None,
    ) -> None:
        assert transactor.store.postgres
        self._transactor = transactor
        self._node = node
        self._dispatcher = dispatcher
        self._runner = runner
        self._heartbeat = heartbeat
        self._supervisor = tasks
        self._parallel = parallel
        self._session = JobSession(transactor.store.postgres)
        self._consumers: dict[str, JobConsumer] = {}
        self._tasks: list[Task] = []
        self._in_hand: dict[AttemptKey, asyncio.Future[None]] = {}

    async def start(self) -> None:
        from runner.node.backends.postgres.consumer import JobConsumer  # PGQueuer is slow to import

        timeout = self._transactor.project.config.node_timeout
        for pool in POOLS:
            entrypoints = partial(cluster.entrypoints_served, self._node, pool)
            consumer = JobConsumer(
                self._session, entrypoints, partial(self._limit, pool), self._handle
            )
            self._consumers[pool] = consumer
            self._tasks.append(
                self._supervisor.keep(f"{pool} jobs", partial(consumer.serve, timeout))
            )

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

    def hear(self, new: NewJobs) -> None:
        """Have the consumer look for jobs that some node has queued."""
        consumer = self._consumers.get(cluster.pool_of(new.entrypoint))
        if consumer and new.entrypoint in consumer.entrypoint_registry:
            wake = partial(consumer.wake, delayed=new.delayed)
            if new.first in ("", self._node.row.id):
                wake()
            else:
                asyncio.get_running_loop().call_later(_HEAD_START_SECONDS, wake)

    async def _handle(self, payload: bytes) -> None:
        """Return once the attempt needs this job no more. If it raises, the job comes again."""
        ticket = Ticket.decode(payload)
        while earlier := self._in_hand.get(ticket.key):
            await asyncio.wait([earlier])
        done = self._in_hand[ticket.key] = asyncio.get_running_loop().create_future()
        try:
            await self._heartbeat.until_seen()
            receive = partial(self._dispatcher.receive, job=ReceivedJob(ticket))
            expected = ticket.key if ticket.root_chain else None
            await self._transactor.persist(receive, ticket.root_chain, expected)
            await self._runner.wait_for(ticket.key)
        except Exception as error:
            if not isinstance(error, StoreError):
                log.exception("could not claim an attempt", extra={"once": True})
            raise
        finally:
            del self._in_hand[ticket.key]
            done.set_result(None)

    async def _settle(self) -> None:
        """Wait for the jobs that are in hand."""
        if self._in_hand:
            await asyncio.wait(self._in_hand.values())

    async def _has_runs_to_finish(self) -> bool:
        node_id = self._node.row.id
        try:
            finishes = cluster.finishes_runs(self._node) and not self._node.is_leaving
            return finishes and await self._transactor.transact(
                lambda uow: attempts.any_due_for(uow.tx, node_id)
            )
        except StoreError:
            return False

    def _limit(self, pool: str) -> int:
        config = self._transactor.project.config
        limits = {
            "process": self._parallel or config.max_parallel_processes,
            "network": config.max_parallel_requests,
        }
        # An adopted attempt takes a slot, though its job went to the dead node.
        adopted = sum(key not in self._in_hand for key in self._runner.adopted_in(pool))
        return limits.get(pool, sys.maxsize) - adopted
