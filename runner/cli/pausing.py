"""What `runner pause` and `runner unpause` have in common."""

import click

from runner.cli.options import complete_chain

chains_argument = click.argument("chains", nargs=-1, shell_complete=complete_chain)


def chosen(chains: tuple[str, ...], is_all: bool) -> tuple[str, ...] | None:
    """Return the ids that were given, or None for --all."""
    if bool(chains) == is_all:
        raise click.UsageError("name one or more chains, or pass --all")
    return None if is_all else tuple(dict.fromkeys(chains))
