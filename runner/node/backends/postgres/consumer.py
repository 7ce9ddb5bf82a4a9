"""Taking jobs from PGQueuer: one queue manager for each pool, which takes what it has room for."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from datetime import timedelta
from typing import Any

from pgqueuer import Job, QueueManager
from pgqueuer.queries import EntrypointExecutionParameter
from pgqueuer.types import QueueEntrypoint

from runner.node.tasks import woken
from runner.store.db.connect import StoreError
from runner.store.db.postgres_session import Session
from runner.store.queries.job_session import JobQueries, SessionDriver
from runner.store.queries.jobs import SETTINGS

log = logging.getLogger("runner.engine")
# It logs a traceback for each flush that fails in an outage, and then tries again.
logging.getLogger("pgqueuer").setLevel(logging.CRITICAL)

_BATCH = 64
_RETRY_SECONDS = 0.25
_UNLIMITED = EntrypointExecutionParameter(concurrency_limit=0)


class JobConsumer(QueueManager):
    """PGQueuer's manager for one pool, with a limit and wake-ups of our own.

    Its own limit for a worker cannot be below two batches, nor change while it runs.
    tests/cluster/test_pgqueuer.py holds what this relies on beyond PGQueuer's documentation.
    """

    def __init__(
        self,
        session: Session,
        entrypoints: Callable[[], list[str]],
        limit: Callable[[], int],
        handle: Callable[[bytes], Awaitable[None]],
    ) -> None:
        """`entrypoints` gives those that are open at the moment. They may close, not grow."""
        super().__init__(JobQueries(SessionDriver(session)), SETTINGS.channel)
        self._entrypoints = entrypoints
        self._limit = limit
        self._woken = asyncio.Event()
        self._may_have_jobs = True
        self._next_check = 0.0
        """When a delayed job is due, or else when to look for those of a silent node."""

        async def run_job(job: Job) -> None:
            await handle(job.payload or b"")

        for name in entrypoints():
            self.entrypoint(name, accepts_context=False)(run_job)

    async def serve(self, node_timeout: float) -> None:
        """Consume jobs until `stop`, then wait for those in hand. Their heartbeats go on."""
        with contextlib.suppress(StoreError):  # from its last look at the queue, in an outage
            await self.run(batch_size=_BATCH, heartbeat_timeout=timedelta(seconds=node_timeout))

    def wake(self, *, delayed: bool) -> None:
        """Look for jobs, as there may be a new one."""
        self._may_have_jobs = True
        if delayed:
            self._next_check = 0
        self._woken.set()

    def stop(self) -> None:
        self.shutdown.set()
        self._woken.set()

    async def fetch_jobs(
        self, batch_size: int, global_concurrency_limit: int | None, heartbeat_timeout: timedelta
    ) -> AsyncGenerator[Job, None]:
        while not self.shutdown.is_set():
            self._woken.clear()
            room = min(batch_size, self._limit() - len(self.job_context))
            entrypoints = list(map(QueueEntrypoint, self._entrypoints()))
            wait = self._next_check - time.monotonic()
            if room <= 0 or not entrypoints:
                await self._woken.wait()
            elif wait > 0 and not self._may_have_jobs:
                await woken(self._woken, wait)
            else:
                for job in await self._take(entrypoints, room, heartbeat_timeout):
                    yield job

    async def _take(
        self, entrypoints: list[QueueEntrypoint], limit: int, heartbeat_timeout: timedelta
    ) -> list[Job]:
        try:
            if self._next_check <= time.monotonic():
                # Asked first, so that a job that falls due in between is not missed by both.
                self._next_check = time.monotonic() + heartbeat_timeout.total_seconds() / 5
                if (eta := await self.queries.next_deferred_eta(entrypoints)) is not None:
                    self._next_check = min(self._next_check, time.monotonic() + eta.total_seconds())
            self._may_have_jobs = False
            wanted = dict.fromkeys(entrypoints, _UNLIMITED)
            jobs = await self.queries.dequeue(
                limit, wanted, self.queue_manager_id, None, heartbeat_timeout
            )
        except StoreError as error:
            log.error("%s", error, extra={"once": True})
            self._next_check = 0
            await asyncio.sleep(_RETRY_SECONDS)
            return []
        self._may_have_jobs |= len(jobs) == limit
        return jobs

    def forget_job(self, *arguments: Any, **keywords: Any) -> None:
        super().forget_job(*arguments, **keywords)
        self._woken.set()

    async def verify_structure(self) -> None:
        """`runner migrate` has made the tables, and the store has checked that it was run."""
