"""`runner nodes`."""

import click

from runner.admin import instance
from runner.admin.context import Context
from runner.cli.operate import operate
from runner.cli.options import project_options
from runner.cli.output import json_option, local_time, print_json, print_table
from runner.plan.load import LoadOptions


@click.command()
@project_options
@json_option
def nodes(options: LoadOptions, as_json: bool) -> None:
    """List the daemons and workers. A group that has no worker gets a warning."""

    async def gather(context: Context) -> tuple[list[instance.NodeInfo], list[instance.GroupInfo]]:
        return await instance.list_nodes(context), await instance.list_groups(context)

    listed, groups = operate(options, gather, needs_plan=False)
    if as_json:
        print_json(listed)
    else:
        keys = "id", "role", "state", "host", "pid", "version", "running"
        rows = (
            [*(getattr(n, k) for k in keys), local_time(n.started_at), ", ".join(n.groups)]
            for n in listed
        )
        print_table(
            [*map(str.upper, keys), "SINCE", "GROUPS"], rows, if_empty="no daemon is running"
        )
    for group in groups if listed else ():
        if not group.workers:
            message = f"group {group.name} has no live worker, and {group.queued} attempt(s) wait"
            click.echo(f"warning: {message}", err=True)
