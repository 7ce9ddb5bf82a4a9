"""`runner unpause`."""

import click

from runner.admin import control, pauses
from runner.admin.context import Context
from runner.cli.about import about_chains
from runner.cli.operate import operate
from runner.cli.options import project_options
from runner.cli.pausing import chains_argument, chosen
from runner.plan.load import LoadOptions


@click.command()
@chains_argument
@click.option("--all", "is_all", is_flag=True, help="Undo `pause --all`.")
@click.option("--drop", is_flag=True, help="Discard the held runs instead of running them.")
@project_options
def unpause(chains: tuple[str, ...], is_all: bool, drop: bool, options: LoadOptions) -> None:
    """Let paused chains start again, and release their held runs.

    It also takes the id of a chain that was renamed or removed while it held runs. With --all, a
    chain that was paused by name stays paused.
    """
    named = chosen(chains, is_all)
    if drop and named is None:
        raise click.UsageError("--drop needs the chains' ids")

    async def operation(context: Context) -> pauses.Unpaused:
        await pauses.check_known(context, named or ())
        for chain in named if named and drop else ():
            click.echo(
                f"dropped {await control.drop_backlog(context, chain)} queued run(s) of {chain}"
            )
        return await pauses.unpause(context, named)

    done = operate(options, operation, about=about_chains(*named) if named else None)
    if named is None:
        click.echo(f"{len(done.changed)} chain(s) are no longer paused")
    for chain in named or ():
        click.echo(
            f"{chain} {'is no longer paused' if chain in done.changed else 'was not paused'}"
        )
    for chain in done.still_paused:
        click.echo(f"{chain} stays paused, as it was paused by name")
