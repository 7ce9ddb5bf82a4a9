"""PGQueuer on our connections: its two drivers, and its tables."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Self

import psycopg
from pgqueuer import Queries
from pgqueuer.adapters.persistence import qb
from pgqueuer.core.tm import TaskManager
from pgqueuer.domain.settings import DBSettings, Durability
from pgqueuer.ports.driver import NotifyCallback
from pgqueuer.queries import SyncQueries

from runner.engine.cluster.session import Session

# Not validated, as that would read variables as common as CHANNEL and TRIGGER.
SETTINGS = DBSettings.model_construct(durability=Durability.balanced)
_BUILDER = qb.QueryQueueBuilder(SETTINGS)
_MOST_AT_ONCE = 64
"""Its statement joins the new jobs to themselves, which under `INDEXES_ONLY` is quadratic."""


class TransactionDriver:
    """PGQueuer's `SyncDriver` on a connection of the store, so that jobs commit with our rows.

    It gives no rows. We need no job's id, and waiting for one would cost a round trip.
    """

    def __init__(self, connection: "psycopg.Connection[Any]") -> None:
        self._cursor = psycopg.RawCursor(connection)

    def fetch(self, query: str, *args: object) -> list[dict[str, object]]:
        self._cursor.execute(query, args or None)
        return []


class SessionDriver:
    """PGQueuer's `Driver` on a connection that comes back after an outage.

    It does not LISTEN. PGQueuer's notifications name no entrypoint, so each would send every pool
    of every node to the database; `news` wakes only those that have work.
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
    def __init__(self, driver: Any) -> None:
        environment, schedules = (
            qb.QueryBuilderEnvironment(SETTINGS),
            qb.QuerySchedulerBuilder(SETTINGS),
        )
        super().__init__(driver, environment, _BUILDER, schedules)

    async def log_jobs(self, job_status: list[Any]) -> None:
        """A job that raised or was cancelled may be unclaimed, so it stays to be redelivered."""
        if done := [entry for entry in job_status if entry[1] == "successful"]:
            await super().log_jobs(done)

    async def aggregate_logs(self) -> None:
        """Attempts are our history. PGQueuer's log and statistics would only grow."""
        table = SETTINGS.queue_table_log
        oldest = f"SELECT id FROM {table} ORDER BY id LIMIT 500000 FOR UPDATE SKIP LOCKED"
        await self.driver.execute(f"DELETE FROM {table} WHERE id = ANY(ARRAY({oldest}))")


def enqueue(
    jobs: Sequence[tuple[str, bytes, float]], connection: "psycopg.Connection[Any]"
) -> None:
    """Each is an entrypoint, a payload and a delay."""
    queries = SyncQueries(TransactionDriver(connection), _BUILDER)
    for start in range(0, len(jobs), _MOST_AT_ONCE):
        some = jobs[start : start + _MOST_AT_ONCE]
        queries.enqueue(
            [entrypoint for entrypoint, _, _ in some],
            [payload for _, payload, _ in some],
            [0] * len(some),
            [timedelta(seconds=delay) for _, _, delay in some],
        )


def drop(entrypoints: list[str], connection: "psycopg.Connection[Any]") -> None:
    TransactionDriver(connection).fetch(_BUILDER.build_delete_from_queue_query(), entrypoints)
