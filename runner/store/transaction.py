"""One write transaction. Many callers' work may share it."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from sqlalchemy import Connection

from runner.store.statements import Statement

Row: TypeAlias = Any
_NO_PARAMETERS: Mapping[str, Any] = {}


class Transaction:
    """Work given this may be rolled back and done again, so its only effects go through it."""

    def __init__(self, connection: Connection, cursor: Any, now: float) -> None:
        self.connection = connection
        """For statements that are built per call. They take part in this transaction."""
        self.locks_rows = connection.dialect.name == "postgresql"
        """SQLite has one writer at a time; PostgreSQL needs the rows locked."""
        self.now = now
        """On PostgreSQL, by the database's clock."""
        self.session: Any = None
        """Whatever the layer above keeps for the length of the transaction."""
        self.before_commit: list[Callable[[], object]] = []
        self.after_commit: list[Callable[[], object]] = []
        """Called on the event loop, in order."""
        self.after_rollback: list[Callable[[], object]] = []
        self._cursor = cursor
        self._dialect = connection.dialect
        self._deferred: dict[Statement, list[Mapping[str, Any]]] = {}

    def run(self, statement: Statement, parameters: Mapping[str, Any] = _NO_PARAMETERS) -> Any:
        """Execute, and return the driver's cursor."""
        sql, fixed = statement.compiled(self._dialect)
        return self._cursor.execute(sql, {**fixed, **parameters} if fixed else parameters)

    def all(self, statement: Statement, **parameters: Any) -> list[Row]:
        return self.run(statement, parameters).fetchall()  # type: ignore[no-any-return]

    def one(self, statement: Statement, **parameters: Any) -> Row | None:
        rows = self.run(statement, parameters).fetchall()
        return rows[0] if rows else None

    def insert(self, statement: Statement, parameters: Mapping[str, Any]) -> int:
        """Insert one row, and return its `seq`."""
        if not self.locks_rows:
            return self.run(statement, parameters).lastrowid  # type: ignore[no-any-return]
        sql = statement.compiled(self._dialect)[0]
        return self._cursor.execute(f"{sql} RETURNING seq", parameters).fetchone()[0]  # type: ignore[no-any-return]

    def defer(self, statement: Statement, parameters: Mapping[str, Any]) -> None:
        """Execute at the next `flush`, in one call with the other rows of the same statement."""
        self._deferred.setdefault(statement, []).append(parameters)

    def flush(self, *only: Statement) -> None:
        for statement in only or list(self._deferred):
            if rows := self._deferred.pop(statement, None):
                self._cursor.executemany(statement.compiled(self._dialect)[0], rows)
