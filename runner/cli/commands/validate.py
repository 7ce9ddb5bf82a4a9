"""`runner validate`."""

import time

import click

from runner.cli.options import project_options
from runner.cli.output import EXIT_BAD_INPUT, json_option, print_json
from runner.cli.project import read_project
from runner.plan.load import LoadOptions
from runner.plan.model import Project
from runner.plan.problems import PlanError
from runner.timing.instants import iso

_MAX_SCHEDULES_SHOWN = 10


@click.command()
@project_options
@json_option
def validate(options: LoadOptions, as_json: bool) -> None:
    """Check the files and calendars, and run nothing.

    The exit code is 2 if there is an error. Warnings leave it at 0.
    """
    try:
        project = read_project(options, strictly=True)
    except PlanError as error:
        if not as_json:
            raise
        print_json([vars(problem) for problem in error.problems])
        raise SystemExit(EXIT_BAD_INPUT) from None
    if not project.chains and not any(file.exists() for file in project.files):
        raise click.UsageError("there is no config.json or plan.json here: pass --config")
    if as_json:
        return print_json([vars(warning) for warning in project.warnings])
    for warning in project.warnings:
        click.echo(warning, err=True)
    _show_next_firings(project)
    return click.echo(f"valid: {len(project.chains)} chain(s), {len(project.warnings)} warning(s)")


def _show_next_firings(project: Project) -> None:
    """Print when schedules fire next: a valid one may still not mean what its author thinks."""
    from runner.plan.timetables import next_firing

    timed = [e for entries in project.triggers.values() for e in entries if e.trigger.is_timed]
    for entry in timed[:_MAX_SCHEDULES_SHOWN]:
        at = next_firing(project, entry.chain, time.time())
        upcoming = f"next {iso(at, entry.zone)}" if at else "nothing is coming up"
        click.echo(f"{entry.chain}: {entry.trigger.describe()}; {upcoming}")
