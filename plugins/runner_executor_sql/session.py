"""Running one command on a connection and a thread of its own, and stopping it."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from runner.sdk import Parameters, require
from runner_executor_sql.binding import bind
from runner_executor_sql.databases import database_for
from runner_executor_sql.databases.base import Database
from runner_executor_sql.exports import TakeRows
from runner_executor_sql.results import Results

if TYPE_CHECKING:
    from sqlalchemy import URL, Engine

_CANCEL_TIMEOUT = 5.0
_CANCEL_EVERY = 0.25


class Session:
    """One attempt's connection to a database, and the thread that uses it."""

    def __init__(self, url: "URL", parameters: Parameters) -> None:
        self._url, self._parameters = url, parameters
        self._kind = database_for(url.get_backend_name())
        self._stopped = threading.Event()
        self._database: Database | None = None
        self._closing = threading.Lock()
        self.results = Results(parameters, self._stopped)

    async def run(self, command: str) -> str | None:
        """Run a command. Returns why it failed, or None."""
        work = _in_thread(lambda: self._work(command))
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            self._stopped.set()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CANCEL_TIMEOUT):
                    # More than once: a request that overtakes its statement cancels nothing.
                    while not work.done():
                        await _in_thread(self._cancel)
                        await asyncio.wait([work], timeout=_CANCEL_EVERY)
            raise

    async def read(self, command: str, on_rows: TakeRows) -> str | None:
        """Run a query and roll it back. Its rows go to `on_rows`, on the session's thread."""
        self.results.on_rows = on_rows
        error = await self.run(command)
        return error or (
            None if "countRows" in self.results.values else "the command is not a query"
        )

    def _work(self, command: str) -> str | None:
        try:
            with self.results.exporting():
                self._execute(command)
        except Exception as error:
            return self._kind.describe(getattr(error, "orig", error)) or type(error).__name__
        return None

    def _execute(self, command: str) -> None:
        if self._kind.needs:
            require(*self._kind.needs)
        url = self._url.set(drivername=self._kind.driver)
        arguments = self._kind.connect_arguments(self._parameters)
        if self._kind.password_encoding and url.password:
            arguments["password"] = url.password.encode(self._kind.password_encoding)
        engine = _engine(url, **{k: v for k, v in arguments.items() if k not in url.query})
        database = self._database = self._kind(engine, self._parameters, self.results)
        try:
            database.prepare()
            if not (statements := bind(command, database)):
                raise ValueError("the command is empty")
            commits = self.results.on_rows is None
            for statement in database.in_transaction(statements, commits=commits):
                self._check_not_stopped()
                database.execute(statement)
            self._check_not_stopped()
            if commits:
                database.connection.commit()
            else:
                database.connection.rollback()
        finally:
            with self._closing:
                self._database = None
                database.close()

    def _check_not_stopped(self) -> None:
        if self._stopped.is_set():
            raise InterruptedError

    def _cancel(self) -> None:
        with self._closing, contextlib.suppress(Exception):
            if self._database:
                self._database.cancel()


@lru_cache(maxsize=64)
def _engine(url: "URL", /, **arguments: Any) -> "Engine":
    """Return an engine that opens a new connection each time.

    No pool: no attempt sees another's session, or a connection that has died meanwhile.
    """
    from sqlalchemy import NullPool, create_engine

    return create_engine(url, poolclass=NullPool, pool_reset_on_return=None, connect_args=arguments)


def _in_thread(work: Callable[[], str | None]) -> "asyncio.Future[str | None]":
    """Run work on a thread of its own.

    Not asyncio's threads: long statements would use them up, and a hung one block the exit.
    """
    result: Future[str | None] = Future()
    result.set_running_or_notify_cancel()
    threading.Thread(target=lambda: result.set_result(work()), name="sql", daemon=True).start()
    return asyncio.wrap_future(result)
