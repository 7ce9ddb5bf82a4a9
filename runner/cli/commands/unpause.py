"""`runner unpause`."""

import click

from runner.admin import control
from runner.admin.context import Context
from runner.cli.operate import operate
from runner.cli.options import chain_argument, project_options
from runner.plan.load import LoadOptions


@click.command()
@chain_argument
@click.option("--drop", is_flag=True, help="End its queued runs first, so that none of them runs.")
@project_options
def unpause(chain: str, drop: bool, options: LoadOptions) -> None:
    """Let a paused chain fire again, and run its backlog.

    It also takes the id of a chain that was renamed or removed while it held runs.
    """

    async def operation(context: Context) -> bool:
        if drop:
            click.echo(f"dropped {await control.drop_backlog(context, chain)} queued run(s)")
        return await control.unpause(context, chain)

    changed = operate(options, operation)
    click.echo(f"{chain} {'is no longer paused' if changed else 'was not paused'}")
