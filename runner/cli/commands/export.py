"""`runner export`."""

import json

import click

from runner.admin.editing import Editor, describe_stored
from runner.cli.options import project_options
from runner.cli.stored import edit
from runner.expressions.values import Json
from runner.plan.load import LoadOptions
from runner.plan.model import Project
from runner.store.queries.stored_chains import StoredRow


@click.command()
@click.argument("chains", nargs=-1)
@click.option("--json", "_", is_flag=True, hidden=True, expose_value=False)
@click.option(
    "--with-secrets", is_flag=True, help="Do not mask the passwords that are written in the chains."
)
@project_options
def export(chains: tuple[str, ...], with_secrets: bool, options: LoadOptions) -> None:
    """Print the stored chains and monitors as a plan. `add --file` can read it."""

    async def read(editor: Editor) -> tuple[Project, list[StoredRow]]:
        return editor.context.project, await editor.export()

    project, rows = edit(options, read)
    if missing := set(chains) - {row.id for row in rows}:
        raise click.UsageError(f"not in the store: {', '.join(sorted(missing))}")
    plan: dict[str, list[Json]] = {"chains": []}
    masked = []
    for row in rows:
        if not chains or row.id in chains:
            document = row.document if with_secrets else describe_stored(project, row).document
            plan.setdefault(f"{row.kind}s", []).append(document)
            masked += [row.id] * (document != row.document)
    click.echo(json.dumps(plan, indent=2))
    if masked:
        advice = "for a backup, add --with-secrets"
        click.echo(f"warning: secrets are masked in {', '.join(masked)}: {advice}", err=True)
