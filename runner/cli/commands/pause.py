"""`runner pause`."""

import click

from runner.admin import pauses
from runner.cli.about import about_chains
from runner.cli.operate import operate
from runner.cli.options import project_options
from runner.cli.pausing import chains_argument, chosen
from runner.plan.load import LoadOptions


@click.command()
@chains_argument
@click.option("--all", "is_all", is_flag=True, help="Pause every chain and monitor.")
@click.option("--until", metavar="TIME", help="When the pause ends: an ISO time, 22:30 or 2h.")
@project_options
def pause(chains: tuple[str, ...], is_all: bool, until: str | None, options: LoadOptions) -> None:
    """Stop chains from starting, until they are unpaused.

    New firings are skipped, and queued runs are held. Runs that have started go on. A pause
    survives restarts.

    \b
    Example:
      runner pause --all --until 06:00
    """
    named = chosen(chains, is_all)
    about = about_chains(*named) if named else None
    done = operate(options, lambda context: pauses.pause(context, named, until), about=about)
    end = f" until {done.until}" if done.until else ""
    if named is None:
        click.echo(f"all chains are paused{end}")
    for chain in named or ():
        click.echo(f"{chain} {'is paused' if chain in done.changed else 'was paused already'}{end}")
