"""The audit trail: who has changed what."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, select

from runner.store.db.statements import Statement, bound, columns_of, fetch
from runner.store.db.transaction import Transaction
from runner.store.tables import audit

KEPT_FOR = 366 * 86400.0
_PRUNED_AT_ONCE = 20


@dataclass
class AuditRow:
    """A row of `tables.audit`."""

    at: float
    who: str
    action: str
    chain: str | None
    run: str | None
    note: str | None
    seq: int = 0


_INSERT = Statement(
    lambda _: audit.insert().inline().values(bound(("at", "who", "action", "chain", "run", "note")))
)
_EXPIRED = select(audit.c.seq).where(audit.c.at < bindparam("before")).limit(_PRUNED_AT_ONCE)
_PRUNE = Statement(
    lambda _: audit.delete().where(audit.c.seq.in_(_EXPIRED.with_for_update(skip_locked=True)))
)


def add(tx: Transaction, row: AuditRow) -> None:
    """Add a row, and remove a few that have expired, so the table needs no other pruning."""
    tx.run(_INSERT, vars(row))
    tx.run(_PRUNE, {"before": row.at - KEPT_FOR})


def read(
    connection: Connection,
    *,
    now: float,
    chains: Collection[str] | None,
    run: str | None,
    who: str | None,
    before: int | None,
    limit: int,
) -> list[AuditRow]:
    """Newest first. `run` is the start of an id."""
    query = select(*columns_of(audit, AuditRow)).where(audit.c.at >= now - KEPT_FOR)
    if chains is not None:
        query = query.where(audit.c.chain.in_(chains))
    if run:
        query = query.where(audit.c.run.startswith(run.lower(), autoescape=True))
    if who:
        query = query.where(audit.c.who == who)
    if before:
        query = query.where(audit.c.seq < before)
    return fetch(connection, AuditRow, query.order_by(audit.c.seq.desc()).limit(limit))
