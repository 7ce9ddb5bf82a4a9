"""`runner new`."""

import shlex
from pathlib import Path

import click

from runner.app.starter_project import write_starter
from runner.cli.commands.schema import editor_schema
from runner.cli.options import usage_errors
from runner.plan.load import LoadOptions


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
@click.option("--yaml", "as_yaml", is_flag=True, help="Write YAML, with a test of the plan.")
def new(folder: Path, as_yaml: bool) -> None:
    """Write a small project to start from. Its schemas give editors completion."""
    file_format = "yaml" if as_yaml else "json"
    options = LoadOptions(str(folder / f"config.{file_format}"))
    with usage_errors():
        write_starter(folder, file_format, lambda which: editor_schema(which, options))
    click.echo(f"Wrote a project to {folder}. Try it:\n")
    if folder != Path():
        click.echo(f"  cd {shlex.quote(str(folder))}")
    click.echo("  runner -f HELLO --end    run a chain once\n  runner --ui              serve it")
    if as_yaml:
        click.echo("  runner test              test the plan")
