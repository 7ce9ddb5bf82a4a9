"""`runner worker`."""

from dataclasses import replace
from typing import TYPE_CHECKING

import click

from runner.cli.options import console_options, project_options

if TYPE_CHECKING:
    from runner.plan.load import LoadOptions


@click.command()
@project_options
@click.option(
    "--group",
    "groups",
    metavar="NAME",
    multiple=True,
    help="A worker_group to serve. Repeat it, or use commas, for several.  [default: default]",
)
@click.option(
    "--parallel",
    type=click.IntRange(min=1),
    metavar="N",
    help="Operating-system processes at once.  [default: general.max_parallel_processes]",
)
@console_options
def worker(
    options: "LoadOptions",
    groups: tuple[str, ...],
    parallel: int | None,
    log_format: str,
    verbose: bool,
) -> None:
    """Run processes for a cluster. A worker has no triggers.

    \b
    Examples:
      runner worker
      runner worker --group gpu --parallel 2
    """
    from runner.app.process import ConsoleOptions
    from runner.app.worker import run_worker
    from runner.plan.model import DEFAULT_GROUP

    names = [name.strip() for given in groups for name in given.split(",")]
    if not all(names):
        raise click.UsageError("--group needs a name")
    options = replace(options, listens=False, tolerates_broken_plugins=True)
    served = list(dict.fromkeys(names)) or [DEFAULT_GROUP]
    run_worker(options, ConsoleOptions(log_format == "json", verbose), served, parallel)
