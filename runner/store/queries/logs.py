"""Reading what a run's attempts wrote."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Select, func, select

from runner.store.db.statements import fetch
from runner.store.tables import attempts, logs

_LOGS = logs.c
_CHUNK = _LOGS.seq, attempts.c.process, _LOGS.attempt, _LOGS.stream, _LOGS.at, _LOGS.data
_OF_ITS_ATTEMPT = (attempts.c.run == _LOGS.run) & (attempts.c.number == _LOGS.attempt)


@dataclass(frozen=True)
class LogChunk:
    """A piece of one attempt's output."""

    seq: int
    process: str
    attempt: int
    """Tells the attempts of a run apart."""
    stream: str
    at: float
    data: bytes
    """Already masked. A character may be split between two chunks of one attempt and stream."""


def _select(columns: Sequence[Any], run: int, process: str | None, after: int) -> Select[Any]:
    query = select(*columns).where(_LOGS.run == run, _OF_ITS_ATTEMPT, _LOGS.seq > after)
    return query if process is None else query.where(attempts.c.process == process)


def sizes(
    connection: Connection,
    run: int,
    process: str | None,
    *,
    after: int,
    newest_first: bool = False,
    limit: int | None = None,
) -> Sequence[Sequence[int]]:
    """Return the number and the size in bytes of each chunk after the one numbered `after`."""
    query = _select((_LOGS.seq, func.length(_LOGS.data)), run, process, after)
    order = _LOGS.seq.desc() if newest_first else _LOGS.seq
    return connection.execute(query.order_by(order).limit(limit)).all()


def chunks(
    connection: Connection, run: int, process: str | None, *, after: int, last: int
) -> list[LogChunk]:
    """Return the chunks after the one numbered `after`, up to and including `last`."""
    query = _select(_CHUNK, run, process, after).where(_LOGS.seq <= last)
    return fetch(connection, LogChunk, query.order_by(_LOGS.seq))


def sizes_in_runs(connection: Connection, runs: Sequence[int]) -> Sequence[Sequence[int]]:
    """Return the run, the number and the size in bytes of each chunk of these runs."""
    query = select(_LOGS.run, _LOGS.seq, func.length(_LOGS.data)).where(_LOGS.run.in_(runs))
    return connection.execute(query).all()


def numbered(connection: Connection, numbers: Sequence[int]) -> dict[int, LogChunk]:
    """Return these chunks by number, less any that have been pruned."""
    query = select(*_CHUNK).where(_LOGS.seq.in_(numbers), _OF_ITS_ATTEMPT)
    return {chunk.seq: chunk for chunk in fetch(connection, LogChunk, query)}
