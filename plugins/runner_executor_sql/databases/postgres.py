"""PostgreSQL, through psycopg."""

import contextlib
import math
import re
from collections.abc import Sequence
from decimal import Decimal
from functools import cache
from itertools import chain, islice
from typing import Any

from runner.sdk import Json, Parameters, authored, confined_path
from runner_executor_sql.databases.base import BATCH, Database, Place, Statement
from runner_executor_sql.lexing import Syntax

_SYNTAX = Syntax("postgresql")
_TAKES_ANY_TYPE = re.compile(r"CONCAT(_WS)?|FORMAT|JSONB?_BUILD_(OBJECT|ARRAY)|TO_JSONB?")
_QUERIES = (["SELECT"], ["WITH"], ["TABLE"], ["VALUES"])
_MAY_GIVE_NO_ROWS = {"INSERT", "UPDATE", "DELETE", "MERGE", "INTO"}
_TLS_FILES = {"ca": "sslrootcert", "cert": "sslcert", "key": "sslkey"}


class Postgres(Database):
    """A connection to PostgreSQL."""

    driver = "postgresql+psycopg"
    needs = "psycopg", "postgres"
    takes_one_statement = True
    literal_types = ("DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ", "INTERVAL", "UUID", "JSONB")
    syntax = _SYNTAX
    like_escape = "\\"

    @classmethod
    def connect_arguments(cls, parameters: Parameters) -> dict[str, Any]:
        arguments = {
            "autocommit": True,
            "client_encoding": "utf8",
            "fallback_application_name": parameters.get("application_name", "runner"),
            "connect_timeout": math.ceil(parameters.get("connectionTimeoutMillis", 60000) / 1000),
        }
        if tls := parameters.get("ssl"):
            tls = {} if tls is True else tls
            files = {to: authored(tls[key], "ssl") for key, to in _TLS_FILES.items() if key in tls}
            if tls.get("rejectUnauthorized", True):
                arguments |= {"sslmode": "verify-full", "sslrootcert": _system_authorities()}
            arguments = {"sslmode": "require"} | arguments | files
        return arguments

    def prepare(self) -> None:
        import psycopg

        if self.connection.info.parameter_status("standard_conforming_strings") == "off":
            self.syntax = Syntax("postgresql", backslashes=True)
        for name in ("date", "timestamp", "timestamptz", "interval"):
            self.connection.adapters.register_loader(name, _time_loader())
        self.connection.add_notice_handler(
            lambda notice: self.results.messages.append(notice.message_primary)
        )
        limit = self.parameters.get("statement_timeout") or self.parameters.get("query_timeout")
        if limit:
            self.connection.execute(f"SET statement_timeout = {int(limit)}")
        if self.connection.info.server_version >= 140000:
            # So that a statement does not outlive a runner that crashed. Not on every platform.
            with contextlib.suppress(psycopg.DatabaseError):
                self.connection.execute("SET client_connection_check_interval = 1000")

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

    def begin(self, statements: Sequence[Statement]) -> None:
        # One statement is atomic by itself, and VACUUM and its like refuse a transaction.
        if len(statements) > 1:
            self.connection.execute("BEGIN")

    def execute(self, statement: Statement) -> None:
        import psycopg

        cursor, words = psycopg.RawCursor(self.connection), statement.words
        if words[:1] == ["COPY"] and statement.values:
            raise ValueError("COPY takes no parameters, so it cannot hold a value from outside")
        if words[:1] == ["COPY"] and {"STDIN", "STDOUT"} & set(words):
            self._copy(cursor, statement)
        elif words[:1] in _QUERIES and _MAY_GIVE_NO_ROWS.isdisjoint(words):
            self._stream(cursor, statement)
        else:
            cursor.execute(statement.sql, statement.values or None)
            self.read(cursor)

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


@cache
def _time_loader() -> type:
    from psycopg.adapt import Buffer, Loader

    class TimeLoader(Loader):
        """Loads times as text: Python's types hold neither `infinity` nor a number of months."""

        def load(self, data: Buffer) -> str:
            text = str(data, "utf-8")
            if text[4:5] != "-" or text[10:11] != " ":
                return text
            return f"{text[:10]}T{text[11:]}{':00' if text[-3] in '+-' else ''}"

    return TimeLoader
