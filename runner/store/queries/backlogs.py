"""The queued runs of chains, as a whole."""

from sqlalchemy import Connection, func, select

from runner.store.db.statements import fetch
from runner.store.db.transaction import Transaction
from runner.store.queries.runs import RunRow, is_unfinished, select_runs
from runner.store.tables import runs

_C = runs.c


def held(connection: Connection) -> dict[str, int]:
    """How many runs of each chain a pause or a calendar holds back."""
    query = select(_C.chain, func.count()).where(*is_unfinished("queued"), _C.held.is_not(None))
    return dict(connection.execute(query.group_by(_C.chain)).all())


def oldest(tx: Transaction, chain: str, limit: int) -> list[RunRow]:
    query = select_runs(*is_unfinished("queued"), _C.chain == chain, _C.parent.is_(None))
    return fetch(tx.connection, RunRow, query.order_by(_C.seq).limit(limit))
