"""`runner unpause`."""

import click

from runner.admin import control
from runner.cli.operate import operate
from runner.cli.options import chain_argument, project_options
from runner.plan.load import LoadOptions


@click.command()
@chain_argument
@project_options
def unpause(chain: str, options: LoadOptions) -> None:
    """Let a paused chain fire again."""
    changed = operate(options, lambda context: control.unpause(context, chain))
    click.echo(f"{chain} {'is no longer paused' if changed else 'was not paused'}")
