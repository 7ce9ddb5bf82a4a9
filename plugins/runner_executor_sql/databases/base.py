"""Any database that SQLAlchemy has a dialect for, through its DB-API driver."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from runner.sdk import Json, Parameters, to_json
from runner_executor_sql.lexing import Syntax
from runner_executor_sql.results import Results

if TYPE_CHECKING:
    from sqlalchemy import Engine

BATCH = 1000
_PLACEHOLDERS = {"qmark": "?", "format": "%s", "pyformat": "%s", "numeric_dollar": "${}"}


@dataclass
class Statement:
    """One SQL statement and the values that are bound to it."""

    sql: str
    values: list[Json]
    words: list[str]
    """Its keywords and names outside all brackets, in capitals."""


@dataclass
class Place:
    """Where a parameter stands. Keywords are in capitals."""

    before: str = ""
    after: str = ""
    clause: str = ""
    function: str = ""
    """What precedes the innermost open bracket."""
    is_quoted: bool = False


class Database:
    """One connection, used by one attempt. All but `cancel` run on that attempt's thread."""

    driver: ClassVar[str | None] = None
    """Replaces the scheme of the URL."""
    needs: ClassVar[tuple[str, str] | None] = None
    """The driver's module, and the extra that installs it."""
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

    def beside_parameters(self, sql: str) -> str:
        return sql.replace("%", "%%") if self._placeholder == "%s" else sql

    def bare(self, value: Json, place: Place) -> Json:
        """What to bind for a value that stands outside quotes."""
        return to_json(value) if isinstance(value, dict | list) else value

    def prepare(self) -> None:
        """Set the session up, and learn how the server reads a command."""

    def begin(self, statements: Sequence[Statement]) -> None:
        """Begin a transaction. By default this does nothing, as DB-API drivers begin one."""

    def execute(self, statement: Statement) -> None:
        cursor = self.connection.cursor()
        cursor.execute(statement.sql, *([statement.values] if statement.values else []))
        self.read(cursor)

    def read(self, cursor: Any) -> None:
        if cursor.description:
            self.results.take_rows([column[0] for column in cursor.description], _rows(cursor))
        else:
            self.results.take_count(cursor.rowcount, getattr(cursor, "lastrowid", None))

    def commit(self) -> None:
        self.connection.commit()

    def cancel(self) -> None:
        """Stop the statement that is running, from another thread."""
        self.connection.cancel()

    def close(self) -> None:
        """Close the connection, which rolls back what is not committed."""
        self._checked_out.close()


def _rows(cursor: Any) -> Iterator[Iterable[Any]]:
    while batch := cursor.fetchmany(BATCH):
        yield from batch
