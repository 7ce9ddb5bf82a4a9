"""MySQL and MariaDB, through PyMySQL."""

import contextlib
import re
from typing import Any

from runner.sdk import Json, Parameters, authored, confined_path, show
from runner.sdk.helpers.tls import client_context
from runner_executor_sql.databases.base import Database, Place, Statement
from runner_executor_sql.lexing import Syntax

_FILE_MARK = re.compile(r"""(?i)(?<=\bINFILE)\s+(['"])mystream\1""")


class MySql(Database):
    """A connection to MySQL or MariaDB."""

    driver = "mysql+pymysql"
    needs = "pymysql", "mysql"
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
            arguments["unix_socket"] = authored(parameters["socketPath"], "the database")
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
        if "localInFile" in self.parameters:
            path = cursor.mogrify(" %s", [str(confined_path(self.parameters["localInFile"]))])
            path = self.beside_parameters(path) if statement.values else path
            sql = _FILE_MARK.sub(lambda _: path, sql)
        try:
            cursor.execute(sql, statement.values or None)
            self.read(cursor)
            while cursor.nextset():
                self.read(cursor)
        except BaseException:
            with contextlib.suppress(Exception):
                self.cancel()  # or the driver would read every row that is left
            with contextlib.suppress(Exception):
                cursor.close()
            raise

    def read(self, cursor: Any) -> None:
        super().read(cursor)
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
