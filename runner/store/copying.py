"""Copying a SQLite store into PostgreSQL."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, Table, exists, select

from runner.store import tables
from runner.store.db.connect import StoreError
from runner.store.store import MOVED_TO, Store

_NOT_COPIED = tables.settings.c.name.in_(["timezone", MOVED_TO])
"""The time zone is the cluster's own, from when it was prepared."""


def copy_store(
    source: Store, target: Store, finish: Callable[[Connection], None]
) -> dict[str, int]:
    """Copy all or nothing, mark the source as moved, and return the rows of each table.

    `finish` is part of the commit.
    """
    with (
        source.translating("read"),
        source.engine.connect() as reading,
        target.translating("written"),
        target.engine.connect() as writing,
    ):
        reading.exec_driver_sql("BEGIN IMMEDIATE")  # nothing more is acknowledged meanwhile
        writing.exec_driver_sql("BEGIN; SET LOCAL idle_in_transaction_session_timeout = 0")
        try:
            _check_is_unused(writing, target.name)
            counts = {
                table.name: _copy_table(reading, writing, table)
                for table in tables.metadata.sorted_tables
                if table is not tables.nodes
            }
            _forget_nodes(writing)
            finish(writing)
            # Marked first: after a crash in between, the copy can be made again, but not run twice.
            mark = tables.settings.insert().prefix_with("OR REPLACE")
            reading.execute(mark.values(name=MOVED_TO, value=target.name))
            reading.exec_driver_sql("COMMIT")
            writing.exec_driver_sql("COMMIT; ANALYZE")
        finally:  # which rolls back what is open
            reading.invalidate()
            writing.invalidate()
    return counts


def _check_is_unused(connection: Connection, name: str) -> None:
    for table in tables.metadata.sorted_tables:
        connection.exec_driver_sql(f"LOCK TABLE {table.name} IN EXCLUSIVE MODE")
        if connection.scalar(select(exists(_rows_of(table)))):
            raise StoreError(
                f"the store {name} is in use (it has {table.name}): copy into a new database"
            )


def _rows_of(table: Table) -> Any:
    return select(table).where(~_NOT_COPIED) if table is tables.settings else select(table)


def _copy_table(reading: Connection, writing: Connection, table: Table) -> int:
    cursor: Any = writing.connection.cursor()
    columns, count = ", ".join(f'"{column.name}"' for column in table.c), 0
    with cursor.copy(f"COPY {table.name} ({columns}) FROM STDIN") as copy:
        for row in reading.execute(_rows_of(table)):
            copy.write_row(row)
            count += 1
    if "seq" in table.c:
        sequence = f"pg_get_serial_sequence('{table.name}', 'seq')"
        cursor.execute(f"SELECT setval({sequence}, max(seq)) FROM {table.name}")
    return count


def _forget_nodes(connection: Connection) -> None:
    """What a crashed node left running keeps its owner, and so is recovered as lost."""
    for table, column in (
        (tables.runs, "pinned"),
        (tables.attempts, "pinned"),
        (tables.notifications, "node"),
    ):
        connection.execute(table.update().where(table.c[column] != "").values({column: ""}))
