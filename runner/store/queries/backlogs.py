"""The queued runs of chains, as a whole."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, func, select

from runner.store.db.statements import Statement, constant, fetch, matches
from runner.store.db.transaction import Transaction
from runner.store.queries.runs import RunRow, is_unfinished, select_runs
from runner.store.tables import chains, runs

_C = runs.c


def _is_for_later() -> list[Any]:
    return [*is_unfinished("queued"), _C.held == constant("later")]


_COUNT_LATER = Statement(
    lambda _: select(func.count()).where(*_is_for_later(), *matches(runs, "chain"))
)


def held(connection: Connection) -> dict[str, int]:
    """How many runs of each chain a pause or a calendar holds back."""
    query = select(_C.chain, func.count()).where(*is_unfinished("queued"), _C.held != "later")
    return dict(connection.execute(query.group_by(_C.chain)).all())


def oldest(tx: Transaction, chain: str, limit: int, spared: Collection[str]) -> list[RunRow]:
    """A chain's first queued runs, without those of the `spared` triggers that no pause holds."""
    own = *is_unfinished("queued"), _C.chain == chain, _C.parent.is_(None)
    is_wanted = _C.trigger.not_in(spared) | (_C.held == "pause")
    return fetch(tx.connection, RunRow, select_runs(*own, is_wanted).order_by(_C.seq).limit(limit))


def count_later(tx: Transaction, chain: str) -> int:
    ((count,),) = tx.all(_COUNT_LATER, chain=chain)
    return int(count)


def due(tx: Transaction, chain: str, now: float) -> list[RunRow]:
    """A chain's runs that were held for a start time that has come."""
    query = select_runs(*_is_for_later(), _C.chain == chain, _C.not_before <= now)
    return fetch(tx.connection, RunRow, query.order_by(_C.seq))


def next_releases(connection: Connection) -> list[tuple[str, float]]:
    """The chains with a run for later or a pause with an end, each with the first such time."""
    later = select(_C.chain, func.min(_C.not_before)).where(*_is_for_later()).group_by(_C.chain)
    is_timed = chains.c.paused_at.is_not(None), chains.c.paused_until.is_not(None)
    pauses = select(chains.c.id, chains.c.paused_until).where(*is_timed)
    return [(chain, at) for chain, at in connection.execute(later.union_all(pauses))]
