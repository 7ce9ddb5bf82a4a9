"""`runner prune`."""

import sys
from functools import partial

import click

from runner.admin import pruning
from runner.cli.operate import operate
from runner.cli.options import (
    Duration,
    project_options,
)
from runner.cli.output import json_option, print_json
from runner.plan.load import LoadOptions
from runner.timing.durations import parse_duration


@click.command()
@click.option(
    "--older-than",
    type=Duration(),
    help="Delete runs older than this, such as 7d, whatever their retention.",
)
@project_options
@json_option
def prune(older_than: str | None, options: LoadOptions, as_json: bool) -> None:
    """Delete old runs and their logs now. The daemon also does this by itself.

    Each chain keeps its last 20 runs.
    """

    def progress(deleted: int) -> None:
        if sys.stderr.isatty():
            click.echo(f"\r{deleted} runs deleted", nl=False, err=True)

    age = None if older_than is None else parse_duration(older_than)
    result = operate(options, partial(pruning.prune, older_than=age, progress=progress))
    if as_json:
        return print_json(result)
    freed = f"{result.freed_bytes / 2**20:.1f} MB"
    start = "\r" if sys.stderr.isatty() else ""
    return click.echo(f"{start}deleted {result.runs} run(s), and gave {freed} back to the disk")
