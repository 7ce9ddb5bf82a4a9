"""Connections to SQLite and PostgreSQL."""

import os
import sqlite3
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy import Connection as Connection  # for annotations outside the store
from sqlalchemy.exc import ArgumentError

BUSY_TIMEOUT = 30


class StoreError(OSError):
    """The store cannot be opened, read or written. It may be again later."""


def parse_store_url(written: str) -> URL:
    if written.startswith("sqlite:"):
        # By hand, as a URL parser would take a `?` or `%` in a folder's name for syntax.
        path = written.removeprefix("sqlite:").removeprefix("///")
        return URL.create("sqlite", database=os.path.abspath(path))
    try:
        url = make_url(written).set(drivername="postgresql+psycopg")
    except (ArgumentError, ValueError):
        raise StoreError("the store's URL is malformed") from None
    # The rest of such a password would be taken for the host, and shown in errors.
    if "@" in f"{url.host}{url.database}":
        raise StoreError("the store's URL is malformed: write an @ in a password as %40")
    return url


def first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]


def sqlite_file(url: URL) -> Path | None:
    return Path(url.database) if url.drivername == "sqlite" and url.database else None


class OpenFiles:
    """The files of an open SQLite store. SQLite goes on writing to one that has been deleted."""

    def __init__(self, file: Path) -> None:
        """Make it while a connection is open, since the last to close removes the journal."""
        self._file = file
        paths = str(file), f"{file}-wal"
        self._opened = {path: found for path in paths if (found := _identity(path))}

    def check(self) -> None:
        """Raise `StoreError` if the next start would not find what is written now."""
        if any(_identity(path) != opened for path, opened in self._opened.items()):
            raise StoreError(
                f"the store {self._file} was deleted, moved or replaced while in use:"
                " put it back, or restart runner"
            )


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def connect_sqlite(file: Path) -> Engine:
    """Connections are in autocommit: the writer begins and commits by itself."""
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not file.exists():  # closing any handle of an open database would drop SQLite's locks
            file.touch(mode=0o600)
    except OSError as error:
        raise StoreError(f"cannot create the store at {file}: {error.strerror}") from None
    engine = create_engine(
        URL.create("sqlite", database=str(file)),
        isolation_level="AUTOCOMMIT",
        connect_args={"timeout": BUSY_TIMEOUT},
    )
    event.listen(engine, "connect", _configure_sqlite)
    return engine


def _configure_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA fullfsync = ON")  # on macOS, fsync stops at the drive's cache
    connection.execute("PRAGMA journal_size_limit = 16777216")
