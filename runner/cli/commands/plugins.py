"""`runner plugins`."""

from collections.abc import Iterator

import click

from runner.admin.plugins import PluginInfo, list_plugins
from runner.app.discovery import discover
from runner.cli.options import project_options
from runner.cli.output import EXIT_BAD_INPUT, json_option, print_json, print_table
from runner.plan.load import LoadOptions


@click.command()
@project_options
@json_option
def plugins(options: LoadOptions, as_json: bool) -> None:
    """List the installed plugins and functions."""
    registry = discover()
    listed = list_plugins(registry)
    if as_json:
        print_json(listed)
    else:
        print_table(("KIND", "TYPE", "PACKAGE", "NOTES"), _rows(listed))
    for conflict in registry.conflicts:
        click.echo(f"error: {conflict}", err=True)
    if registry.conflicts:
        raise SystemExit(EXIT_BAD_INPUT)


def _rows(listed: list[PluginInfo]) -> Iterator[tuple[object, ...]]:
    """Yield a row for each plugin, then one for the functions of each package."""
    functions: dict[str, list[str]] = {}
    for one in listed:
        if one.kind == "function":
            functions.setdefault(one.package, []).append(f"@{one.type}")
        else:
            yield one.kind, one.type, one.package, one.error or ", ".join(one.aliases)
    for package, names in functions.items():
        yield "functions", len(names), package, " ".join(sorted(names))
