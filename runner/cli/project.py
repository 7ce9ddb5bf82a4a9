"""Reading a project for a command."""

from dataclasses import replace

from runner.app.collector import without_collection
from runner.app.discovery import discover
from runner.app.project import load_with_store, store_exists
from runner.expressions.secrets import MASK, Secrets
from runner.expressions.values import ExpressionError
from runner.plan.load import Loader, LoadOptions
from runner.plan.model import Project
from runner.plan.registry import Registry
from runner.store.store import Store


class _UnneededSecrets(Secrets):
    def read(self, name: str) -> str:
        try:
            return super().read(name)
        except ExpressionError:
            return MASK


def loader_for_command(options: LoadOptions, registry: Registry | None = None) -> Loader:
    """Return a loader that does without the daemon's secrets, which a shell seldom has."""
    options = replace(options, listens=False, runs_processes=False)
    return Loader(options, registry or discover(), _UnneededSecrets())


def read_project(options: LoadOptions, *, strictly: bool = False) -> Project:
    """Load the files, with the stored chains if there is a store. It creates nothing."""
    with without_collection():
        if strictly:
            loader = Loader(options, discover().load_all(), Secrets())
        else:
            loader = loader_for_command(options)
        url = loader.settings().config.store_url
        if not store_exists(url):
            return loader.project()
        store = Store(url)
        try:
            return load_with_store(loader, store).project
        finally:
            store.close()
