"""The store as the rest of runner sees it."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from runner.store import schema
from runner.store.connecting import StoreError, connect, parse_store_url, sqlite_file
from runner.store.transaction import Transaction
from runner.store.writer import Job, Writer

T = TypeVar("T")


class Store:
    """Every method raises `StoreError` while the database is out of reach."""

    def __init__(self, url: str) -> None:
        """A SQLite store is made or upgraded as needed; PostgreSQL needs `runner migrate`."""
        self.url = parse_store_url(url)
        self.file = sqlite_file(self.url)
        self.engine = connect(self.url)
        self._writer: Writer | None = None
        try:
            with self._translating("opened"):
                if not schema.is_current(self.engine):
                    if self.file is None:
                        raise StoreError(
                            "the store's schema is missing or old: run `runner migrate`"
                        )
                    schema.migrate(self.engine)
        except BaseException:
            self.engine.dispose()
            raise

    @property
    def name(self) -> str:
        """Its path or URL, without credentials."""
        if self.file:
            return str(self.file)
        return self.url.set(drivername="postgresql", query={}).render_as_string()

    def write(self, work: Callable[[Transaction], T], lock: str = "") -> "asyncio.Future[T]":
        """Do `work` on the store's thread. The future is done once it is committed.

        `lock` names the row that it locks first. Cancelling the future does not stop the work.
        """
        loop = asyncio.get_running_loop()
        if self._writer is None:
            self._writer = Writer(self.engine, loop)
        future: asyncio.Future[T] = loop.create_future()
        self._writer.submit(Job(work, future, lock))
        return future

    async def read(self, query: Callable[[Connection], T]) -> T:
        """Run queries off the event loop, beside the writer."""
        return await asyncio.to_thread(self.read_now, query)

    def read_now(self, query: Callable[[Connection], T]) -> T:
        with self._translating("read"), self.engine.connect() as connection:
            return query(connection)

    def close(self) -> None:
        if self._writer:
            self._writer.stop()
            self._writer = None
        self.engine.dispose()

    @contextmanager
    def _translating(self, action: str) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            cause = str(error.orig).partition("\n")[0]
            raise StoreError(f"the store {self.name} cannot be {action}: {cause}") from error
