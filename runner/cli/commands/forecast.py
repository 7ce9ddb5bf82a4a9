"""`runner forecast`."""

import math
import time
from datetime import datetime
from typing import TYPE_CHECKING

import click

from runner.cli.options import complete_chain, project_options, read_time
from runner.cli.output import json_option, print_json, print_table

if TYPE_CHECKING:
    from runner.admin.forecast import FiringInfo
    from runner.plan.load import LoadOptions
    from runner.plan.model import Project

_DEFAULT_LIMIT = 10


@click.command()
@project_options
@click.argument("chain", required=False, shell_complete=complete_chain)
@click.option("--from", "start", metavar="TIME", help="An ISO date or time.  [default: now]")
@click.option("--to", "end", metavar="TIME", help="Up to, but not including, this time.")
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"The most firings to list for each chain.  [default: {_DEFAULT_LIMIT}, or all with --to]",
)
@json_option
def forecast(
    options: "LoadOptions",
    chain: str | None,
    start: str | None,
    end: str | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """List when schedules fire, and what calendars skip or move.

    \b
    Examples:
      runner forecast
      runner forecast PAYROLL --from 2030-12-01 --to 2031-01-01
    """
    from runner.admin import forecast as forecasting
    from runner.app.collector import without_collection
    from runner.cli.project import read_project

    project = read_project(options)
    for warning in project.warnings:
        click.echo(warning, err=True)
    zone = forecasting.schedule_zone(project, chain)
    first = time.time() if start is None else read_time("--from", start, zone)
    last = math.inf if end is None else read_time("--to", end, zone)
    limit = limit or (_DEFAULT_LIMIT if end is None else None)
    with without_collection():
        rows = forecasting.forecast(project, chain, first, last, limit)
        if as_json:
            print_json(rows)
        else:
            _print_schedules(project, rows)
            headings, nothing = ("WHEN", "CHAIN", "RUNS", "WHY"), "No schedule fires in that time."
            print_table(headings, map(_cells, rows), if_empty=nothing)


def _print_schedules(project: "Project", rows: list["FiringInfo"]) -> None:
    shown = {(row.chain, row.trigger) for row in rows}
    entries = (e for one in project.triggers.values() for e in one if (e.chain, e.key) in shown)
    if shown:
        table = ((entry.chain, entry.zone, entry.trigger.describe()) for entry in entries)
        print_table(("CHAIN", "ZONE", "SCHEDULE"), table)
        click.echo()


def _cells(row: "FiringInfo") -> tuple[str | None, ...]:
    at = datetime.fromisoformat(row.at)
    when = f"{at:%a} {row.at[:10]} {row.at[11:19]} {row.at[19:]}"
    outcome = "yes" if row.runs else "moved" if row.moved_to else "skipped"
    return when, row.chain, outcome, row.reason
