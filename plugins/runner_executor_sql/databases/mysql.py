"""MySQL and MariaDB, through PyMySQL."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

from runner.sdk import Json, ParameterError, Parameters, authored, confined_path, show
from runner.sdk.helpers.tls import client_context
from runner_executor_sql.databases.base import Database, Statement
from runner_executor_sql.lexing import Syntax, statements
from runner_executor_sql.places import Place

_FILE_MARK = re.compile(r"""(?i)(?<=\bINFILE)\s+(['"])mystream\1""")
_LOADS_LOCAL_FILE = re.compile(r"(?im)(?:^|;)\s*LOAD\s+(?:DATA|XML)\s+(?:\w+\s+)?LOCAL\s+INFILE\b")
_SYNTAX_ERROR = 1064


def check_local_file(command: str, parameters: Parameters) -> None:
    """Raise unless a command that loads a file from this machine has `localInFile`."""
    if "localInFile" not in parameters and _LOADS_LOCAL_FILE.search(command):
        raise ParameterError(
            "LOAD DATA LOCAL needs the file's path in localInFile, and INFILE 'mystream'", "command"
        )


class MySql(Database):
    """A connection to MySQL or MariaDB."""

    driver = "mysql+pymysql"
    needs = "pymysql", "mysql"
    unused_keys = frozenset(("statement_timeout", "query_timeout"))
    password_encoding = "utf-8"
    syntax = Syntax("mysql", backslashes=True, text_quotes="'\"")
    like_escape = "\\"

    @classmethod
    def connect_arguments(cls, parameters: Parameters) -> dict[str, Any]:
        from pymysql.constants import CLIENT

        several = CLIENT.MULTI_STATEMENTS if parameters.get("multipleStatements", True) else 0
        arguments = {
            "client_flag": CLIENT.FOUND_ROWS | several,
            "connect_timeout": parameters.get("connectTimeout", 30000) / 1000,
            "local_infile": "localInFile" in parameters,
        }
        if "socketPath" in parameters:
            arguments["unix_socket"] = show(authored(parameters["socketPath"], "the database"))
        if tls := parameters.get("ssl"):
            tls = {} if tls is True else tls
            files = (authored(tls.get(key), "ssl") or None for key in ("ca", "cert", "key"))
            arguments["ssl"] = client_context(*files, verify=tls.get("rejectUnauthorized", True))
        return arguments

    @classmethod
    def describe(cls, error: Exception) -> str:
        match error.args:
            case [int(number), str(message)] if not isinstance(error, OSError):
                return f"{message} (error {number})"
        return str(error)

    def prepare(self) -> None:
        # PyMySQL quotes parameters itself, so this reading of quotes must be the server's.
        with self.connection.cursor() as cursor:
            cursor.execute("SELECT @@sql_mode")
            modes = cursor.fetchone()[0].split(",")
        backslashes = "NO_BACKSLASH_ESCAPES" not in modes
        self.syntax = Syntax("mysql", backslashes, "'" if "ANSI_QUOTES" in modes else "'\"")
        self.like_escape = "\\" if backslashes else ""

    def takes_parameters(self, verb: str) -> bool:
        return True

    def bare(self, value: Json, place: Place) -> Json:
        """Return a value as text, which converts to the type that it is compared with.

        A number would not be safe: `token = 0` matches any token.
        """
        if place.clause in ("LIMIT", "OFFSET") and show(value).strip().isdecimal():
            return int(show(value))
        value = int(value) if isinstance(value, bool) else super().bare(value, place)
        return None if value is None else show(value)

    def execute(self, statement: Statement) -> None:
        from pymysql.cursors import SSCursor

        cursor, sql = self.connection.cursor(SSCursor), statement.sql
        check_local_file(sql, self.parameters)
        if "localInFile" in self.parameters:
            path = cursor.mogrify(" %s", [str(confined_path(self.parameters["localInFile"]))])
            path = self.beside_parameters(path) if statement.values else path
            sql = _FILE_MARK.sub(lambda _: path, sql)
        try:
            cursor.execute(sql, statement.values or None)
            self._read_all(cursor, statement)
        except BaseException as error:
            with contextlib.suppress(Exception):
                self.cancel()  # or the driver would read every row that is left
            with contextlib.suppress(Exception):
                cursor.close()
            if statement.has_secret and error.args[:1] == (_SYNTAX_ERROR,):
                error.args = _SYNTAX_ERROR, re.sub(r"(?s) near '.*'", "", error.args[1])
            raise

    def _read_all(self, cursor: Any, script: Statement) -> None:
        """Read a result for each statement. A CALL gives its sets of rows before its own result."""
        groups = statements(self.syntax.tokens(script.sql if "RETURNING" in script.words else ""))
        words: list[str] = []
        while True:
            words = words or [token.key for token in next(groups, ())]
            self.read(cursor, words)
            if words[:1] != ["CALL"] or not cursor.description:
                words = []
            if not cursor.nextset():
                return

    def read(self, cursor: Any, words: Sequence[str]) -> None:
        super().read(cursor, words)
        if not cursor.description:
            message = (cursor._result.message or b"").decode(errors="replace")
            message = re.sub(r"^.(?=[A-Z][a-z])", "", message, flags=re.DOTALL)  # its length
            changed = re.search(r"Changed: (\d+)", message)
            self.results.values |= {
                "fieldCount": 0,
                "changedRows": int(changed[1]) if changed else 0,
                "warningCount": cursor.warning_count,
                "message": message,
            }
            self.results.messages += [message] if message else []

    def cancel(self) -> None:
        with self.engine.connect() as other:
            other.exec_driver_sql(f"KILL QUERY {self.connection.thread_id():d}")
