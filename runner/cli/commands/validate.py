"""`runner validate`."""

import time
from dataclasses import replace

import click

from runner.app.discovery import discover
from runner.cli.options import project_options
from runner.cli.output import EXIT_BAD_INPUT, json_option, print_json
from runner.cli.project import read_files, read_project, require_files
from runner.plan.load import LoadOptions
from runner.plan.model import Project
from runner.plan.problems import PlanError
from runner.timing.instants import iso

_MAX_SCHEDULES_SHOWN = 10


@click.command()
@project_options
@click.option("--strict", is_flag=True, help="Exit with 2 on a warning too.")
@click.option(
    "--no-secrets",
    is_flag=True,
    help="Check without secrets, TLS keys or the store, as in CI.",
)
@json_option
def validate(options: LoadOptions, strict: bool, no_secrets: bool, as_json: bool) -> None:
    """Check the files and calendars, and run nothing.

    The exit code is 2 if there is an error, or with --strict a warning.
    """
    project, options = None, replace(options, checks_unused_entries=True)
    try:
        if no_secrets:
            project = read_files(options, discover().load_all())
        else:
            require_files(project := read_project(options, strictly=True))
        problems = list(project.warnings)
    except PlanError as error:
        problems = error.problems
    is_valid = project is not None and not (strict and problems)
    if as_json:
        print_json([vars(problem) for problem in problems])
    else:
        for problem in problems:
            click.echo(problem, err=True)
        if project:
            _show_next_firings(project)
            verdict = "valid" if is_valid else "not valid with --strict"
            click.echo(f"{verdict}: {len(project.chains)} chain(s), {len(problems)} warning(s)")
    if not is_valid:
        raise SystemExit(EXIT_BAD_INPUT)


def _show_next_firings(project: Project) -> None:
    """Print when schedules fire next: a valid one may still not mean what its author thinks."""
    from runner.plan.timetables import next_firing

    timed = [e for entries in project.triggers.values() for e in entries if e.trigger.is_timed]
    for entry in timed[:_MAX_SCHEDULES_SHOWN]:
        at = next_firing(project, entry.chain, time.time())
        upcoming = f"next {iso(at, entry.zone)}" if at else "nothing is coming up"
        click.echo(f"{entry.chain}: {entry.trigger.describe()}; {upcoming}")
