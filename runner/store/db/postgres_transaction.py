"""A write transaction on PostgreSQL. Others wait for its locks, so it makes few round trips."""

import json
from collections.abc import Collection, Iterator
from dataclasses import fields
from functools import cache
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, LargeBinary, Text

from runner.store.db.postgres import CLOCK
from runner.store.db.postgres_script import Script
from runner.store.db.statements import Parameters, RowWrite, Statement
from runner.store.db.transaction import AttemptKey, Transaction
from runner.store.queries import read_ahead
from runner.store.queries.counters import ChainRow

# PostgreSQL plans a statement anew each time if it can see the length of an array.
_LOCK = (
    f"SELECT {', '.join(field.name for field in fields(ChainRow))} FROM chains"
    ' WHERE id = ANY((SELECT $1::text[])::text[]) ORDER BY id COLLATE "C" FOR UPDATE'
)
_NOW = f"SELECT {CLOCK}, extract(epoch FROM now())::float8, set_config('lock_timeout', $1, true)"
_RESERVE = (
    "SELECT nextval((SELECT pg_get_serial_sequence(%s, 'seq')::regclass))"
    " FROM generate_series(1, %s)"
)
_MAX_DEFERRED = 1000
_MAX_JSON_TEXT = 2**13
"""Escaping and parsing a longer one costs more than a statement for each row."""
_encode = json.JSONEncoder(
    ensure_ascii=False,
    check_circular=False,
    separators=(",", ":"),
    default=lambda data: "\\x" + data.hex(),
).encode


class PostgresTransaction(Transaction):
    """A `Transaction` that locks rows, and sends its deferred writes with the commit."""

    locks_rows = True

    def __init__(
        self,
        connection: Connection,
        cursor: Any,
        script: Script,
        chains: Collection[str],
        expected: list[AttemptKey],
        *,
        lock_timeout: float,
        callers: int,
    ) -> None:
        """Begin, lock and read these chains, and get the time and attempts, in one round trip.

        Nodes that lock in one order cannot deadlock. Any later lock may be out of order, so it is
        waited for only `lock_timeout` seconds: PostgreSQL takes a whole one to notice a deadlock.
        """
        script.add(b"BEGIN")
        script.call(_LOCK, list(chains))
        script.call(_NOW, f"{lock_timeout * 1000:.0f}")
        if expected:
            script.call(read_ahead.FIRST_LOOK, *map(list, zip(*expected, strict=True)))
        locked, ((now, began, _),), *first_look = script.send()
        super().__init__(connection, cursor, now)
        self.locked_chains, self.expected = locked, expected
        self.first_look = first_look[0] if expected else []
        self.lock_wait: float = now - began
        self._script = script
        self._to_reserve = callers
        self._reserved: dict[RowWrite, Iterator[int]] = {}

    def insert(self, statement: RowWrite, row: dict[str, Any]) -> None:
        if (seq := next(self._reserved.get(statement, iter(())), None)) is None:
            found = self._cursor.execute(_RESERVE, (statement.table.name, self._to_reserve))
            self._reserved[statement] = iter([seq for (seq,) in found.fetchall()])
            self._to_reserve *= 2
            seq = next(self._reserved[statement])
        row["seq"] = seq
        self.defer(statement, row)

    def defer(self, statement: Statement, parameters: Parameters) -> None:
        # A transaction that is silent for seconds is ended, as that of a frozen node.
        if len(self._deferred.get(statement, ())) >= _MAX_DEFERRED:
            self._write_deferred()
        super().defer(statement, parameters)

    def commit(self) -> None:
        super()._write_deferred()
        for write in self.with_commit:
            write(self._script.call)
        self._script.add(b"COMMIT")
        self._script.send()

    def _write_deferred(self, only: frozenset[str] | None = None) -> None:
        super()._write_deferred(only)
        self._script.send()

    def _write_rows(self, statement: Statement, rows: list[Parameters]) -> None:
        if isinstance(statement, RowWrite) and (array := _as_json(statement, rows)):
            self._script.call(_from_json(statement), array)
        else:
            self._script.send()
            super()._write_rows(statement, rows)


@cache
def _from_json(write: RowWrite) -> str:
    """The statement for an array of rows."""
    table = write.table.name

    def each(template: str, names: Collection[str], between: str = ", ") -> str:
        return between.join(template.format(f'"{write.table.c[name].name}"') for name in names)

    given = f"json_populate_recordset(NULL::{table}, $1) AS given"
    if write.action == "update":
        # With a plain `=`, a plan that is made while the table is small reads all of it.
        # With ANY on a later column of the key, it reads all the rows that share the first.
        match = each("stored.{0} = ANY(ARRAY[given.{0}])", write.key[:1])
        match += each(" AND stored.{0} = given.{0}", write.key[1:], "")
        changes = each("{0} = given.{0}", write.changed)
        return f"UPDATE {table} AS stored SET {changes} FROM {given} WHERE {match}"
    columns = each("{}", write.names)
    insert = f"INSERT INTO {table} ({columns}) SELECT {columns} FROM {given}"
    if write.action == "upsert":
        changes = each("{0} = excluded.{0}", write.changed)
        return f"{insert} ON CONFLICT ({each('{}', write.key)}) DO UPDATE SET {changes}"
    return f"{insert} ON CONFLICT DO NOTHING" if write.action == "insert_if_new" else insert


@cache
def _layout(write: RowWrite) -> tuple[list[str], "itemgetter[Any]", list[str]]:
    """The columns' names in the database, what gets their values, and those that may be long."""
    columns = [write.table.c[name] for name in write.names]
    long = [one.key for one in columns if isinstance(one.type, Text | LargeBinary)]
    return [one.name for one in columns], itemgetter(*write.names), long


def _as_json(write: RowWrite, rows: list[Parameters]) -> str | None:
    """The rows as a JSON array, or None if one holds a long value."""
    names, values_of, long = _layout(write)
    if write.action in ("update", "upsert"):  # a statement changes a row once: the last one counts
        rows = list(dict(zip(map(itemgetter(*write.key), rows), rows, strict=True)).values())
    if max([len(row[name] or "") for row in rows for name in long], default=0) > _MAX_JSON_TEXT:
        return None
    return _encode([dict(zip(names, values_of(row), strict=True)) for row in rows])
