"""The run that stands for each chain on a business date."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import Connection, case, func, select

from runner.store.db.statements import columns_of, fetch
from runner.store.queries.chain_status import MAX_IN_LIST
from runner.store.queries.runs import RunRow
from runner.store.tables import attempts, runs

_RUNS, _ATTEMPTS = runs.c, attempts.c
_IS_PARTIAL = _RUNS.inputs.contains('"only":')
"""A run of some processes only, or one with a value of that name. Any other goes before it."""
_PRECEDENCE = case(
    (_IS_PARTIAL, 5),
    (_RUNS.status == "running", 0),
    ((_RUNS.status == "queued") & _RUNS.held.is_distinct_from("later"), 1),
    (_RUNS.status == "skipped", 4),
    (_RUNS.started_at.is_not(None), 2),
    else_=3,  # it is to start later, or was killed before it did
)
_PARKED = select(_ATTEMPTS.run, _ATTEMPTS.summary).where(
    _ATTEMPTS.status == "queued", _ATTEMPTS.started_at.is_not(None), _ATTEMPTS.summary.is_not(None)
)


class DayOfChain(NamedTuple):
    """A chain's runs for one date."""

    run: RunRow
    """The one that is under way, or else the last to end."""
    ended: int
    failed: int
    succeeded_for: float
    """The latest instant that has a success, or 0."""


def days_of_chains(
    connection: Connection, days: Mapping[str, tuple[float, float]]
) -> dict[str, DayOfChain]:
    """Return how the day went of each chain that has a run or a skip in it."""
    by_day: dict[tuple[float, float], list[str]] = {}
    for chain, day in days.items():
        by_day.setdefault(day, []).append(chain)
    found: dict[str, DayOfChain] = {}
    for (start, end), names in by_day.items():
        for first in range(0, len(names), MAX_IN_LIST):
            found |= _read(connection, names[first : first + MAX_IN_LIST], start, end)
    return found


def parked_for(connection: Connection) -> dict[int, str]:
    """Return, by run, what a parked attempt of it says that it waits for."""
    return dict(connection.execute(_PARKED).all())


def _read(
    connection: Connection, names: list[str], start: float, end: float
) -> dict[str, DayOfChain]:
    is_in_day = (
        _RUNS.chain.in_(names)
        & _RUNS.parent.is_(None)
        & (_RUNS.scheduled_at >= start)
        & (_RUNS.scheduled_at < end)
    )
    order = _PRECEDENCE, func.coalesce(_RUNS.ended_at, 0).desc(), _RUNS.seq.desc()
    place = func.row_number().over(partition_by=_RUNS.chain, order_by=order).label("place")
    ranked = select(_RUNS.seq, place).where(is_in_day).subquery()
    firsts = select(ranked.c.seq).where(ranked.c.place == 1)
    rows = fetch(connection, RunRow, select(*columns_of(runs, RunRow)).where(_RUNS.seq.in_(firsts)))
    failed = func.count(case((_RUNS.status == "failed", 1)))
    succeeded_for = func.max(case((_RUNS.status == "success", _RUNS.scheduled_at), else_=0))
    counting = select(_RUNS.chain, func.count(), failed, succeeded_for)
    counting = counting.where(is_in_day, _RUNS.status.in_(("success", "failed")))
    counts = {name: rest for name, *rest in connection.execute(counting.group_by(_RUNS.chain))}
    whole = (row for row in rows if "only" not in json.loads(row.inputs))
    return {row.chain: DayOfChain(row, *counts.get(row.chain, (0, 0, 0))) for row in whole}
