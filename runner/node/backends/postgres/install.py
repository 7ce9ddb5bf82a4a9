"""Preparing a PostgreSQL store beyond our own tables."""

import asyncio
from typing import Any

import psycopg
from pgqueuer import PsycopgDriver

from runner.engine.dispatch.entrypoints import Ticket, entrypoint_of
from runner.store.db.connect import Connection
from runner.store.db.postgres import Postgres
from runner.store.queries import attempts, cluster, jobs
from runner.store.queries.job_session import JobQueries


def install_queue(postgres: Postgres) -> None:
    """Create PGQueuer's tables, or bring them up to its installed version."""

    async def converge() -> None:
        async with await psycopg.AsyncConnection.connect(**postgres.parameters) as connection:
            queries = JobQueries(PsycopgDriver(connection))
            await queries.upgrade()
            await queries.optimize_autovacuum()

    asyncio.run(converge())


def enqueue_waiting(connection: Connection) -> None:
    """Give a job to each queued attempt that has come from a store without jobs."""
    now = cluster.survey(connection).now
    waiting = (one for one in attempts.read_queued(connection) if one.due_at < attempts.NEVER)
    tickets = [
        cluster.NewJob(
            entrypoint_of(attempt, is_delayed=attempt.due_at > now),
            Ticket(*attempt.key, "").encode(),
            max(0, attempt.due_at - now),
            turn=turn,
        )
        for turn, attempt in enumerate(waiting)
    ]
    driver_connection: Any = connection.connection.driver_connection
    cursor = psycopg.RawCursor(driver_connection)
    jobs.enqueue(tickets, lambda query, *values: cursor.execute(query, values))
