"""Finding the runs that explain how a chain stands."""

from typing import Any

from sqlalchemy import Connection, func, or_, select

from runner.store.db.statements import fetch
from runner.store.queries.runs import RunRow, Status, is_unfinished, select_runs
from runner.store.tables import runs

_RUNS = runs.c

Span = tuple[float, float]
"""The business dates from one instant up to another."""


def _of(chain: str, span: Span | None) -> list[Any]:
    within = [_RUNS.scheduled_at >= span[0], _RUNS.scheduled_at < span[1]] if span else []
    return [_RUNS.chain == chain, *within]


def unfinished(
    connection: Connection, chain: str, span: Span | None, status: Status, limit: int
) -> tuple[list[RunRow], int]:
    """Return the oldest of a chain's runs that have a status, and how many have it."""
    conditions = *_of(chain, span), *is_unfinished(status)
    rows = fetch(connection, RunRow, select_runs(*conditions).order_by(_RUNS.seq).limit(limit))
    if len(rows) < limit:
        return rows, len(rows)
    return rows, connection.execute(select(func.count()).where(*conditions)).scalar_one()


def all_start_later(connection: Connection, chain: str, span: Span | None) -> bool:
    """Return whether each of a chain's queued runs is held until a start time."""
    is_other = or_(_RUNS.held.is_(None), _RUNS.held != "later")
    query = select(_RUNS.seq).where(*_of(chain, span), *is_unfinished("queued"), is_other)
    return connection.scalar(query.limit(1)) is None


def last_ended(
    connection: Connection, chain: str, span: Span | None, *, counts_skips: bool
) -> RunRow | None:
    """Return the newest of a chain's runs that have ended."""
    kinds = [] if counts_skips else [_RUNS.status != "skipped"]
    query = select_runs(*_of(chain, span), _RUNS.ended_at.is_not(None), *kinds)
    return next(iter(fetch(connection, RunRow, query.order_by(_RUNS.seq.desc()).limit(1))), None)


def unfinished_children(
    connection: Connection, parent: int, batch: int, limit: int
) -> list[RunRow]:
    """Return the first runs of a batch that are running, or else of those that are queued."""
    for status in ("running", "queued"):
        query = select_runs(_RUNS.parent == parent, _RUNS.batch == batch, _RUNS.status == status)
        if rows := fetch(connection, RunRow, query.order_by(_RUNS.seq).limit(limit)):
            return rows
    return []
