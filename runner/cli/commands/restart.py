"""`runner restart`."""

import click

from runner.admin import restart as restarting
from runner.admin.context import Context
from runner.cli.about import about_chains
from runner.cli.operate import operate
from runner.cli.options import project_options
from runner.plan.load import LoadOptions


@click.command()
@click.argument("node_ids", metavar="[NODE]...", nargs=-1)
@project_options
@click.option(
    "--all", "everywhere", is_flag=True, help="In a cluster: restart the nodes of every machine."
)
def restart(options: LoadOptions, node_ids: tuple[str, ...], everywhere: bool) -> None:
    """Restart the daemon with the code that is installed now.

    It keeps its pid, its ports and its running commands. In a cluster, the daemons and workers of
    this machine restart one after another.
    """

    def say_waiting(detail: str) -> None:
        click.echo(f"waiting for {detail}", err=True)

    async def operation(context: Context) -> None:
        for node in await restarting.nodes_to_restart(context, node_ids, everywhere=everywhere):
            new = await restarting.restart(context, node, say_waiting)
            click.echo(f"{new.role} {new.pid} on {new.host} has restarted as runner {new.version}")

    operate(options, operation, needs_plan=False, about=about_chains())
