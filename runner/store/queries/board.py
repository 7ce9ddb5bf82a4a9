"""The run that stands for each chain on a business date."""

from collections.abc import Mapping

from sqlalchemy import Connection, select

from runner.store.db.statements import columns_of, fetch
from runner.store.queries.chain_status import MAX_IN_LIST
from runner.store.queries.runs import RunRow
from runner.store.tables import chains, runs


def last_runs(connection: Connection, days: Mapping[str, tuple[float, float]]) -> dict[str, RunRow]:
    """Return each chain's last run within its day. A skip counts only if there is nothing else.

    It looks up one row for each chain, however many runs the day has.
    """
    by_day: dict[tuple[float, float], list[str]] = {}
    for chain, day in days.items():
        by_day.setdefault(day, []).append(chain)
    found: dict[str, RunRow] = {}
    for (start, end), names in by_day.items():
        for is_skip in (False, True):
            inner = runs.alias().c
            last = (
                select(inner.seq)
                .where(inner.chain == chains.c.id, inner.parent.is_(None))
                .where(inner.scheduled_at >= start, inner.scheduled_at < end)
                .where((inner.status == "skipped") if is_skip else (inner.status != "skipped"))
                .order_by(inner.scheduled_at.desc(), inner.seq.desc())
                .limit(1)
                .scalar_subquery()
            )
            wanted = [name for name in names if name not in found]
            for first in range(0, len(wanted), MAX_IN_LIST):
                seqs = select(last).where(chains.c.id.in_(wanted[first : first + MAX_IN_LIST]))
                query = select(*columns_of(runs, RunRow)).where(runs.c.seq.in_(seqs))
                found |= {row.chain: row for row in fetch(connection, RunRow, query)}
    return found
