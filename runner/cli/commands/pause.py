"""`runner pause`."""

import click

from runner.admin import control
from runner.cli.operate import operate
from runner.cli.options import chain_argument, project_options
from runner.plan.load import LoadOptions


@click.command()
@chain_argument
@project_options
def pause(chain: str, options: LoadOptions) -> None:
    """Skip a chain's firings and hold its backlog. It outlives restarts; running runs go on."""
    changed = operate(options, lambda context: control.pause(context, chain))
    click.echo(f"{chain} {'is paused' if changed else 'was paused already'}")
