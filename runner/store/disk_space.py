"""Giving the disk back the room that a SQLite store no longer needs.

Deleting is writing, so on a full disk it needs room first. A reserve file holds some for that.
"""

import contextlib
import os
import shutil
from pathlib import Path

from sqlalchemy import Connection

from runner.store.db.transaction import Transaction
from runner.store.store import Store

_PAGES_AT_A_TIME = 256
_MIN_RESERVE, _MAX_RESERVE = 2**23, 2**25
_WAIT_FOR_READERS_MS = 100


def size_of(store: Store) -> int:
    files = (store.file, _beside(store.file, "wal")) if store.file else ()
    return sum(file.stat().st_size for file in files if file.exists())


def free_pages(connection: Connection) -> int:
    return int(connection.exec_driver_sql("PRAGMA freelist_count").scalar_one())


def release_pages(tx: Transaction) -> bool:
    """Cut some free pages off the end of the file. True if there are more to cut."""
    before = free_pages(tx.connection)
    with contextlib.closing(tx.connection.connection.cursor()) as cursor:
        for _ in range(min(before, _PAGES_AT_A_TIME)):
            cursor.execute("PRAGMA incremental_vacuum(1)")  # the driver takes only one step of it
    return 0 < free_pages(tx.connection) < before


def empty_journal(connection: Connection) -> None:
    """Only now do the files shrink. Writers wait meanwhile, so it hardly waits for readers."""
    execute = connection.exec_driver_sql
    timeout = execute("PRAGMA busy_timeout").scalar_one()
    execute(f"PRAGMA busy_timeout = {_WAIT_FOR_READERS_MS}")
    try:
        execute("PRAGMA wal_checkpoint(PASSIVE)").all()
        execute("PRAGMA wal_checkpoint(TRUNCATE)").all()
    finally:
        execute(f"PRAGMA busy_timeout = {timeout}")


def keep_reserve(store: Store) -> None:
    """It is not taken from a disk that is nearly full."""
    if store.file is None:
        return
    reserve = _beside(store.file, "reserve")
    wanted = _MIN_RESERVE if size_of(store) < _MAX_RESERVE else _MAX_RESERVE
    missing = wanted - (reserve.stat().st_size if reserve.exists() else 0)
    if 0 < 2 * missing < shutil.disk_usage(reserve.parent).free:
        with contextlib.suppress(OSError), reserve.open("ab") as file:
            noise = os.urandom(2**20)  # zeros would take no room on a compressing disk
            file.writelines([noise] * (missing // len(noise)))


def release_reserve(store_file: Path) -> bool:
    """False, and the reserve stays, unless the disk is full."""
    if shutil.disk_usage(store_file.parent).free > _MIN_RESERVE:
        return False
    _beside(store_file, "reserve").unlink(missing_ok=True)
    return True


def make_room(store: Store) -> bool:
    """After a write has failed: whether it is worth trying again."""
    if store.file is None or not release_reserve(store.file):
        return False
    store.read_now(empty_journal)
    return True


def _beside(store_file: Path, suffix: str) -> Path:
    return store_file.with_name(f"{store_file.name}-{suffix}")
