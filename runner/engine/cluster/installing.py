"""Preparing a PostgreSQL store beyond our own tables."""

import asyncio
from typing import Any

import psycopg
from pgqueuer import PsycopgDriver
from sqlalchemy import Connection

from runner.engine.cluster import jobs
from runner.engine.cluster.placement import Ticket, entrypoint_of
from runner.store import attempts, tables
from runner.store.attempts import AttemptRow
from runner.store.postgres import CLOCK, Postgres
from runner.store.statements import fetch


def install_queue(postgres: Postgres) -> None:
    """Create PGQueuer's tables, or bring them up to its installed version."""

    async def converge() -> None:
        async with await psycopg.AsyncConnection.connect(**postgres.parameters) as connection:
            queries = jobs.JobQueries(PsycopgDriver(connection))
            await queries.upgrade()
            await queries.optimize_autovacuum()

    asyncio.run(converge())


def enqueue_waiting(connection: Connection) -> None:
    """Give a job to each queued attempt that has come from a store without jobs."""
    query = attempts.select_attempts(*attempts.is_unfinished("queued"))
    waiting = fetch(connection, AttemptRow, query.order_by(tables.attempts.c.due_at))
    now = connection.exec_driver_sql(f"SELECT {CLOCK}").scalar_one()
    tickets = [
        (entrypoint_of(a), Ticket(*a.key, "").encode(), max(0, a.due_at - now)) for a in waiting
    ]
    driver_connection: Any = connection.connection.driver_connection
    jobs.enqueue(tickets, driver_connection)
