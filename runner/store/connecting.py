"""Connections to SQLite and PostgreSQL."""

import os
import sqlite3
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from runner.sdk.plugin import MissingExtraError, require

_BUSY_TIMEOUT = 30


class StoreError(OSError):
    """The store cannot be opened, read or written. It may be again later."""


def parse_store_url(written: str) -> URL:
    if written.startswith("sqlite:"):
        # By hand, as a URL parser would take a `?` or `%` in a folder's name for syntax.
        path = written.removeprefix("sqlite:").removeprefix("///")
        return URL.create("sqlite", database=os.path.abspath(path))
    try:
        return make_url(written).set(drivername="postgresql+psycopg")
    except (ArgumentError, ValueError):
        raise StoreError("the store's URL is malformed") from None


def sqlite_file(url: URL) -> Path | None:
    return Path(url.database) if url.drivername == "sqlite" and url.database else None


def connect(url: URL) -> Engine:
    """Connections are in autocommit: the writer begins and commits by itself."""
    file = sqlite_file(url)
    if file is None:
        try:
            require("psycopg", "postgres")
        except MissingExtraError as error:
            raise StoreError(str(error)) from None
        return create_engine(url, isolation_level="AUTOCOMMIT", pool_pre_ping=True)
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not file.exists():  # closing any handle of an open database would drop SQLite's locks
            file.touch(mode=0o600)
    except OSError as error:
        raise StoreError(f"cannot create the store at {file}: {error.strerror}") from None
    engine = create_engine(
        url,
        isolation_level="AUTOCOMMIT",
        paramstyle="named",
        connect_args={"timeout": _BUSY_TIMEOUT},
    )
    event.listen(engine, "connect", _configure_sqlite)
    return engine


def _configure_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA journal_size_limit = 16777216")
