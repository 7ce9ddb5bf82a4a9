"""`runner remove`."""

import click

from runner.cli.options import chain_argument, project_options
from runner.cli.stored import edit
from runner.plan.load import LoadOptions


@click.command()
@chain_argument
@project_options
def remove(chain: str, options: LoadOptions) -> None:
    """Delete a stored chain or monitor. Its history stays, and its accepted runs go on."""
    edit(options, lambda editor: editor.remove(chain))
    click.echo(f"removed {chain}")
