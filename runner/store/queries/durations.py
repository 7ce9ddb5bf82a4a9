"""How long each chain's runs take, for metrics."""

from typing import NamedTuple

from sqlalchemy import Connection, func, select

from runner.store.queries.runs import is_unfinished
from runner.store.tables import chains, runs

_RUNS = runs.c


class Durations(NamedTuple):
    """Seconds, by chain."""

    of_last_run: dict[str, float]
    of_last_success: dict[str, float]
    of_running: dict[str, float]


def read(connection: Connection, now: float) -> Durations:
    ended = (_of_ended(connection, last) for last in ("last_run", "last_success_run"))
    return Durations(next(ended), next(ended), _of_running(connection, now))


def _of_ended(connection: Connection, column: str) -> dict[str, float]:
    """Return the seconds that the run in a chain's column took, unless that has been pruned."""
    query = select(chains.c.id, _RUNS.ended_at - _RUNS.started_at).where(
        _RUNS.seq == chains.c[column],
        _RUNS.chain == chains.c.id,
        _RUNS.ended_at >= _RUNS.started_at,
    )
    return dict(connection.execute(query).all())


def _of_running(connection: Connection, now: float) -> dict[str, float]:
    """Return for how many seconds each chain's oldest running run has been going."""
    query = select(_RUNS.chain, func.min(_RUNS.started_at)).where(*is_unfinished("running"))
    found = connection.execute(query.group_by(_RUNS.chain))
    return {chain: max(0, now - started_at) for chain, started_at in found}
