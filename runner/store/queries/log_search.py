"""Reading the logs of many runs, from the newest back."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias

from sqlalchemy import Connection, select, tuple_

from runner.store.tables import attempts, logs, runs

_LOGS = logs.c

Chunk: TypeAlias = tuple[int, int, int, str, float, bytes]
"""Its run, its `seq`, its attempt, its stream, its time and its data."""


class Source(NamedTuple):
    """Who wrote a log."""

    run_id: str
    chain: str
    process: str


def chunks_before(
    connection: Connection,
    position: tuple[int, int] | None,
    *,
    chains: Collection[str] | None,
    since: float | None,
    limit: int,
) -> Sequence[Chunk]:
    """Return the chunks that come before a run and a `seq`, backwards. None does not filter."""
    query = select(_LOGS.run, _LOGS.seq, _LOGS.attempt, _LOGS.stream, _LOGS.at, _LOGS.data)
    if position is not None:
        query = query.where(tuple_(_LOGS.run, _LOGS.seq) < position)
    if chains is not None:
        # Not a join, for which a planner would sort all of a chain's chunks for each page.
        chain = select(runs.c.chain).where(runs.c.seq == _LOGS.run).scalar_subquery()
        query = query.where(chain.in_(chains))
    if since is not None:
        query = query.where(_LOGS.at >= since)
    page = query.order_by(_LOGS.run.desc(), _LOGS.seq.desc()).limit(limit)
    return connection.execute(page).all()


def sources(connection: Connection, numbers: Collection[int]) -> dict[tuple[int, int], Source]:
    """Return the source of each attempt of some runs, by the run and the attempt's number."""
    key = attempts.c.run, attempts.c.number
    query = select(*key, runs.c.id, runs.c.chain, attempts.c.process).where(
        attempts.c.run.in_(numbers), runs.c.seq == attempts.c.run
    )
    return {(run, number): Source(*rest) for run, number, *rest in connection.execute(query)}
