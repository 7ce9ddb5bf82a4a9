"""A SQLite store that lasts for one test of a plan."""

import asyncio
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import event

from runner.store.store import Store


@contextmanager
def temporary_store(
    on_write: Callable[["asyncio.Future[Any]"], object],
) -> Iterator[tuple[Store, Path]]:
    """Yield a new store that waits for no disk, and its folder. `on_write` gets each write."""

    class WatchedStore(Store):
        def write(self, *arguments: Any, **keywords: Any) -> "asyncio.Future[Any]":
            on_write(written := super().write(*arguments, **keywords))
            return written

    with (
        tempfile.TemporaryDirectory(prefix="runner-test-") as folder,
        closing(WatchedStore(f"sqlite:///{folder}/runner.db")) as store,
    ):
        event.listen(store.engine, "checkout", _skip_the_disk)
        yield store, Path(folder)


def _skip_the_disk(connection: sqlite3.Connection, *_: object) -> None:
    connection.execute("PRAGMA synchronous = OFF")
