"""The rows of each run's journal. `runner.engine.journal` says what they mean."""

from collections.abc import Collection, Iterator
from typing import Any, TypeAlias

from sqlalchemy import Connection, Select, bindparam, select

from runner.store.db.statements import Statement, insert_into
from runner.store.db.transaction import Transaction
from runner.store.tables import journal

JournalRow: TypeAlias = tuple[int, str | None, str, str | None]
"""An entry's number, process, kind and JSON data."""

_COLUMNS = journal.c
_ROW = _COLUMNS.number, _COLUMNS.process, _COLUMNS.kind, _COLUMNS.data


def select_after(run: Any, after: Any) -> Select[Any]:
    return (
        select(*_ROW).where(_COLUMNS.run == run, _COLUMNS.number > after).order_by(_COLUMNS.number)
    )


_INSERT = insert_into(journal)
_AFTER = Statement(lambda _: select_after(bindparam("run"), bindparam("number")))


def append(
    tx: Transaction, run: int, number: int, process: str | None, kind: str, data: str | None
) -> None:
    tx.defer(
        _INSERT,
        {
            "run": run,
            "number": number,
            "process": process,
            "kind": kind,
            "at": tx.now,
            "data": data,
        },
    )


def after(tx: Transaction, run: int, number: int) -> list[JournalRow]:
    return tx.all(_AFTER, run=run, number=number)


def read(connection: Connection, runs: Collection[int]) -> Iterator[tuple[int, JournalRow]]:
    """The whole journals of these runs, in order, each row with its run."""
    query = select(_COLUMNS.run, *_ROW).where(_COLUMNS.run.in_(runs))
    for run, number, process, kind, data in connection.execute(query.order_by("run", "number")):
        yield run, (number, process, kind, data)
