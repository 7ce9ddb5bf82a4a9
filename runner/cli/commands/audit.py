"""`runner audit`."""

from functools import partial

import click

from runner.admin.audit import list_entries
from runner.cli.about import about_chains
from runner.cli.operate import operate
from runner.cli.options import limit_option, project_options
from runner.cli.output import json_option, local_time, print_json, print_table
from runner.plan.load import LoadOptions


@click.command()
@click.argument("chain", required=False)
@click.option("--run", metavar="RUN", help="Only the actions on this run.")
@click.option("--who", metavar="NAME", help="Only the actions of this user or token.")
@limit_option(50, "The most entries to list.")
@project_options
@json_option
def audit(
    chain: str | None,
    run: str | None,
    who: str | None,
    limit: int,
    options: LoadOptions,
    as_json: bool,
) -> None:
    """List who has changed what in the last year, newest first."""
    listing = partial(list_entries, chain=chain, run=run, who=who, limit=limit)
    entries, _ = operate(options, listing, needs_plan=False, about=about_chains())
    if as_json:
        print_json(entries)
    else:
        rows = ([local_time(e.at), e.who, e.action, e.chain, e.run, e.note] for e in entries)
        print_table(["AT", "WHO", "ACTION", "CHAIN", "RUN", "NOTE"], rows, if_empty="no entries")
