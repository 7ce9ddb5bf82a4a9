"""The rows of chains and queues: their counters, and the locks that admission takes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from sqlalchemy import Table, select

from runner.store.db.statements import Statement, columns_of, matches, upsert_into
from runner.store.db.transaction import Row, Transaction
from runner.store.tables import chains, queues

R = TypeVar("R")


@dataclass
class ChainRow:
    """A row of `tables.chains`: a chain's counts of runs, its pause and its last results."""

    id: str
    running: int = 0
    queued: int = 0
    paused_at: float | None = None
    unpaused_at: float | None = None
    refusal: int | None = None
    refusal_at: float | None = None
    last_run: int | None = None
    last_status: str | None = None
    last_success_run: int | None = None
    last_success_at: float | None = None
    successes: int = 0
    failures: int = 0
    pauses: str | None = None
    paused_until: float | None = None


@dataclass
class QueueRow:
    """A row of `tables.queues`: how much of a pool is in use."""

    name: str
    running: int = 0


class _Rows(Generic[R]):
    def __init__(self, table: Table, row_type: Callable[..., R]) -> None:
        self.row_type = row_type
        (self.key,) = table.primary_key.columns.keys()
        query = select(*columns_of(table, row_type)).where(*matches(table, self.key))
        self.lock = Statement(lambda _: query.with_for_update())
        self.create = upsert_into(table, replace=False)
        self.save = upsert_into(table)
        self.delete = Statement(lambda _: table.delete().where(*matches(table, self.key)))


CHAINS: _Rows[ChainRow] = _Rows(chains, ChainRow)
QUEUES: _Rows[QueueRow] = _Rows(queues, QueueRow)


class LockedRows(Generic[R]):
    """Rows of one table, each locked and read once a transaction, and written if changed."""

    def __init__(self, tx: Transaction, rows: _Rows[R], locked: Iterable[Row] = ()) -> None:
        self._tx = tx
        self._rows = rows
        self.transient: set[str] = set()
        """The rows to delete if they are left as new. Whoever needs one next makes it again."""
        self._locked = {found[0]: (rows.row_type(*found), tuple(found)) for found in locked}

    def __getitem__(self, name: str) -> R:
        if name not in self._locked:
            tx, rows = self._tx, self._rows
            while (found := tx.one(rows.lock, **{rows.key: name})) is None:
                tx.run(rows.create, vars(rows.row_type(name)))
            self._locked[name] = rows.row_type(*found), tuple(found)
        return self._locked[name][0]

    def lock(self, name: str) -> None:
        """Take the row's lock now, for what it guards."""
        self.__getitem__(name)

    def save(self) -> None:
        tx, rows = self._tx, self._rows
        for name, (row, as_read) in self._locked.items():
            if name in self.transient and row == rows.row_type(name):
                tx.defer(rows.delete, {rows.key: name})
            elif tuple(vars(row).values()) != as_read:
                tx.defer(rows.save, vars(row))
