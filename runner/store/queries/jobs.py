"""PGQueuer inside our transactions, so that jobs commit together with their attempts."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import psycopg
from pgqueuer.adapters.persistence import qb
from pgqueuer.domain.settings import DBSettings, Durability
from pgqueuer.queries import SyncQueries

# Not validated, as that would read variables as common as CHANNEL and TRIGGER.
SETTINGS = DBSettings.model_construct(durability=Durability.balanced)
BUILDER = qb.QueryQueueBuilder(SETTINGS)
_MAX_AT_ONCE = 64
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


def enqueue(
    jobs: Sequence[tuple[str, bytes, float]], connection: "psycopg.Connection[Any]"
) -> None:
    """Each is an entrypoint, a payload and a delay."""
    queries = SyncQueries(TransactionDriver(connection), BUILDER)
    for start in range(0, len(jobs), _MAX_AT_ONCE):
        some = jobs[start : start + _MAX_AT_ONCE]
        queries.enqueue(
            [entrypoint for entrypoint, _, _ in some],
            [payload for _, payload, _ in some],
            [0] * len(some),
            [timedelta(seconds=delay) for _, _, delay in some],
        )


def drop(entrypoints: list[str], connection: "psycopg.Connection[Any]") -> None:
    TransactionDriver(connection).fetch(BUILDER.build_delete_from_queue_query(), entrypoints)
