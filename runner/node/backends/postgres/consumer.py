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
_MAX_IN_HAND = 2 * _BATCH
_RETRY_SECONDS = 0.25
_BACKLOG_SECONDS = 0.1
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
        limit: Callable[[], float],
        handle: Callable[[bytes], Awaitable[None]],
    ) -> None:
        """`limit` gives how many jobs it may have in hand, and `entrypoints` those that are open.

        Entrypoints may close, not grow.
        """
        super().__init__(JobQueries(SessionDriver(session)), SETTINGS.channel)
        self._entrypoints = entrypoints
        self._limit = limit
        self._woken = asyncio.Event()
        self._to_try: dict[str, None] = {}
        """The entrypoints that may have jobs. They take turns."""
        self._is_taking = False
        self._is_checked = False
        """Whether a check was the last thing that it did. A take then comes next."""
        self._next_look = 0.0
        """Until then, a backlog that a full node has seen is taken to be there still."""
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

    @property
    def may_have_jobs(self) -> bool:
        return self._is_taking or bool(self._to_try)

    def wake(self, entrypoint: str = "", *, delayed: bool = False) -> None:
        """Look again: an entrypoint has a new job, or one is `delayed`, or the limit has risen."""
        if delayed:
            self._next_check = 0
        elif entrypoint:
            self._to_try[entrypoint] = None
        self._woken.set()

    def stop(self) -> None:
        self.shutdown.set()
        self._woken.set()

    async def fetch_jobs(
        self, batch_size: int, global_concurrency_limit: int | None, heartbeat_timeout: timedelta
    ) -> AsyncGenerator[Job, None]:
        while not self.shutdown.is_set():
            self._woken.clear()
            free = self._limit()
            room = int(min(batch_size, min(free, _MAX_IN_HAND) - len(self.job_context)))
            entrypoints = list(map(QueueEntrypoint, self._entrypoints()))
            self._to_try = {name: None for name in self._to_try if name in entrypoints}
            self._is_checked &= bool(self._to_try)
            wait = self._next_check - time.monotonic()
            try:
                if room > 0 and entrypoints and wait <= 0 and not self._is_checked:
                    await self._check(entrypoints, heartbeat_timeout)
                elif room > 0 and self._to_try:
                    for job in await self._take(room, heartbeat_timeout):
                        yield job
                elif free <= 0 and self._to_try and self._next_look <= time.monotonic():
                    await self._look_for_backlog()
                else:
                    await woken(self._woken, wait if room > 0 and entrypoints else None)
            except StoreError as error:
                log.error("%s", error, extra={"once": True})
                self._next_check = 0
                await asyncio.sleep(_RETRY_SECONDS)
            finally:
                self._is_taking = False

    async def _check(
        self, entrypoints: list[QueueEntrypoint], heartbeat_timeout: timedelta
    ) -> None:
        """Learn when a delayed job is due. Asked first, so that the take misses none before it."""
        self._next_check = time.monotonic() + heartbeat_timeout.total_seconds() / 5
        if (eta := await self.queries.next_deferred_eta(entrypoints)) is not None:
            self._next_check = min(self._next_check, time.monotonic() + eta.total_seconds())
        self._to_try |= dict.fromkeys(entrypoints)
        self._is_checked = True

    async def _take(self, limit: int, heartbeat_timeout: timedelta) -> list[Job]:
        """From one entrypoint, since the turns of two cannot be compared."""
        self._is_taking, self._is_checked, name = True, False, next(iter(self._to_try))
        del self._to_try[name]
        wanted = {QueueEntrypoint(name): _UNLIMITED}
        jobs = await self.queries.dequeue(
            limit, wanted, self.queue_manager_id, None, heartbeat_timeout
        )
        if len(jobs) == limit:
            self._to_try[name] = None
        else:
            self._next_look = 0
        return jobs

    async def _look_for_backlog(self) -> None:
        """A full node hands its slots on more freely once it knows that no job waits for them."""
        self._is_taking, names, self._to_try = True, self._to_try, {}
        if await self.queries.queued_work(list(map(QueueEntrypoint, names))):
            self._to_try = names | self._to_try
            self._next_look = time.monotonic() + _BACKLOG_SECONDS

    def forget_job(self, *arguments: Any, **keywords: Any) -> None:
        super().forget_job(*arguments, **keywords)
        self._woken.set()

    async def verify_structure(self) -> None:
        """`runner migrate` has made the tables, and the store has checked that it was run."""
