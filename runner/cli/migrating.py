"""Preparing a store, and moving up from SQLite to PostgreSQL."""

import asyncio
from contextlib import closing
from pathlib import Path

import click

from runner.app.project import NEEDS_POSTGRES
from runner.cli.operator import loader_for_command
from runner.node.backends.local import LocalPeers
from runner.plan.load import LoadOptions
from runner.store.copying import copy_store
from runner.store.db.connect import StoreError, parse_store_url, sqlite_file
from runner.store.queries import nodes, settings
from runner.store.schema import REVISIONS
from runner.store.store import Store
from runner.timing.instants import parse_zone

_SQLITE_HEADER = b"SQLite format 3\0"


def migrate(options: LoadOptions, source: str | None) -> None:
    project = loader_for_command(options).settings()
    url = project.config.store_url
    if source is not None and url.startswith("sqlite:"):
        raise click.UsageError(f"--from {NEEDS_POSTGRES}")
    source_file = None if source is None else _find_sqlite_file(source)
    with closing(Store(url, migrates=True)) as store:
        zone = _prepare_cluster(store, str(project.zone)) if store.postgres else None
        found, latest = store.revision_found, REVISIONS[-1]
        done = {None: "is prepared", latest: "is up to date"}.get(
            found, f"is upgraded from {found}"
        )
        click.echo(f"the store {store.name} {done}: format {latest}")
        if zone:
            click.echo(f"its time zone is {project.config.zone or zone}")
        if source_file:
            _copy(source_file, store)


def _prepare_cluster(store: Store, own_zone: str) -> str:
    """Returns the cluster's time zone: that of the machine that first prepared it."""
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
        raise click.UsageError(
            "this machine's time zone has no name: set general.timezone"
        ) from None


def _find_sqlite_file(source: str) -> Path:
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
    raise click.UsageError("--from names no readable SQLite store, such as .runner/runner.db")


def _copy(file: Path, target: Store) -> None:
    from runner.node.backends.postgres.install import enqueue_waiting

    with closing(Store(f"sqlite:///{file}")) as source:
        if working := asyncio.run(
            LocalPeers(file, nodes.NodeRow("command")).living(source.read_now(nodes.read_all))
        ):
            raise StoreError(
                f"a runner still works on {file}: stop it first (pid {working[0].pid})"
            )
        counts = copy_store(source, target, enqueue_waiting)
    click.echo(
        f"copied {counts['runs']} run(s), {counts['stored_chains']} stored chain(s) "
        f"and the triggers' state from {file}, which can now be removed"
    )
