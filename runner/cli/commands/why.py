"""`runner why`."""

from functools import partial

import click

from runner.admin.why import explain
from runner.app.terminal import coloured, printable
from runner.cli.about import about_chains
from runner.cli.operate import operate
from runner.cli.options import chain_argument, project_options
from runner.cli.output import json_option, print_json
from runner.plan.load import LoadOptions


@click.command()
@chain_argument
@click.option("--for", "date", metavar="DATE", help="A business date, `today` or `yesterday`.")
@project_options
@json_option
def why(chain: str, date: str | None, options: LoadOptions, as_json: bool) -> None:
    """Say why a chain has not run or has not finished.

    It names what the chain waits for, and until when.

    \b
    Example:
      runner why MONTH_END --for 2030-01-31
    """
    found = operate(
        options, partial(explain, chain_id=chain, written_date=date), about=about_chains(chain)
    )
    if as_json:
        return print_json(found)
    subject = click.style(found.chain, bold=True) + (f" for {found.date}" if found.date else "")
    click.echo(f"{subject}: {coloured(found.state.replace('_', ' '))}")
    for reason in found.reasons:
        until = f", until {reason.until.replace('T', ' ')}" if reason.until else ""
        click.echo("  " * (reason.depth + 1) + " ".join(printable(reason.what).split()) + until)
    return None
