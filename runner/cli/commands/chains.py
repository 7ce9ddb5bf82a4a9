"""`runner chains`."""

from collections.abc import Iterator

import click

from runner.admin import control
from runner.admin.chains import STATES, ChainInfo, list_chains
from runner.admin.context import Context
from runner.app.terminal import printable
from runner.cli.operate import operate
from runner.cli.options import project_options
from runner.cli.output import json_option, local_time, print_json, print_table
from runner.plan.load import LoadOptions

_HEADINGS = "CHAIN", "STATE", "QUEUED", "LAST RUN", "ENDED", "NEXT RUN", "STARTED BY", "DESCRIPTION"


@click.command()
@click.argument("search", default="")
@click.option("--state", type=click.Choice(STATES), help="Only chains in this state.")
@project_options
@json_option
def chains(search: str, state: str | None, options: LoadOptions, as_json: bool) -> None:
    """List the chains: state, last run and next run."""

    async def gather(context: Context) -> tuple[list[ChainInfo], dict[str, int]]:
        page = await list_chains(context, search=search, state=state)
        return page.chains, await control.stranded(context)

    listed, stranded = operate(options, gather)
    if as_json:
        print_json(listed)
    else:
        print_table(_HEADINGS, map(_cells, listed), if_empty="no chains")
    for warning in _warnings(listed, stranded):
        click.echo(f"warning: {printable(warning)}", err=True)


def _warnings(listed: list[ChainInfo], stranded: dict[str, int]) -> Iterator[str]:
    for chain in listed:
        for one in chain.triggers:
            if one.problem:
                since = local_time(one.down_since)
                yield f"{chain.id}: the source of {one.id} went down at {since}: {one.problem}"
    for name, count in stranded.items():
        yield (
            f"{name} is no longer in the plan, but its pause holds {count} queued run(s):"
            f" `runner unpause {name}` runs them, or with --drop ends them"
        )


def _cells(chain: ChainInfo) -> tuple[object, ...]:
    last = chain.last_run
    causes = [one.type + " (down)" * bool(one.problem) for one in chain.triggers]
    causes += [f"after {one}" for one in chain.after]
    causes += [f"called by {one}" for one in chain.called_by]
    undone = last and last.status == "success" and last.reason
    return (
        chain.id,
        chain.state,
        chain.queued or None,
        f"success, but {undone}" if undone else last and last.status,
        last and local_time(last.ended_at),
        local_time(chain.next_run),
        ", ".join(causes),
        chain.description or (chain.name if chain.name != chain.id else None),
    )
