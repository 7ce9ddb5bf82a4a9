"""`runner schema`."""

import json

import click

from runner.app.discovery import discover
from runner.cli.options import project_options
from runner.cli.project import loader_for_command
from runner.plan.load import LoadOptions
from runner.plan.schema import editor


@click.command()
@click.argument("which", type=click.Choice(["plan", "config", "chain", "test"]), default="plan")
@project_options
def schema(which: str, options: LoadOptions) -> None:
    """Print a JSON Schema for editors. There is one for a plan, a config, a chain and a test.

    It holds the parameters of the installed plugins and, for a plan, the ids of your config.

    \b
    Example:
      runner schema plan > plan.schema.json
    then add to plan.json:  "$schema": "./plan.schema.json"
    or to plan.yaml:        # yaml-language-server: $schema=./plan.schema.json
    """
    click.echo(json.dumps(editor_schema(which, options), indent=1))


def editor_schema(which: str, options: LoadOptions) -> object:
    """Return the JSON Schema of a `plan`, a `config`, a `chain` or a `test` file."""
    if which == "test":
        return editor.test_schema()
    if which == "config":
        return editor.config_schema(discover())
    project = loader_for_command(options).settings()
    return (editor.plan_schema if which == "plan" else editor.chain_schema)(project)
