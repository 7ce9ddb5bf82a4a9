"""PGQueuer on the event loop, where a node takes its jobs."""

import asyncio
from typing import Any, Self

from pgqueuer import Queries
from pgqueuer.adapters.persistence import qb
from pgqueuer.core.tm import TaskManager
from pgqueuer.ports.driver import NotifyCallback

from runner.store.db.postgres_session import Session
from runner.store.queries.jobs import BUILDER, SETTINGS


class SessionDriver:
    """PGQueuer's `Driver` on a connection that comes back after an outage.

    It does not LISTEN. PGQueuer's notifications name no entrypoint, so each would send every pool
    of every node to the database; a `PeerMessage` wakes only those that have work.
    """

    def __init__(self, session: Session) -> None:
        self.shutdown = asyncio.Event()
        self.tm = TaskManager()
        self._session = session
        self._listeners: list[NotifyCallback] = []

    async def fetch(self, query: str, *args: object) -> list[dict[str, object]]:
        return await self._session.fetch(query, *args)

    async def execute(self, query: str, *args: object) -> str:
        await self.fetch(query, *args)
        return ""

    async def add_listener(self, channel: str, callback: NotifyCallback) -> None:
        self._listeners.append(callback)

    async def notify(self, channel: str, payload: str) -> None:
        for listener in self._listeners:  # a queue manager's check on itself
            listener(payload)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        return


class JobQueries(Queries):
    """PGQueuer's queries with our settings, and without its history."""

    def __init__(self, driver: Any) -> None:
        environment, schedules = (
            qb.QueryBuilderEnvironment(SETTINGS),
            qb.QuerySchedulerBuilder(SETTINGS),
        )
        super().__init__(driver, environment, BUILDER, schedules)

    async def log_jobs(self, job_status: list[Any]) -> None:
        """A job that raised or was cancelled may be unclaimed, so it stays to be redelivered."""
        if done := [entry for entry in job_status if entry[1] == "successful"]:
            await super().log_jobs(done)

    async def aggregate_logs(self) -> None:
        """Attempts are our history. PGQueuer's log and statistics would only grow."""
        table = SETTINGS.queue_table_log
        oldest = f"SELECT id FROM {table} ORDER BY id LIMIT 500000 FOR UPDATE SKIP LOCKED"
        await self.driver.execute(f"DELETE FROM {table} WHERE id = ANY(ARRAY({oldest}))")
