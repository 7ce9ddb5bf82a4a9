"""Reading a project for a command."""

from dataclasses import replace

import click

from runner.app.collector import without_collection
from runner.app.discovery import discover
from runner.app.project import load_with_store, store_exists
from runner.expressions.secrets import Secrets
from runner.plan.absent_secrets import AbsentSecrets
from runner.plan.load import Loader, LoadOptions
from runner.plan.model import Project
from runner.plan.registry import Registry
from runner.store.store import Store


def loader_for_command(options: LoadOptions, registry: Registry | None = None) -> Loader:
    """Return a loader that does without the daemon's secrets, which a shell seldom has."""
    options = replace(options, listens=False, runs_processes=False)
    return Loader(options, registry or discover(), AbsentSecrets())


def read_project(
    options: LoadOptions, *, strictly: bool = False, about: str | None = None
) -> Project:
    """Load the files, with the stored chains if there is a store. It creates nothing.

    Of a large plan, it loads only what concerns the chain that it is `about`.
    """
    ask = None if about is None else lambda: [about]
    with without_collection():
        if strictly:
            loader = Loader(options, discover().load_all(), Secrets())
        else:
            loader = loader_for_command(options)
        url = loader.settings().config.store_url
        if not store_exists(url):
            return loader.project(about=ask)
        store = Store(url)
        try:
            return load_with_store(loader, store, must_load=lambda _: strictly, about=ask).project
        finally:
            store.close()


def read_files(
    options: LoadOptions, registry: Registry | None = None, *, shown_as: str = "this folder"
) -> Project:
    """Load only the files, with a stand-in for each secret that is not set."""
    with without_collection():
        options, secrets = replace(options, runs_processes=False), AbsentSecrets(only_checks=True)
        project = Loader(options, registry or discover(), secrets).project()
    require_files(project, shown_as)
    return project


def require_files(project: Project, folder: str = "this folder") -> None:
    """Refuse an empty project, which means that the command was given the wrong folder."""
    if not project.chains and not any(file.exists() for file in project.files):
        raise click.UsageError(f"there is no config or plan in {folder}: pass --config")
