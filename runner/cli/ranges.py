"""`--from` and `--to`."""

from datetime import tzinfo

import click

from runner.plan.model import Project
from runner.plan.timetables import timed_entries
from runner.timing.instants import parse_instant


def zone_for(project: Project, chain_id: str | None) -> tzinfo:
    """Where a time with no offset is meant: on the clock of the chain's schedule."""
    entries = timed_entries(project, chain_id or "")
    return entries[0].zone if entries else project.zone


def read_time(option: str, written: str, zone: tzinfo) -> float:
    try:
        return parse_instant(written, zone)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint=option) from None
