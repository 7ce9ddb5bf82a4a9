"""`runner add`."""

import re

import click

from runner.admin.editing import Editor
from runner.cli.options import project_options
from runner.cli.stored import edit, field_options, read_documents, warn, with_fields
from runner.expressions.values import Json
from runner.plan.load import LoadOptions, StoredChain
from runner.plan.problems import Problem


@click.command()
@click.argument("chain", metavar="[ID]", required=False)
@field_options
@click.option(
    "--replace", "replaces", is_flag=True, help="Overwrite stored chains that have the same ids."
)
@project_options
def add(
    chain: str | None, file: str | None, replaces: bool, options: LoadOptions, **fields: Json
) -> None:
    """Keep a chain or a monitor in the store. No config or plan file is needed.

    \b
    Examples:
      runner add backup --schedule "0 3 * * *" --command "./backup.sh" --timeout 2h
      runner add site --url https://example.org/health --alert slack_default
      runner add --file chain.json         a chain, or a plan such as `runner export` prints
    """
    given = {name: value for name, value in fields.items() if value is not None}
    if file is not None:
        if given or chain:
            raise click.UsageError(
                "--file cannot be combined with an ID or with options for single fields"
            )
        from_file = read_documents(file)
    else:
        from_file = None
        chain = chain or re.sub(r"[^\w.-]+", "-", given.get("name", "")).strip("-")
        if not chain or ("command" in given) == ("url" in given):
            raise click.UsageError("give an ID, and either --command or --url")

    async def add_all(editor: Editor) -> tuple[list[StoredChain], list[Problem]]:
        new = from_file
        if new is None:
            registry = editor.context.project.registry
            shorthand = registry.shorthand("monitor" if "url" in given else "chain")
            document = with_fields(shorthand, {"id": chain, **shorthand.blank}, given)
            new = [StoredChain(shorthand.type, document)]
        return new, await editor.add_all(new, replace=replaces)

    new, warnings = edit(options, add_all, creates_store=True)
    warn(warnings)
    click.echo(f"added {new[0].document['id']}" if len(new) == 1 else f"added {len(new)}")
