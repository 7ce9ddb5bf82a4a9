"""Preparing a store for a cluster, and moving up from SQLite to PostgreSQL."""

import asyncio
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from runner.node.backends.local import LocalPeers
from runner.sdk.errors import InvalidError
from runner.store.copying import copy_store
from runner.store.db.connect import StoreError, parse_store_url, sqlite_file
from runner.store.queries import nodes, settings
from runner.store.store import Store
from runner.timing.instants import parse_zone

_SQLITE_HEADER = b"SQLite format 3\0"


def prepare_cluster(store: Store, own_zone: str) -> str:
    """Install the job queue, and return the time zone of the machine that first did so."""
    from runner.node.backends.postgres.install import install_queue

    async def keep_zone() -> str:
        return await store.write(
            lambda tx: str(parse_zone(settings.load(tx, "timezone", own_zone)))
        )

    assert store.postgres
    with store.translating("prepared"):
        install_queue(store.postgres)
    try:
        return asyncio.run(keep_zone())
    except ValueError:
        raise InvalidError("this machine's time zone has no name: set general.timezone") from None


def find_sqlite_file(source: str) -> Path:
    """Return the SQLite store that a file, a folder or a URL names, or raise `InvalidError`."""
    file = sqlite_file(parse_store_url(source)) if source.startswith("sqlite:") else Path(source)
    assert file
    file = file / "runner.db" if file.is_dir() else file
    try:
        with file.open("rb") as opened:
            if opened.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER:
                return file.absolute()
    except OSError:
        pass
    # It is not shown: it may be a PostgreSQL URL, with a password, given here by mistake.
    raise InvalidError("--from names no readable SQLite store, such as .runner/runner.db")


def copy_from_sqlite(file: Path, target: Store) -> Mapping[str, int]:
    """Copy a SQLite store that no runner works on. Returns the number of rows of each table."""
    from runner.node.backends.postgres.install import enqueue_waiting

    with closing(Store(f"sqlite:///{file}", even_if_moved=True)) as source:
        peers = LocalPeers(file, nodes.NodeRow("command"))
        if working := asyncio.run(peers.living(source.read_now(nodes.read_all))):
            raise StoreError(
                f"a runner still works on {file}: stop it first (pid {working[0].pid})"
            )
        return copy_store(source, target, enqueue_waiting)
