"""Runs SQL, with outside values as bound parameters."""

import asyncio
import logging
import re
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from runner.sdk import (
    Attempt,
    Executor,
    ParameterError,
    Parameters,
    Result,
    authored,
    encoding,
    hookimpl,
    pieces,
    require,
)
from runner_executor_sql.binding import check_places
from runner_executor_sql.databases.mysql import check_local_file
from runner_executor_sql.parameters import MYSQL, POSTGRES, SQL
from runner_executor_sql.session import Session
from runner_executor_sql.urls import URL_KEYS, check_url, database_of, database_url

if TYPE_CHECKING:
    from sqlalchemy import URL

_log = logging.getLogger("runner.sql")

_UNEVALUATED = re.compile(r"@(GV|GETVALUE)\w*\(", re.IGNORECASE)
_MAX_CONNECTIONS = 20


class SqlExecutor(Executor):
    """The `sql` executor, for any database that has a SQLAlchemy URL."""

    type = "sql"
    pool = "network"
    schema = SQL
    default_url: ClassVar[str] = ""

    def __init__(self) -> None:
        self._connections: dict[tuple[URL, int], asyncio.Semaphore] = {}

    @classmethod
    def check(cls, parameters: Parameters) -> None:
        if "command" not in parameters and "command_file" not in parameters:
            raise ValueError('"command" or "command_file" is required')
        if parameters.get("command") and "command_file" in parameters:
            raise ParameterError('"command" and "command_file" do not go together', "command_file")
        check_url(parameters, cls.default_url)
        check_local_file(parameters.get("command", ""), parameters)
        if "xlsxFileExport" in parameters:
            require("xlsxwriter", "xlsx")

    @classmethod
    def check_data(cls, parameters: Parameters) -> None:
        for key in ("url", *URL_KEYS, "command_file"):
            authored(parameters.get(key), key)
        if database := database_of(parameters.get("url", cls.default_url)):
            check_places(parameters.get("command", ""), database.syntax)

    async def run(self, attempt: Attempt) -> Result:
        parameters = attempt.parameters
        url, command = database_url(parameters, self.default_url), await _command(attempt)
        limit = parameters.get("max_connections", _MAX_CONNECTIONS)
        session = Session(url, parameters)
        async with self._connections.setdefault((url, limit), asyncio.Semaphore(limit)):
            error = await session.run(command)
        results = session.results
        attempt.output.write("stdout", encoding.utf8("\n".join(results.messages)))
        if error:
            return Result(" ".join(error.split()), command=command)
        values = {"countRows": results.values["affectedRows"]} | results.values
        return Result(
            data=results.rows,
            extras={"db": values},
            command=command,
            summary=f"rows: {values['countRows']}",
        )


class PostgresExecutor(SqlExecutor):
    """The `postgres` executor: `sql` with PostgreSQL's defaults and keys."""

    type = "postgres"
    aliases = ("postgresql",)
    schema = POSTGRES
    default_url = "postgresql://localhost"


class MySqlExecutor(SqlExecutor):
    """The `mysql` executor: `sql` with MySQL's defaults and keys."""

    type = "mysql"
    aliases = ("mariadb",)
    schema = MYSQL
    default_url = "mysql://localhost"


async def _command(attempt: Attempt) -> str:
    parameters = attempt.parameters
    if parameters.get("command") or "command_file" not in parameters:
        return parameters["command"]  # type: ignore[no-any-return]
    path = Path(authored(parameters["command_file"], "the command's file"))
    try:
        template = await asyncio.to_thread(path.read_text, "utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8: {error}") from None
    command = attempt.render(template, parameters.get("args", {}))
    if any(isinstance(part, str) and _UNEVALUATED.search(part) for part in pieces(command)):
        _log.warning("%s has a call inside single quotes, which stays as written: use @GVQ", path)
    return command


@hookimpl
def runner_executors() -> list[type[Executor]]:
    return [SqlExecutor, PostgresExecutor, MySqlExecutor]
