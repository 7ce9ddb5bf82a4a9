"""Running an operation from a command, which writes to the store itself and wakes any daemon."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import click

from runner.admin.context import Context, context_of
from runner.app.collector import without_collection
from runner.app.project import load_with_store, open_store, store_exists
from runner.app.terminal import coloured, printable
from runner.cli.about import About
from runner.cli.output import print_json
from runner.cli.project import loader_for_command
from runner.node.node import Node
from runner.plan.load import NOT_LOADED, LoadOptions
from runner.plan.model import Project
from runner.plan.problems import PlanError
from runner.sdk.errors import AdminError
from runner.store.store import Store

if TYPE_CHECKING:
    from runner.sdk.api import RunInfo

T = TypeVar("T")


def operate(
    options: LoadOptions,
    operation: Callable[[Context], Awaitable[T]],
    *,
    needs_plan: bool = True,
    creates_store: bool = False,
    about: About | None = None,
) -> T:
    """Run an operation as a `command` node.

    Unless it `needs_plan`, a broken plan does not stop it: that is when history is wanted most.
    Unless it `creates_store`, a folder with neither files nor store is taken for a wrong folder.
    """
    with without_collection():
        loader = loader_for_command(options)
        project = loader.settings()
        url = project.config.store_url
        if not (
            creates_store
            or store_exists(url)
            or options.plan
            or any(f.exists() for f in loader.files)
        ):
            raise click.UsageError("there is no config.json and no store here: pass --config")
        store = open_store(url)
        ask = partial(_chains_of, about, project, store) if about else None
        try:
            project = load_with_store(loader, store, about=ask).project
        except PlanError as error:
            if needs_plan:
                store.close()
                raise
            click.echo(f"warning: the plan has mistakes: {error.problems[-1]}", err=True)
        for warning in project.warnings:
            if warning.message.endswith(NOT_LOADED):
                click.echo(project.secrets.mask(str(warning)), err=True)

    async def main() -> T:
        with closing(store):
            node = Node(project, store, "command")
            async with node.observed():
                return await operation(context_of(node))

    return asyncio.run(main())


def _chains_of(about: About, settings: Project, store: Store) -> Collection[str]:
    async def ask() -> Collection[str]:
        return await about(context_of(Node(settings, store, "command")))

    try:
        return asyncio.run(ask())
    except AdminError:  # which the operation itself will meet
        return ()


def operate_on_run(
    options: LoadOptions,
    action: Callable[[Context], Awaitable["RunInfo"]],
    *,
    about: About,
    wait: bool,
    as_json: bool,
    needs_plan: bool = False,
) -> "RunInfo":
    """Run an operation that returns a run, and print its id. Its status goes to standard error."""
    from runner.admin import control, instance

    async def operation(context: Context) -> "RunInfo":
        run = await action(context)
        if not as_json:
            click.echo(run.id)
        if run.ended_at is None and not await instance.has_daemon(context):
            click.echo("no daemon is running: this takes effect when one starts", err=True)
        return await control.wait_for_end(context, run) if wait else run

    run = operate(options, operation, needs_plan=needs_plan, about=about)
    if as_json:
        print_json(run)
    else:
        reason = f": {printable(run.reason)}" if run.reason else ""
        click.echo(f"{run.chain} {coloured(run.status)}{reason}", err=True)
    return run
