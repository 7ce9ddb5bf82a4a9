"""`runner pools`."""

from collections.abc import Iterator
from functools import partial

import click

from runner.admin.pools import PoolInfo, list_pools
from runner.cli.about import about_chains
from runner.cli.operate import operate
from runner.cli.options import project_options
from runner.cli.output import json_option, print_json, print_table
from runner.plan.load import LoadOptions

_HEADINGS = "POOL", "USED", "STATE", "RUN", "WEIGHT", "CHAIN", "PROCESS"


@click.command()
@click.option(
    "--limit",
    type=click.IntRange(0),
    default=20,
    show_default=True,
    help="The most holders, and waiters, to list for each.",
)
@project_options
@json_option
def pools(limit: int, options: LoadOptions, as_json: bool) -> None:
    """List who holds and who waits for each pool and named queue."""
    listed = operate(
        options, partial(list_pools, limit=limit), needs_plan=False, about=about_chains()
    )
    if as_json:
        print_json(listed)
    else:
        rows = (row for pool in listed for row in _rows(pool))
        print_table(_HEADINGS, rows, if_empty="no pool is in the config or in use")


def _rows(pool: PoolInfo) -> Iterator[tuple[object, ...]]:
    name = pool.name if pool.kind == "pool" else f"{pool.name} ({pool.kind})"
    lead = name, f"{pool.used} of {pool.size}"
    for state, users in (("holding", pool.holders), ("waiting", pool.waiters)):
        for user in users:
            yield *lead, state, user.run_id, user.weight, user.chain, user.process
    if more := pool.waiting - len(pool.waiters):
        yield *lead, "waiting", f"{more} more", None, None, None
    elif not (pool.holders or pool.waiters):
        yield *lead, "in use" if pool.used else "free", None, None, None, None
