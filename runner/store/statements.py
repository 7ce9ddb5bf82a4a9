"""Statements that are compiled once and then run on the driver's own cursor.

SQLAlchemy's execution costs several times what SQLite takes to run one of these.
"""

from collections.abc import Callable, Iterable
from dataclasses import fields
from importlib import import_module
from typing import Any, TypeVar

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

R = TypeVar("R")


class Statement:
    def __init__(self, build: Callable[[Dialect], ClauseElement]) -> None:
        self._build = build
        self._compiled: dict[str, tuple[str, dict[str, Any]]] = {}

    def compiled(self, dialect: Dialect) -> tuple[str, dict[str, Any]]:
        """The SQL, and the parameters whose values are part of the statement."""
        if dialect.name not in self._compiled:
            compiled: Any = self._build(dialect).compile(dialect=dialect)
            fixed = {n: b.value for b, n in compiled.bind_names.items() if not b.required}
            self._compiled[dialect.name] = str(compiled), fixed
        return self._compiled[dialect.name]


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


def insert_into(table: Table) -> Statement:
    """All columns but the serial one."""
    names = [name for name in table.c.keys() if name != "seq"]  # noqa: SIM118
    return Statement(lambda _: table.insert().values(bound(names)).inline())


def upsert_into(table: Table, *, replace: bool = True) -> Statement:
    """Insert a row. If its primary key is taken, replace that row or leave it."""

    def build(dialect: Dialect) -> ClauseElement:
        insert = import_module(f"sqlalchemy.dialects.{dialect.name}").insert(table)
        insert = insert.values(bound(table.c.keys())).inline()
        if not replace:
            return insert.on_conflict_do_nothing()  # type: ignore[no-any-return]
        changes = {c.name: insert.excluded[c.name] for c in table.c if not c.primary_key}
        return insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes)  # type: ignore[no-any-return]

    return Statement(build)


def update_of(table: Table, *names: str) -> Statement:
    """Set these columns of the row with the given primary key."""
    key = matches(table, *table.primary_key.columns.keys())
    return Statement(lambda _: table.update().where(*key).values(bound(names)))
