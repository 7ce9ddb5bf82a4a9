"""Commands for the chains and monitors that are kept in the store."""

import copy
import json
import re
import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import click

from runner.admin.context import Context
from runner.admin.editing import Editor
from runner.cli.options import Duration, chain_argument, project_options
from runner.cli.project import loader_for_command, operate
from runner.expressions.values import Json
from runner.plan.load import LoadOptions, StoredChain
from runner.plan.model import Project
from runner.plan.problems import Problem, Problems
from runner.plan.source.reading import parse_source, read_source
from runner.sdk.errors import InvalidError
from runner.sdk.shorthand import Shorthand
from runner.store.queries.stored_chains import StoredRow

T = TypeVar("T")

_FIELDS = (
    click.option("-s", "--schedule", help="A cron expression. Empty for none."),
    click.option("--command", help="A shell command."),
    click.option("--url", help="In place of a command: monitor this endpoint."),
    click.option("--name"),
    click.option("--description"),
    click.option("--timeout", type=Duration(), help="Such as 90s or 2h."),
    click.option("--retries", type=click.IntRange(0)),
    click.option("--group", help="In a cluster, the group of workers that runs it."),
    click.option("--timezone", help="Such as Europe/Madrid."),
    click.option("--overlap", type=click.Choice(["queue", "skip", "replace"])),
    click.option(
        "--alert", metavar="NOTIFIER|URL", help="Who hears of failures and of the recovery."
    ),
    click.option(
        "--alert-after", type=click.IntRange(1), help="Failures in a row before an alert."
    ),
    click.option(
        "--disable/--enable", default=None, help="A disabled chain is kept but not loaded."
    ),
    click.option(
        "--file", metavar="FILE", help="JSON in place of these options; - is standard input."
    ),
)


def _field_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_FIELDS):
        command = option(command)
    return command


@click.command()
@click.argument("chain", metavar="[ID]", required=False)
@_field_options
@click.option(
    "--replace", "replaces", is_flag=True, help="Overwrite stored chains of the same ids."
)
@project_options
def add(
    chain: str | None, file: str | None, replaces: bool, options: LoadOptions, **fields: Json
) -> None:
    """Keep a chain or a monitor in the store. No config or plan file is needed.

    \b
    Examples:
      runner add backup --schedule "0 3 * * *" --command "./backup.sh" --timeout 2h
      runner add site --url https://example.org/health --alert slack_default
      runner add --file chain.json         a chain, or a plan such as `runner export` prints
    """
    given = {name: value for name, value in fields.items() if value is not None}
    if file is not None:
        if given or chain:
            raise click.UsageError("--file holds everything: give no id and no other field")
        from_file = _documents(_read(file))
    else:
        from_file = None
        chain = chain or re.sub(r"[^\w.-]+", "-", given.get("name", "")).strip("-")
        if not chain or ("command" in given) == ("url" in given):
            raise click.UsageError("give an ID, and either --command or --url")

    async def add_all(editor: Editor) -> tuple[list[StoredChain], list[Problem]]:
        new = from_file
        if new is None:
            registry = editor.context.project.registry
            shorthand = registry.shorthand("monitor" if "url" in given else "chain")
            document = _with_fields(shorthand, {"id": chain, **shorthand.blank}, given)
            new = [StoredChain(shorthand.type, document)]
        return new, await editor.add_all(new, replace=replaces)

    new, warnings = _edit(options, add_all, creates_store=True)
    _warn(warnings)
    click.echo(f"added {new[0].document['id']}" if len(new) == 1 else f"added {len(new)}")


@click.command()
@chain_argument
@_field_options
@project_options
def update(chain: str, file: str | None, options: LoadOptions, **fields: Json) -> None:
    """Change a stored chain or monitor. Runs under way keep the version that they started with.

    \b
    Examples:
      runner update backup --schedule "30 4 * * *"
      runner update backup --disable
    """
    given = {name: value for name, value in fields.items() if value is not None}
    if not given and file is None:
        raise click.UsageError("say what to change")
    whole = None if file is None else _documents(_read(file))
    if whole is not None and len(whole) != 1:
        raise click.UsageError("the file must hold one chain: for several, use `add --replace`")

    async def update_one(editor: Editor) -> list[Problem]:
        def rewrite(row: StoredRow) -> Json:
            shorthand = editor.context.project.registry.shorthand(row.kind)
            return _with_fields(shorthand, whole[0].document if whole else row.document, given)

        return await editor.update(chain, rewrite)

    _warn(_edit(options, update_one))
    click.echo(f"updated {chain}")


@click.command()
@chain_argument
@project_options
def remove(chain: str, options: LoadOptions) -> None:
    """Delete a stored chain or monitor. Its history stays, and its accepted runs go on."""
    _edit(options, lambda editor: editor.remove(chain))
    click.echo(f"removed {chain}")


@click.command()
@click.argument("chains", nargs=-1)
@click.option("--json", "_", is_flag=True, hidden=True, expose_value=False)
@project_options
def export(chains: tuple[str, ...], options: LoadOptions) -> None:
    """Print the stored chains and monitors. It is a plan, which `add --file` also reads."""
    rows = _edit(options, Editor.export)
    if missing := set(chains) - {row.id for row in rows}:
        raise click.UsageError(f"not in the store: {', '.join(sorted(missing))}")
    plan: dict[str, list[Json]] = {"chains": []}
    for row in rows:
        if not chains or row.id in chains:
            plan.setdefault(f"{row.kind}s", []).append(row.document)
    click.echo(json.dumps(plan, indent=2))


def _edit(
    options: LoadOptions, edit: Callable[[Editor], Awaitable[T]], *, creates_store: bool = False
) -> T:
    async def operation(context: Context) -> T:
        project = context.project

        def load(stored: Sequence[StoredChain]) -> Project:
            loader = loader_for_command(options, project.registry)
            return loader.project(stored, project.zone, project)

        return await edit(Editor(context, load))

    return operate(options, operation, needs_plan=False, creates_store=creates_store)


def _warn(warnings: list[Problem]) -> None:
    for warning in warnings:
        click.echo(warning, err=True)


def _read(file: str) -> Json:
    problems = Problems()
    if file == "-":
        source = parse_source("standard input", sys.stdin.read().removeprefix("\ufeff"), problems)
    else:
        source = read_source(file, problems)
    problems.raise_errors()
    return source and source.data


def _documents(data: Json) -> list[StoredChain]:
    if isinstance(data, dict) and "id" not in data and ("chains" in data or "monitors" in data):
        lists = [data.get(key, []) for key in ("chains", "monitors")]
        data = [
            one for listed in lists for one in (listed if isinstance(listed, list) else [listed])
        ]
    documents = data if isinstance(data, list) else [data]
    if not all(isinstance(one, dict) for one in documents):
        raise InvalidError("expected a chain, a monitor, a list of them, or a plan")
    return [StoredChain("monitor" if "endpoint" in one else "chain", one) for one in documents]


def _with_fields(shorthand: type[Shorthand], document: Json, fields: dict[str, Json]) -> Json:
    document = copy.deepcopy(document)
    for name, value in fields.items():
        shorthand.set_option(document, name, value)
    return document
