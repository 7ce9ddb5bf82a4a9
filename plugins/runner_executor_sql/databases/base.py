"""Any database that SQLAlchemy has a dialect for, through its DB-API driver."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from runner.sdk import Json, Parameters, to_json
from runner_executor_sql.lexing import Syntax
from runner_executor_sql.places import Place
from runner_executor_sql.results import Results

if TYPE_CHECKING:
    from sqlalchemy import Engine

BATCH = 1000
_PLACEHOLDERS = {"qmark": "?", "format": "%s", "pyformat": "%s", "numeric_dollar": "${}"}
WRITING_VERBS = frozenset(("INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE"))
_VERBS_WITH_PARAMETERS = {
    *WRITING_VERBS,
    "SELECT",
    "WITH",
    "VALUES",
    "TABLE",
    "CALL",
    "EXPLAIN",
    "(",
}


@dataclass
class Statement:
    """One SQL statement and the values that are bound to it."""

    sql: str
    values: list[Json] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    """Its keywords and names outside all brackets, in capitals."""
    has_secret: bool = False
    """If so, no error may quote it: a secret that is escaped or cut short would not be masked."""

    @property
    def verb(self) -> str:
        return self.words[0] if self.words else ""


class Database:
    """One connection, used by one attempt. All but `cancel` run on that attempt's thread."""

    driver: ClassVar[str | None] = None
    """Replaces the scheme of the URL."""
    needs: ClassVar[tuple[str, str] | None] = None
    """The driver's module, and the extra that installs it."""
    password_encoding: ClassVar[str | None] = None
    """For a driver that would not send a password as the server's own client does."""
    unused_keys: ClassVar[frozenset[str]] = frozenset(
        ("localInFile", "ssl", "socketPath", "statement_timeout", "query_timeout")
    )
    """Parameters that it would pass over, and so refuses."""
    takes_one_statement: ClassVar[bool] = False
    literal_types: ClassVar[tuple[str, ...]] = ()
    syntax = Syntax()
    like_escape = ""

    def __init__(self, engine: "Engine", parameters: Parameters, results: Results) -> None:
        self.engine, self.parameters, self.results = engine, parameters, results
        self._checked_out = engine.raw_connection()
        self.connection: Any = self._checked_out.driver_connection
        self._placeholder = _PLACEHOLDERS.get(engine.dialect.paramstyle, ":{}")

    @classmethod
    def connect_arguments(cls, parameters: Parameters) -> dict[str, Any]:
        return {}

    @classmethod
    def describe(cls, error: Exception) -> str:
        return str(error)

    def placeholder(self, number: int, value: Json, place: Place) -> str:
        return self._placeholder.format(number)

    def takes_parameters(self, verb: str) -> bool:
        """Return False for the likes of `ALTER USER`, where a secret has to be a literal."""
        return verb in _VERBS_WITH_PARAMETERS

    def literal(self, text: str) -> str:
        return "'{}'".format(text.replace("'", "''"))

    def beside_parameters(self, sql: str) -> str:
        return sql.replace("%", "%%") if self._placeholder == "%s" else sql

    def bare(self, value: Json, place: Place) -> Json:
        """What to bind for a value that stands outside quotes."""
        return to_json(value) if isinstance(value, dict | list) else value

    def prepare(self) -> None:
        """Set the session up, and learn how the server reads a command."""

    def in_transaction(self, statements: list[Statement], *, commits: bool) -> list[Statement]:
        """Return the statements with what makes them one transaction. DB-API drivers add that."""
        return statements

    def execute(self, statement: Statement) -> None:
        # While a cursor is open, even a closed SQLite connection keeps its locks.
        with contextlib.closing(self.connection.cursor()) as cursor:
            cursor.execute(statement.sql, *([statement.values] if statement.values else []))
            self.read(cursor, statement.words)

    def read(self, cursor: Any, words: Sequence[str]) -> None:
        """Take the rows or the count of the statement that has these words."""
        if not cursor.description:
            self.results.take_count(cursor.rowcount, getattr(cursor, "lastrowid", None))
            return
        self.results.take_rows([column[0] for column in cursor.description], _rows(cursor))
        if "RETURNING" in words:
            count = self.results.values["countRows"]
            self.results.take_count(count, getattr(cursor, "lastrowid", None))

    def cancel(self) -> None:
        """Stop the statement that is running, from another thread."""
        self.connection.cancel()

    def close(self) -> None:
        """Close the connection, which rolls back what is not committed."""
        self._checked_out.close()


def _rows(cursor: Any) -> Iterator[Iterable[Any]]:
    while batch := cursor.fetchmany(BATCH):
        yield from batch
