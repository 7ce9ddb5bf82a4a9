"""Statements that are compiled once and then run on the driver's own cursor.

SQLAlchemy's execution costs several times what SQLite takes to run one of these.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from importlib import import_module
from operator import itemgetter
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from sqlalchemy import (
    ClauseElement,
    ColumnElement,
    Connection,
    Dialect,
    Select,
    Table,
    bindparam,
    literal_column,
)
from sqlalchemy.sql import visitors

R = TypeVar("R")

Parameters: TypeAlias = Mapping[str, Any]
Action: TypeAlias = Literal["insert", "insert_if_new", "upsert", "update"]


class Compiled(NamedTuple):
    """A statement in one database's dialect."""

    sql: str
    arrange: Callable[[Parameters], Any]
    """Gives parameters the form that the driver takes, with those that the statement fixes."""
    tables: frozenset[str]
    """Those that it reads or writes."""


class Statement:
    """SQL that is built and compiled on first use, once for each dialect."""

    def __init__(self, build: Callable[[Dialect], ClauseElement]) -> None:
        self._build = build
        self._compiled: dict[str, Compiled] = {}

    def compiled(self, dialect: Dialect) -> Compiled:
        if dialect.name not in self._compiled:
            clause = self._build(dialect)
            compiled: Any = clause.compile(dialect=dialect)
            self._compiled[dialect.name] = Compiled(
                str(compiled),
                _arranger(compiled),
                frozenset(one.name for one in visitors.iterate(clause) if isinstance(one, Table)),
            )
        return self._compiled[dialect.name]


def _arranger(compiled: Any) -> Callable[[Parameters], Any]:
    """SQLite takes them by position: binding a name takes several times as long."""
    fixed = {name: b.value for b, name in compiled.bind_names.items() if not b.required}
    if (names := compiled.positiontup) is None:
        return lambda given: {**fixed, **given} if fixed else given
    if fixed or len(names) < 2:
        return lambda given: [given[name] if name in given else fixed[name] for name in names]
    return itemgetter(*names)


class RowWrite(Statement):
    """Writes these columns of one row. Its parameters have their names."""

    def __init__(self, action: Action, table: Table, names: Iterable[str]) -> None:
        super().__init__(self._one_row)
        self.action, self.table, self.names = action, table, tuple(names)
        self.key = tuple(table.primary_key.columns.keys())
        self.changed = tuple(name for name in self.names if name not in self.key)

    def _one_row(self, dialect: Dialect) -> ClauseElement:
        table = self.table
        if self.action == "update":
            return table.update().where(*matches(table, *self.key)).values(bound(self.changed))
        insert = import_module(f"sqlalchemy.dialects.{dialect.name}").insert(table)
        insert = insert.values(bound(self.names)).inline()
        if self.action == "insert_if_new":
            insert = insert.on_conflict_do_nothing()
        elif self.action == "upsert":
            changes = {name: insert.excluded[name] for name in self.changed}
            insert = insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes)
        return insert  # type: ignore[no-any-return]


def constant(value: str | int) -> ColumnElement[Any]:
    """A literal of ours. A partial index serves only queries that spell its condition out."""
    return literal_column(f"'{value}'" if isinstance(value, str) else str(value))


def bound(names: Iterable[str]) -> dict[str, Any]:
    return {name: bindparam(name) for name in names}


def matches(table: Table, *names: str) -> list[ColumnElement[bool]]:
    """Each column equals the parameter of its name."""
    return [table.c[name] == bindparam(name) for name in names]


def columns_of(table: Table, row_type: Any) -> list[ColumnElement[Any]]:
    return [table.c[field.name] for field in fields(row_type)]


def fetch(connection: Connection, row_type: Callable[..., R], query: Select[Any]) -> list[R]:
    """The rows of a query that selects `columns_of` the type."""
    return [row_type(*row) for row in connection.execute(query)]


def insert_into(table: Table) -> RowWrite:
    """All columns but the serial one, and those that are filled later."""
    names = (c.key for c in table.c if c.key != "seq" and not c.info.get("later"))
    return RowWrite("insert", table, names)


def upsert_into(table: Table, *, replace: bool = True) -> RowWrite:
    """Insert a row. If its primary key is taken, replace that row or leave it."""
    return RowWrite("upsert" if replace else "insert_if_new", table, table.c.keys())


def update_of(table: Table, *names: str) -> RowWrite:
    """Set these columns of the row with the given primary key."""
    return RowWrite("update", table, (*table.primary_key.columns.keys(), *names))
