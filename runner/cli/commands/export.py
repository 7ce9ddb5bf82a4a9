"""`runner export`."""

import json

import click

from runner.admin.editing import Editor
from runner.cli.options import project_options
from runner.cli.stored import edit
from runner.expressions.values import Json
from runner.plan.load import LoadOptions


@click.command()
@click.argument("chains", nargs=-1)
@click.option("--json", "_", is_flag=True, hidden=True, expose_value=False)
@project_options
def export(chains: tuple[str, ...], options: LoadOptions) -> None:
    """Print the stored chains and monitors. It is a plan, which `add --file` also reads."""
    rows = edit(options, Editor.export)
    if missing := set(chains) - {row.id for row in rows}:
        raise click.UsageError(f"not in the store: {', '.join(sorted(missing))}")
    plan: dict[str, list[Json]] = {"chains": []}
    for row in rows:
        if not chains or row.id in chains:
            plan.setdefault(f"{row.kind}s", []).append(row.document)
    click.echo(json.dumps(plan, indent=2))
