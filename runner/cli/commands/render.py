"""`runner render`."""

import sys
import time
from collections.abc import Iterator

import click

from runner.admin import render as rendering
from runner.admin.render import RenderedProcess
from runner.app.terminal import printable
from runner.cli.options import chain_argument, project_options, set_option, usage_errors
from runner.cli.output import EXIT_FAILED, json_option, print_json
from runner.cli.project import read_project
from runner.expressions.values import Json, to_json
from runner.plan.business_dates import instant_for
from runner.plan.load import LoadOptions
from runner.plan.problems import unknown


@click.command()
@chain_argument
@set_option
@click.option("--for", "date", metavar="DATE", help="The run's date or time.  [default: now]")
@project_options
@json_option
def render(
    chain: str, assigned: dict[str, str], date: str | None, options: LoadOptions, as_json: bool
) -> None:
    """Print a chain's processes as they would run. Secrets are masked, and nothing runs.

    What only a run can know, such as a result, stays as it is written. The exit code is 1 if a
    process would fail before it runs.

    \b
    Example:
      runner render DEPLOY --set env=staging --for 2030-01-31
    """
    project = read_project(options, about=chain)
    if (found := project.chains.get(chain)) is None:
        raise click.UsageError(unknown("chain", chain, project.chains))
    try:
        scheduled_at = None if date is None else instant_for(project, found, date, time.time())
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--for") from None
    with usage_errors():
        processes = rendering.render(project, found, assigned, scheduled_at)
    if as_json:
        print_json(processes)
    else:
        click.echo("\n\n".join("\n".join(_lines(process)) for process in processes))
    if any(process.error for process in processes):
        sys.exit(EXIT_FAILED)


def _lines(process: RenderedProcess) -> Iterator[str]:
    notes = [f"call {process.call}" if process.call else f"{process.executor}"]
    notes += [f"after {', '.join(process.depends_on)}"] if process.depends_on else []
    notes += ["finally"] if process.is_final else []
    yield f"{click.style(printable(process.id), bold=True)} ({printable('; '.join(notes))})"
    if process.for_each is not None:
        yield from _field("for_each", process.for_each)
    for name, value in (process.parameters or {}).items():
        yield from _field(name, value)
    for file_name in process.output_files or ():
        yield from _field("output", file_name)
    if process.error:
        yield click.style(f"  would fail: {printable(process.error)}", fg="red")


def _field(name: str, value: Json) -> Iterator[str]:
    lines = value.rstrip("\n").split("\n") if isinstance(value, str) else [to_json(value)]
    if len(lines) == 1:
        yield printable(f"  {name}: {lines[0]}")
    else:
        yield printable(f"  {name}:")
        yield from (printable(f"    {line}") for line in lines)
