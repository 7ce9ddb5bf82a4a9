"""`runner diff`."""

import contextlib
import json
import os
import sys
import time
from dataclasses import asdict, replace
from pathlib import Path

import click

from runner.app.terminal import printable
from runner.cli.options import project_options
from runner.cli.output import EXIT_FAILED, json_option, print_json
from runner.cli.project import read_files
from runner.expressions.values import Json
from runner.plan.differences import ChainDifference, Change, Firings, compare
from runner.plan.load import LoadOptions
from runner.plan.model import Project
from runner.plan.problems import PlanError
from runner.plan.source.reading import is_url
from runner.timing.wall import DAY

_SIGNS = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow")}
_MAX_FIRINGS_SHOWN = 3
_MAX_VALUE_SHOWN = 200


@click.command()
@click.argument("old_folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@project_options
@click.option(
    "--days",
    type=click.IntRange(1, 3660),
    default=30,
    help="How many days of firings to compare.  [default: 30]",
)
@click.option("--exit-code", is_flag=True, help="Exit with 1 if anything differs.")
@json_option
def diff(old_folder: Path, options: LoadOptions, days: int, exit_code: bool, as_json: bool) -> None:
    """Compare the project with the one in OLD_FOLDER. Changed firings are listed too.

    \b
    Example:
      git worktree add ../deployed main && runner diff ../deployed
    """
    new, now = read_files(options), time.time()
    found = compare(_read_old(old_folder, options, new), new, now, now + days * DAY)
    if as_json:
        print_json(asdict(found))
    else:
        if found.config:
            click.secho("~ the config", fg="yellow")
            _print_changes(found.config)
        for one in found.chains:
            _print_chain(one)
        counts = (f"{sum(one.status == s for one in found.chains)} {s}" for s in _SIGNS)
        click.echo(f"chains: {', '.join(counts)}; firings are those of the next {days} days")
    if exit_code and (found.config or found.chains):
        sys.exit(EXIT_FAILED)


def _read_old(folder: Path, options: LoadOptions, new: Project) -> Project:
    """Read a copy of the working directory, or of the config's folder, with the same options."""

    def there(location: str) -> str:
        if is_url(location):
            raise click.UsageError("diff compares files: download the config and the plan first")
        has_same_path = not os.path.isabs(location) and (folder / location).exists()
        return location if has_same_path else os.path.relpath(location, new.config.folder)

    options = replace(
        options,
        config=options.config and there(options.config),
        plan=options.plan and there(options.plan),
        overlays=tuple(map(there, options.overlays)),
    )
    os.environ["RUNNER_STATE_DIR"] = str(new.config.state_folder)  # one copy of each feed for both
    try:
        with contextlib.chdir(folder):  # as paths are looked for in the working directory first
            return read_files(options, shown_as=str(folder))
    except PlanError as error:
        named = (replace(one, file=one.file and str(folder / one.file)) for one in error.problems)
        raise PlanError(named) from None


def _print_chain(difference: ChainDifference) -> None:
    sign, colour = _SIGNS[difference.status]
    click.secho(printable(f"{sign} {difference.chain}"), fg=colour)
    _print_changes(difference.changes)
    until = difference.compared_until[:16].replace("T", " ")
    _print_firings(f"firing(s) lost by {until}", difference.firings_lost)
    _print_firings(f"firing(s) gained by {until}", difference.firings_gained)


def _print_changes(changes: list[Change]) -> None:
    for one in changes:
        click.echo(printable(f"    {one.path}: {_shown(one.old)} -> {_shown(one.new)}"))


def _print_firings(what: str, firings: Firings) -> None:
    if firings.count:
        first = [at[:19].replace("T", " ") for at in firings.first[:_MAX_FIRINGS_SHOWN]]
        more = ["…"] * (firings.count > len(first))
        click.echo(f"    {firings.count} {what}: {', '.join(first + more)}")


def _shown(value: Json) -> str:
    text = "(not set)" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_VALUE_SHOWN else f"{text[:_MAX_VALUE_SHOWN]}…"
