"""What the commands share that edit the chains and monitors in the store."""

import copy
import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import click

from runner.admin.context import Context
from runner.admin.editing import Editor
from runner.app.project import load_with_edit
from runner.cli.operate import operate
from runner.cli.options import Duration
from runner.cli.project import loader_for_command
from runner.expressions.values import Json
from runner.plan.load import LoadOptions, StoredChain
from runner.plan.model import Project
from runner.plan.problems import Problem, Problems
from runner.plan.source.reading import parse_source, read_source
from runner.sdk.errors import InvalidError
from runner.sdk.shorthand import Shorthand

T = TypeVar("T")

_FIELDS = (
    click.option("-s", "--schedule", help="A cron expression. An empty one removes the schedule."),
    click.option("--command", help="A shell command."),
    click.option("--url", help="Monitor this URL, instead of running a command."),
    click.option("--name", help="A name to show beside the id."),
    click.option("--description", help="Free text for readers."),
    click.option(
        "--timeout", type=Duration(), help="The time limit of each attempt, such as 90s or 2h."
    ),
    click.option("--retries", type=click.IntRange(0), help="Extra attempts after a failure."),
    click.option("--group", help="In a cluster, the group of workers that runs it."),
    click.option("--timezone", help="The schedule's time zone, such as Europe/Madrid."),
    click.option(
        "--overlap",
        type=click.Choice(["queue", "skip", "replace"]),
        help="What happens to a firing while the chain is busy.",
    ),
    click.option(
        "--alert",
        metavar="NOTIFIER|URL",
        help="The notifier that reports failures and the recovery.",
    ),
    click.option(
        "--alert-after", type=click.IntRange(1), help="Failures in a row before an alert."
    ),
    click.option(
        "--disable/--enable", default=None, help="A disabled chain is kept but not loaded."
    ),
    click.option(
        "--file",
        metavar="FILE",
        help="Read JSON or YAML from this file instead of the options; - is standard input.",
    ),
)


def field_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_FIELDS):
        command = option(command)
    return command


def edit(
    options: LoadOptions, change: Callable[[Editor], Awaitable[T]], *, creates_store: bool = False
) -> T:
    """Open the project, and call `change` with an editor for its stored chains."""

    async def operation(context: Context) -> T:
        project = context.project

        def load(stored: Sequence[StoredChain]) -> Project:
            loader = loader_for_command(options, project.registry)
            return load_with_edit(loader, context.store, stored, project)

        return await change(Editor(context, load))

    return operate(options, operation, needs_plan=False, creates_store=creates_store)


def warn(warnings: list[Problem]) -> None:
    for warning in warnings:
        click.echo(warning, err=True)


def _read(file: str) -> Json:
    problems = Problems()
    if file == "-":
        text = sys.stdin.read().removeprefix("\ufeff")
        is_json = text.lstrip().startswith(("{", "[", "/"))
        source = parse_source("standard input", text, problems, as_yaml=not is_json)
    else:
        source = read_source(file, problems)
    problems.raise_errors()
    return source and source.data


def read_documents(file: str) -> list[StoredChain]:
    """Read a chain, a monitor, a list of them, or a plan. `-` is standard input."""
    data = _read(file)
    if isinstance(data, dict) and "id" not in data and ("chains" in data or "monitors" in data):
        lists = [data.get(key, []) for key in ("chains", "monitors")]
        data = [
            one for listed in lists for one in (listed if isinstance(listed, list) else [listed])
        ]
    documents = data if isinstance(data, list) else [data]
    if not all(isinstance(one, dict) for one in documents):
        raise InvalidError("expected a chain, a monitor, a list of them, or a plan")
    return [StoredChain("monitor" if "endpoint" in one else "chain", one) for one in documents]


def with_fields(shorthand: type[Shorthand], document: Json, fields: dict[str, Json]) -> Json:
    document = copy.deepcopy(document)
    for name, value in fields.items():
        shorthand.set_option(document, name, value)
    return document
