"""The store as the rest of runner sees it."""

import asyncio
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from sqlalchemy import URL, Connection
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from runner.sdk.plugin import MissingExtraError, require
from runner.store import schema
from runner.store.db.connect import (
    OpenFiles,
    StoreError,
    connect_sqlite,
    first_line,
    parse_store_url,
    sqlite_file,
)
from runner.store.db.transaction import AttemptKey, Transaction
from runner.store.db.writer import Write, Writer
from runner.store.queries import settings

if TYPE_CHECKING:
    from runner.store.db.postgres import Postgres

T = TypeVar("T")

MOVED_TO = "moved_to"
"""The setting that marks a store which was copied into another."""
_READERS = 6


class Store:
    """An open database. Every method raises `StoreError` while the database is out of reach."""

    def __init__(self, url: str, *, migrates: bool = False, even_if_moved: bool = False) -> None:
        """A SQLite store is made or upgraded as needed; PostgreSQL only if it `migrates`.

        A store that was copied into another opens only with `even_if_moved`.
        """
        self.url = parse_store_url(url)
        self.file = sqlite_file(self.url)
        if self.file:
            self.postgres, self.engine = None, connect_sqlite(self.file)
        else:
            self.postgres = _connect_postgres(self.url)
            self.engine = self.postgres.engine
        self.now: Callable[[], float] = self.postgres.now if self.postgres else time.time
        """The clock that all nodes share. Reading it takes no I/O."""
        self.on_doubt: Callable[[], None] = lambda: None
        """Called after a commit that got no reply: it may have happened, without its effects."""
        self._writer: Writer | None = None
        self._anchor: Connection | None = None
        self._readers = ThreadPoolExecutor(_READERS, "store-reader")
        self._check_files: Callable[[], None] = lambda: None
        try:
            with self.translating("opened"):
                self.revision_found = schema.current_revision(self.engine)
                if self.revision_found != schema.REVISIONS[-1]:
                    if not (self.file or migrates):
                        raise StoreError(
                            "the store's schema is missing or old: run `runner migrate`"
                        )
                    schema.migrate(self.engine)
            if self.file:
                self._take_up_file(self.file, even_if_moved=even_if_moved)
        except BaseException:
            self.close()
            raise

    def _take_up_file(self, file: Path, *, even_if_moved: bool) -> None:
        with self.translating("opened"):
            # Kept open, so that the journal stays the same file for as long as the store is in use.
            self._anchor = self.engine.connect()
            moved_to = settings.read(self._anchor, MOVED_TO)
        if moved_to and not even_if_moved:
            raise StoreError(
                f"the store {file} was moved to {moved_to}, which now has its queue:"
                " set general.store or RUNNER_STORE to that URL"
            )
        self._check_files = OpenFiles(file).check

    @property
    def name(self) -> str:
        """Its path or URL, without credentials."""
        if self.file:
            return str(self.file)
        return self.url.set(drivername="postgresql", query={}).render_as_string()

    @property
    def is_failing(self) -> bool:
        """Whether the latest write ended in a `StoreError`."""
        return self._writer is not None and self._writer.is_failing

    def write(
        self,
        work: Callable[[Transaction], T],
        *locks: str,
        attempt: AttemptKey | None = None,
        is_brief: bool = False,
    ) -> "asyncio.Future[T]":
        """Do `work` in a transaction. The future is done once it is committed.

        `locks` are the chains to lock first, and `attempt` is one of theirs that it will ask for.
        Work that `is_brief` may be done on the event loop. Cancelling the future does not stop it.
        """
        loop = asyncio.get_running_loop()
        if self._writer is None:
            self._writer = Writer(
                self.engine, self.postgres, loop, lambda: self.on_doubt(), self._check_files
            )
        future: asyncio.Future[T] = loop.create_future()
        self._writer.submit(Write(work, future, locks, attempt, is_brief))
        return future

    async def read(self, query: Callable[[Connection], T]) -> T:
        """Run queries off the event loop, beside the writer."""
        return await asyncio.get_running_loop().run_in_executor(self._readers, self.read_now, query)

    def read_now(self, query: Callable[[Connection], T]) -> T:
        self._check_files()
        with self.translating("read"), self.engine.connect() as connection:
            return query(connection)

    def close(self) -> None:
        if self._writer:
            self._writer.stop()
            self._writer = None
        self._readers.shutdown(wait=False)
        if self._anchor:
            self._anchor.close()
        self.engine.dispose()

    @contextmanager
    def translating(self, action: str) -> Iterator[None]:
        """Turn the database's errors into `StoreError`."""
        try:
            yield
        except (DBAPIError, PoolTimeoutError, self.engine.dialect.loaded_dbapi.Error) as error:
            cause = first_line(getattr(error, "orig", error))
            raise StoreError(f"the store {self.name} cannot be {action}: {cause}") from error


def _connect_postgres(url: URL) -> "Postgres":
    try:
        require("psycopg", "postgres")
    except MissingExtraError as error:
        raise StoreError(str(error)) from None
    from runner.store.db.postgres import Postgres

    return Postgres(url)
