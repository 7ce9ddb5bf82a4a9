"""Reading how chains stand, for listings."""

import math
from collections.abc import Sequence

from sqlalchemy import Connection, case, select

from runner.store.db.statements import columns_of, fetch
from runner.store.queries.counters import ChainRow
from runner.store.tables import chains, stored_chains

MAX_IN_LIST = 500
"""The most values to name in an `IN`. For more, a query reads the rows of all chains."""

_CHAINS = chains.c
_STATE = case(
    (_CHAINS.paused_at.is_not(None), "paused"),
    (_CHAINS.running > 0, "running"),
    (_CHAINS.queued > 0, "queued"),
    (_CHAINS.last_status == "failed", "failed"),
)
_NOT_IDLE = select(_CHAINS.id, _STATE).where(_STATE.is_not(None))


def states(connection: Connection) -> dict[str, str]:
    """Return the state of each chain that is not idle.

    It is worked out in SQL, so that one page of a large plan does not read every chain's row.
    """
    return dict(connection.execute(_NOT_IDLE).all())


def all_ids(connection: Connection) -> list[str]:
    """Return the chains that the store knows of, those that have left the plan too."""
    return list(connection.scalars(select(_CHAINS.id)))


def failing(connection: Connection) -> set[str]:
    """Return the chains whose last run failed, whatever they are doing now."""
    return set(connection.scalars(select(_CHAINS.id).where(_CHAINS.last_status == "failed")))


def pauses(connection: Connection) -> dict[str, tuple[float, float]]:
    """Return when the pause of each paused chain began, and when it ends."""
    query = select(_CHAINS.id, _CHAINS.paused_at, _CHAINS.paused_until)
    rows = connection.execute(query.where(_CHAINS.paused_at.is_not(None)))
    return {name: (since, until or math.inf) for name, since, until in rows}


def last_statuses(connection: Connection) -> list[tuple[str, float | None, str | None]]:
    """Return each chain's id, when it was paused, and the status of its last run."""
    query = select(_CHAINS.id, _CHAINS.paused_at, _CHAINS.last_status)
    return [(name, paused_at, status) for name, paused_at, status in connection.execute(query)]


def rows(connection: Connection, chain_ids: Sequence[str]) -> list[ChainRow]:
    """Return the chains' rows in that order. A chain that has no row yet gets an empty one."""
    query = select(*columns_of(chains, ChainRow))
    if len(chain_ids) <= MAX_IN_LIST:
        query = query.where(_CHAINS.id.in_(chain_ids))
    found = {row.id: row for row in fetch(connection, ChainRow, query)}
    return [found.get(name) or ChainRow(name) for name in chain_ids]


def stored_at(connection: Connection, chain_ids: Sequence[str]) -> dict[str, float]:
    """Return when each of these chains was first stored. Those in files are left out."""
    columns = stored_chains.c
    query = select(columns.id, columns.created_at).where(columns.id.in_(chain_ids))
    return dict(connection.execute(query).all())
