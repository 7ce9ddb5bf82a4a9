"""One write transaction. Many callers' work may share it."""

import time
from collections.abc import Callable
from typing import Any, TypeAlias

from sqlalchemy import Connection

from runner.store.db.statements import Parameters as Parameters
from runner.store.db.statements import RowWrite, Statement

Row: TypeAlias = Any
AttemptKey: TypeAlias = tuple[int, int]
_NO_PARAMETERS: Parameters = {}


class Transaction:
    """An open write transaction, with callbacks for its commit and its rollback.

    Work may be rolled back and done again, so all its effects go through this object.
    Writes may be deferred, but every statement sees those that were asked for before it.
    """

    locks_rows = False
    """SQLite has one writer at a time; PostgreSQL needs the rows locked."""
    commit_seconds = 0.0
    """How long SQLite's commit took."""

    def __init__(self, connection: Connection, cursor: Any, now: float) -> None:
        self.now = now
        """On PostgreSQL, by the database's clock."""
        self.locked_chains: list[Row] = []
        """The rows of `chains` that were locked as it began."""
        self.expected: list[AttemptKey] = []
        """Attempts of those chains that its work will ask for."""
        self.first_look: list[Row] = []
        """What `read_ahead.FIRST_LOOK` found for them."""
        self.read_ahead: dict[AttemptKey, Any] = {}
        """Their rows, from `read_ahead.read` until they are used or written."""
        self.session: Any = None
        """Whatever the layer above keeps for the length of the transaction."""
        self.before_commit: list[Callable[[], object]] = []
        self.with_commit: list[Callable[[Any], object]] = []
        """Given `Script.call`, to send writes with PostgreSQL's commit. They get no reply."""
        self.after_commit: list[Callable[[], object]] = []
        """Called on the event loop, in order."""
        self.after_rollback: list[Callable[[], object]] = []
        self._connection = connection
        self._cursor = cursor
        self._dialect = connection.dialect
        self._deferred: dict[Statement, list[Parameters]] = {}
        self._tables_behind: set[str] = set()

    @property
    def connection(self) -> Connection:
        """For a statement that is built per call. Ask for it anew after deferring a write."""
        self._write_deferred()
        return self._connection

    def run(self, statement: Statement, parameters: Parameters = _NO_PARAMETERS) -> Any:
        """Execute, and return the driver's cursor."""
        sql, arrange, tables = statement.compiled(self._dialect)
        if not tables.isdisjoint(self._tables_behind):
            self._write_deferred(tables)
        return self._cursor.execute(sql, arrange(parameters))

    def all(self, statement: Statement, **parameters: Any) -> list[Row]:
        return self.run(statement, parameters).fetchall()  # type: ignore[no-any-return]

    def one(self, statement: Statement, **parameters: Any) -> Row | None:
        rows = self.run(statement, parameters).fetchall()
        return rows[0] if rows else None

    def insert(self, statement: RowWrite, row: dict[str, Any]) -> None:
        """Insert a row under a new `seq`, which is set in it."""
        row["seq"] = self.run(statement, {**row, "seq": None}).lastrowid

    def defer(self, statement: Statement, parameters: Parameters) -> None:
        """Execute later, as `parameters` then stand, in the place of the statement's first row."""
        if statement not in self._deferred:
            self._deferred[statement] = []
            self._tables_behind |= statement.compiled(self._dialect).tables
        self._deferred[statement].append(parameters)

    def commit(self) -> None:
        self._write_deferred()
        began = time.monotonic()
        self._cursor.execute("COMMIT")
        self.commit_seconds = time.monotonic() - began

    def _write_deferred(self, only: frozenset[str] | None = None) -> None:
        """`only` names tables."""
        for statement in list(self._deferred):
            if only is None or not only.isdisjoint(statement.compiled(self._dialect).tables):
                self._write_rows(statement, self._deferred.pop(statement))
        self._tables_behind = self._tables_behind - only if only else set()

    def _write_rows(self, statement: Statement, rows: list[Parameters]) -> None:
        sql, arrange, _ = statement.compiled(self._dialect)
        self._cursor.executemany(sql, map(arrange, rows))
