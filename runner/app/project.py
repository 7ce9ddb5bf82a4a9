"""Opening a project: its files, then its store, then the chains that the store holds."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from runner.app.discovery import discover
from runner.app.remembered import matched_with_store
from runner.expressions.secrets import Secrets
from runner.plan.load import Loader, LoadOptions, StoredChain
from runner.plan.model import Project
from runner.plan.registry import Registry
from runner.store.db.connect import parse_store_url, sqlite_file
from runner.store.disk_space import release_reserve
from runner.store.queries import (
    settings,
    stored_chains,
)
from runner.store.store import Store
from runner.timing.instants import parse_zone

NEEDS_POSTGRES = "needs a PostgreSQL store: set general.store or RUNNER_STORE to its URL"


@dataclass
class Opened:
    """A loaded project with its open store."""

    project: Project
    store: Store
    stored_version: int

    def __post_init__(self) -> None:
        self.existing_files = {file for file in self.project.files if file.exists()}


def open_project(
    options: LoadOptions, secrets: Secrets | None = None, registry: Registry | None = None
) -> Opened:
    """Load the files and open the store. No store is created for files that are bad."""
    loader = Loader(options, registry or discover(), secrets or Secrets())
    url = loader.settings().config.store_url
    if not store_exists(url):
        project = loader.project()
        return Opened(project, Store(url), 0)
    store = open_store(url)
    try:
        return load_with_store(loader, store)
    except BaseException:
        store.close()
        raise


def open_store(url: str) -> Store:
    if (file := sqlite_file(parse_store_url(url))) and file.exists():
        release_reserve(file)  # on a full disk, SQLite cannot so much as open
    return Store(url)


def store_exists(url: str) -> bool:
    file = sqlite_file(parse_store_url(url))
    return file is None or os.path.exists(file)


def load_with_store(
    loader: Loader,
    store: Store,
    earlier: Project | None = None,
    *,
    must_load: Callable[[str], bool] = lambda _: False,
    about: Callable[[], Collection[str]] | None = None,
) -> Opened:
    """Load the files and the stored chains. A broken one is left out, unless it `must_load`."""
    version = store.read_now(stored_chains.version)
    stored = [
        StoredChain(row.kind, row.document, is_accepted=True, may_be_left_out=not must_load(row.id))
        for row in store.read_now(stored_chains.read_all)
    ]
    zone = store.read_now(lambda connection: settings.read(connection, "timezone"))
    project = loader.project(stored, parse_zone(zone) if zone else None, earlier, about)
    return Opened(matched_with_store(project, store), store, version)


def load_with_edit(
    loader: Loader, store: Store, edited: Sequence[StoredChain], current: Project
) -> Project:
    """Load with the stored chains as an edit would leave them. It may break none that is sound."""
    before = {row.id: row.document for row in store.read_now(stored_chains.read_all)}

    def judged(one: StoredChain) -> StoredChain:
        is_unchanged = before.get(one.document["id"]) == one.document
        was_left_out = is_unchanged and one.document["id"] not in current.stored_ids
        return one._replace(is_accepted=is_unchanged, may_be_left_out=was_left_out)

    return matched_with_store(loader.project(map(judged, edited), current.zone, current), store)
