"""PostgreSQL, through psycopg."""

import contextlib
import json
import math
import re
import threading
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from functools import cache
from itertools import chain, islice
from typing import Any

from runner.sdk import Json, Parameters, authored, confined_path, show
from runner_executor_sql.databases.base import BATCH, WRITING_VERBS, Database, Statement
from runner_executor_sql.exports import Instant, Numeral
from runner_executor_sql.lexing import Syntax
from runner_executor_sql.places import Place

_SYNTAX = Syntax("postgresql")
_TAKES_ANY_TYPE = re.compile(r"CONCAT(_WS)?|FORMAT|JSONB?_BUILD_(OBJECT|ARRAY)|TO_JSONB?")
_QUERIES = ("SELECT", "WITH", "TABLE", "VALUES")
_MAY_GIVE_NO_ROWS = WRITING_VERBS - {"REPLACE"} | {"INTO"}
_NOT_SESSION_SETTINGS = {"LOCAL", "SESSION", "TRANSACTION", "CONSTRAINTS"}
_TLS_FILES = {"ca": "sslrootcert", "cert": "sslcert", "key": "sslkey"}


class Postgres(Database):
    """A connection to PostgreSQL, or to a pooler such as PgBouncer.

    A pooler lends a server's session for one transaction, and then to another client. So behind
    one, nothing is left in the session, and nothing is expected of it after the transaction.
    """

    driver = "postgresql+psycopg"
    needs = "psycopg", "postgres"
    unused_keys = frozenset(("socketPath",))
    takes_one_statement = True
    literal_types = ("DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ", "INTERVAL", "UUID", "JSONB")
    syntax = _SYNTAX
    like_escape = "\\"
    _is_pooled = False

    @classmethod
    def connect_arguments(cls, parameters: Parameters) -> dict[str, Any]:
        arguments = {
            "autocommit": True,
            "prepare_threshold": None,
            "client_encoding": "utf8",
            "fallback_application_name": parameters.get("application_name", "runner"),
            "connect_timeout": math.ceil(parameters.get("connectionTimeoutMillis", 60000) / 1000),
        }
        if tls := parameters.get("ssl"):
            tls = {} if tls is True else tls
            files = {
                to: show(authored(tls[key], "ssl")) for key, to in _TLS_FILES.items() if key in tls
            }
            if tls.get("rejectUnauthorized", True):
                arguments |= {"sslmode": "verify-full", "sslrootcert": _system_authorities()}
            arguments = {"sslmode": "require"} | arguments | files
        return arguments

    def prepare(self) -> None:
        import psycopg
        from psycopg.types.json import set_json_loads

        if self.connection.info.parameter_status("standard_conforming_strings") == "off":
            self.syntax = Syntax("postgresql", backslashes=True)
        for name in ("date", "timestamp", "timestamptz", "interval"):
            self.connection.adapters.register_loader(name, _time_loader())
        set_json_loads(_load_json, self.connection)
        self.connection.add_notice_handler(
            lambda notice: self.results.messages.append(notice.message_primary)
        )
        # A pooler gives the client a process id of its own making.
        [[pid]] = self.connection.execute("SELECT pg_backend_pid()")
        self._is_pooled = pid != self.connection.info.backend_pid
        if self._is_pooled:
            return
        if self._time_limit:
            self.connection.execute(f"SET statement_timeout = {self._time_limit}")
        if self.connection.info.server_version >= 140000:
            # So that a statement does not outlive a runner that crashed. Not on every platform.
            with contextlib.suppress(psycopg.DatabaseError):
                self.connection.execute("SET client_connection_check_interval = 1000")

    @property
    def _time_limit(self) -> int:
        """For each statement, in milliseconds. 0 is none."""
        given = self.parameters
        return int(given.get("statement_timeout") or given.get("query_timeout") or 0)

    def literal(self, text: str) -> str:
        return "E" + super().literal(text.replace("\\", "\\\\"))

    def placeholder(self, number: int, value: Json, place: Place) -> str:
        """Return a parameter's placeholder, with a cast where one is needed.

        Text goes untyped, as a literal does, except where the server could infer no type.
        """
        is_argument = place.before in ("(", ",") and place.after in (",", ")")
        is_unclear = (is_argument and _TAKES_ANY_TYPE.fullmatch(place.function)) or (
            place.after == "IS"
        )
        if type(value) is int and abs(value) < 2**31:
            return f"${number}::int"  # psycopg sends a smallint, and 200 * 200 overflows one
        return f"${number}::text" if is_unclear and isinstance(value, str | None) else f"${number}"

    def beside_parameters(self, sql: str) -> str:
        return sql

    def bare(self, value: Json, place: Place) -> Json:
        return Decimal(repr(value)) if isinstance(value, float) else super().bare(value, place)

    def in_transaction(self, statements: list[Statement], *, commits: bool) -> list[Statement]:
        # One statement is atomic by itself, and VACUUM and its like refuse a transaction.
        needs_session = self._is_pooled and statements[0].verb in (*_QUERIES, "SET")
        if commits and len(statements) == 1 and not needs_session:
            return statements
        if self._is_pooled and not any(one.verb in ("COMMIT", "END") for one in statements):
            statements = list(map(self._for_transaction_only, statements))
        return [Statement("BEGIN"), *statements]

    def _for_transaction_only(self, statement: Statement) -> Statement:
        """Turn `SET` and `SET SESSION` into `SET LOCAL`."""
        words = [*statement.words, "", ""]
        count = 2 if words[1] == "SESSION" and words[2] != "AUTHORIZATION" else 1
        if statement.verb != "SET" or words[count] in _NOT_SESSION_SETTINGS:
            return statement
        opening = islice(self.syntax.tokens(statement.sql), count)
        rest = statement.sql[sum(len(token.gap + token.text) for token in opening) :]
        return replace(statement, sql=f"SET LOCAL{rest}")

    def execute(self, statement: Statement) -> None:
        import psycopg

        try:
            with self._cancelled_when_late():
                self._execute(psycopg.RawCursor(self.connection), statement)
        except psycopg.Error as error:
            if statement.has_secret and error.diag.message_primary:
                raise ValueError(error.diag.message_primary) from None
            raise

    @contextlib.contextmanager
    def _cancelled_when_late(self) -> Iterator[None]:
        """Keep the time limit from here, where the session cannot be told of it."""
        from psycopg.errors import QueryCanceled

        if not (self._is_pooled and self._time_limit):
            yield
            return
        is_late = threading.Event()

        def cancel() -> None:
            is_late.set()
            with contextlib.suppress(Exception):
                self.cancel()

        timer = threading.Timer(self._time_limit / 1000, cancel)
        timer.daemon = True
        timer.start()
        try:
            yield
        except QueryCanceled:
            if is_late.is_set():
                raise ValueError("canceling statement due to statement timeout") from None
            raise
        finally:
            timer.cancel()
            timer.join()

    def _execute(self, cursor: Any, statement: Statement) -> None:
        verb, words = statement.verb, statement.words
        if verb == "COPY" and statement.values:
            raise ValueError("COPY takes no parameters, so it cannot hold a value from outside")
        if verb == "COPY" and {"STDIN", "STDOUT"} & set(words):
            self._copy(cursor, statement)
        elif verb in _QUERIES and _MAY_GIVE_NO_ROWS.isdisjoint(words):
            self._stream(cursor, statement)
        else:
            cursor.execute(statement.sql, statement.values or None)
            self.read(cursor, words)

    def _stream(self, cursor: Any, statement: Statement) -> None:
        """Read a query's rows in batches, where `execute` would hold them all in memory."""
        import psycopg

        size = BATCH if psycopg.capabilities.has_stream_chunked() else 1
        rows = cursor.stream(statement.sql, statement.values or None, size=size)
        with contextlib.closing(rows):
            first = list(islice(rows, 1))
            shape = cursor.pgresult or self.connection.pgconn.describe_prepared(b"")
            columns = [shape.fname(index).decode() for index in range(shape.nfields)]
            self.results.take_rows(columns, chain(first, rows))

    def _copy(self, cursor: Any, statement: Statement) -> None:
        key = "localInFile" if "STDIN" in statement.words else "fileExport"
        if key not in self.parameters:
            raise ValueError(f"this COPY needs {key}")
        with cursor.copy(statement.sql) as copy:
            if key == "fileExport":
                self.results.take_copy(copy)
            else:
                with confined_path(self.parameters[key]).open("rb") as file:
                    while block := file.read(2**16):
                        copy.write(block)
        self.results.take_count(cursor.rowcount)

    def cancel(self) -> None:
        self.connection.cancel_safe(timeout=5)


def _system_authorities() -> str:
    """Return the system's file of certificate authorities.

    The OpenSSL in psycopg's wheel looks for them where its build machine had them.
    """
    import ssl

    return ssl.get_default_verify_paths().cafile or "system"


def _load_json(text: str | bytes) -> Json:
    return json.loads(text, parse_float=_exact_number)


def _exact_number(written: str) -> float | Numeral:
    """Return a number of a JSON column: as text, like a decimal, if a float would lose digits."""
    number = float(written)
    return number if Decimal(repr(number)) == Decimal(written) else Numeral(written)


@cache
def _time_loader() -> type:
    from psycopg.adapt import Buffer, Loader

    class TimeLoader(Loader):
        """Loads times as text: Python's types hold neither `infinity` nor a number of months."""

        def load(self, data: Buffer) -> str:
            text = str(data, "utf-8")
            if text[4:5] != "-":
                return text
            if text[10:11] == " ":
                text = f"{text[:10]}T{text[11:]}{':00' if text[-3] in '+-' else ''}"
            return Instant(text)

    return TimeLoader
