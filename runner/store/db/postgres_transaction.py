"""A write transaction on PostgreSQL. Others wait for its locks, so it makes few round trips."""

import json
from collections.abc import Collection, Iterator
from dataclasses import fields
from functools import cache
from typing import Any

from psycopg import sql
from sqlalchemy import Connection

from runner.store.db.postgres import CLOCK
from runner.store.db.statements import RowWrite, Statement
from runner.store.db.transaction import Parameters, Transaction
from runner.store.queries.counters import ChainRow

_CHAIN_COLUMNS = ", ".join(field.name for field in fields(ChainRow))
_RESERVE = (
    "SELECT nextval((SELECT pg_get_serial_sequence(%s, 'seq')::regclass))"
    " FROM generate_series(1, %s)"
)
_MAX_DEFERRED = 1000
_MAX_JSON_TEXT = 2**13
"""Escaping and parsing a longer one costs more than a statement for each row."""
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


class PostgresTransaction(Transaction):
    """A `Transaction` that locks rows, and sends its deferred writes with the commit."""

    locks_rows = True

    def __init__(
        self,
        connection: Connection,
        cursor: Any,
        chains: Collection[str],
        *,
        lock_timeout: float,
        callers: int,
    ) -> None:
        """Begin, lock and read these chains, and get the database's time, in one round trip.

        Nodes that lock in one order cannot deadlock. Any later lock may be out of order, so it is
        waited for only `lock_timeout` seconds: PostgreSQL takes a whole one to notice a deadlock.
        """
        names = ", ".join(sql.quote(chain, cursor) for chain in chains)
        lock = names and (
            f"SELECT {_CHAIN_COLUMNS} FROM chains WHERE id IN ({names})"
            ' ORDER BY id COLLATE "C" FOR UPDATE;'
        )
        timeout = f"set_config('lock_timeout', '{lock_timeout * 1000:.0f}', true)"
        cursor.execute(f"BEGIN; {lock} SELECT {CLOCK}, {timeout}", prepare=False)
        super().__init__(connection, cursor, cursor.set_result(-1).fetchone()[0])
        self.locked_chains = cursor.set_result(1).fetchall() if lock else []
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
        """If one of the writes that go with it fails, the rest is skipped."""
        with self._cursor.connection.pipeline():
            self._write_deferred()
            for write in self.with_commit:
                write(self._cursor.connection)
            self._cursor.execute("COMMIT", prepare=False)

    def _write_rows(self, statement: Statement, rows: list[Parameters]) -> None:
        if isinstance(statement, RowWrite) and (array := _as_json(statement, rows)):
            self._cursor.execute(_from_json(statement), (array,))
        else:
            super()._write_rows(statement, rows)


@cache
def _from_json(write: RowWrite) -> str:
    """The statement for an array of rows."""
    table = write.table.name

    def each(template: str, names: Collection[str], between: str = ", ") -> str:
        return between.join(template.format(f'"{write.table.c[name].name}"') for name in names)

    given = f"json_populate_recordset(NULL::{table}, %s) AS given"
    if write.action == "update":
        # With a plain `=`, a plan that is made while the table is small reads all of it.
        match = each("stored.{0} = ANY(ARRAY[given.{0}])", write.key, " AND ")
        changes = each("{0} = given.{0}", write.changed)
        return f"UPDATE {table} AS stored SET {changes} FROM {given} WHERE {match}"
    columns = each("{}", write.names)
    insert = f"INSERT INTO {table} ({columns}) SELECT {columns} FROM {given}"
    if write.action == "upsert":
        changes = each("{0} = excluded.{0}", write.changed)
        return f"{insert} ON CONFLICT ({each('{}', write.key)}) DO UPDATE SET {changes}"
    return f"{insert} ON CONFLICT DO NOTHING" if write.action == "insert_if_new" else insert


def _as_json(write: RowWrite, rows: list[Parameters]) -> str | None:
    """The rows as a JSON array, or None if one holds bytes or a long text."""
    if write.action in ("update", "upsert"):  # a statement changes a row once: the last one counts
        rows = list({tuple(row[name] for name in write.key): row for row in rows}.values())
    columns = [(write.table.c[name].name, name) for name in write.names]
    array = [{column: row[name] for column, name in columns} for row in rows]
    is_unfit = any(
        len(value) > _MAX_JSON_TEXT if isinstance(value, str) else isinstance(value, bytes)
        for row in array
        for value in row.values()
    )
    return None if is_unfit else _encode(array)
