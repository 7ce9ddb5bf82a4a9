"""Taking jobs from PGQueuer: one queue manager for each pool, which takes what it has room for."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from datetime import timedelta
from typing import Any

from pgqueuer import Job, QueueManager
from pgqueuer.domain.types import QueueEntrypoint
from pgqueuer.ports.repository import EntrypointExecutionParameter

from runner.engine.cluster.jobs import SETTINGS, JobQueries, SessionDriver
from runner.engine.cluster.session import Session
from runner.store.connecting import StoreError

log = logging.getLogger("runner.engine")
# It logs a traceback for each flush that fails in an outage, and then tries again.
logging.getLogger("pgqueuer").setLevel(logging.CRITICAL)

_BATCH = 64
_RETRY_SECONDS = 0.25
_UNLIMITED = EntrypointExecutionParameter(concurrency_limit=0)


class Intake(QueueManager):
    """PGQueuer's own limit for a worker cannot be below two batches, nor change while it runs."""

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
        self._stirred = asyncio.Event()
        self._may_have_jobs = True
        self._next_look = 0.0
        """When a delayed job is due, or else when to look for those of a silent node."""

        async def run_job(job: Job) -> None:
            await handle(job.payload or b"")

        for name in entrypoints():
            self.entrypoint(name, accepts_context=False)(run_job)

    async def serve(self, node_timeout: float) -> None:
        """Until `stop`, and then until its jobs have ended. Their heartbeats go on meanwhile."""
        with contextlib.suppress(StoreError):  # from its last look at the queue, in an outage
            await self.run(batch_size=_BATCH, heartbeat_timeout=timedelta(seconds=node_timeout))

    def ring(self, *, delayed: bool) -> None:
        """There may be a new job."""
        self._may_have_jobs = True
        if delayed:
            self._next_look = 0
        self._stirred.set()

    def stop(self) -> None:
        self.shutdown.set()
        self._stirred.set()

    async def fetch_jobs(
        self, batch_size: int, global_concurrency_limit: int | None, heartbeat_timeout: timedelta
    ) -> AsyncGenerator[Job, None]:
        while not self.shutdown.is_set():
            self._stirred.clear()
            room = min(batch_size, self._limit() - len(self.job_context))
            entrypoints = list(map(QueueEntrypoint, self._entrypoints()))
            wait = self._next_look - time.monotonic()
            if room <= 0 or not entrypoints:
                await self._stirred.wait()
            elif wait > 0 and not self._may_have_jobs:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(wait):
                        await self._stirred.wait()
            else:
                for job in await self._take(entrypoints, room, heartbeat_timeout):
                    yield job

    async def _take(
        self, entrypoints: list[QueueEntrypoint], most: int, heartbeat_timeout: timedelta
    ) -> list[Job]:
        try:
            if self._next_look <= time.monotonic():
                # Asked first, so that a job that falls due in between is not missed by both.
                self._next_look = time.monotonic() + heartbeat_timeout.total_seconds() / 5
                if (eta := await self.queries.next_deferred_eta(entrypoints)) is not None:
                    self._next_look = min(self._next_look, time.monotonic() + eta.total_seconds())
            self._may_have_jobs = False
            wanted = dict.fromkeys(entrypoints, _UNLIMITED)
            jobs = await self.queries.dequeue(
                most, wanted, self.queue_manager_id, None, heartbeat_timeout
            )
        except StoreError as error:
            log.error("%s", error, extra={"once": True})
            self._next_look = 0
            await asyncio.sleep(_RETRY_SECONDS)
            return []
        self._may_have_jobs |= len(jobs) == most
        return jobs

    def forget_job(self, *arguments: Any, **keywords: Any) -> None:
        super().forget_job(*arguments, **keywords)
        self._stirred.set()

    async def verify_structure(self) -> None:
        """`runner migrate` has made the tables, and the store has checked that it was run."""
