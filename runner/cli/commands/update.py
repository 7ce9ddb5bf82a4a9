"""`runner update`."""

import click

from runner.admin.editing import Editor
from runner.cli.options import chain_argument, project_options
from runner.cli.stored import edit, field_options, read_documents, warn, with_fields
from runner.expressions.values import Json
from runner.plan.load import LoadOptions
from runner.plan.problems import Problem
from runner.store.queries.stored_chains import StoredRow


@click.command()
@chain_argument
@field_options
@project_options
def update(chain: str, file: str | None, options: LoadOptions, **fields: Json) -> None:
    """Change a stored chain or monitor. Runs under way keep the version that they started with.

    \b
    Examples:
      runner update backup --schedule "30 4 * * *"
      runner update backup --disable
    """
    given = {name: value for name, value in fields.items() if value is not None}
    if not given and file is None:
        raise click.UsageError("say what to change")
    whole = None if file is None else read_documents(file)
    if whole is not None and len(whole) != 1:
        raise click.UsageError("the file must hold one chain: for several, use `add --replace`")

    async def update_one(editor: Editor) -> list[Problem]:
        def rewrite(row: StoredRow) -> Json:
            shorthand = editor.context.project.registry.shorthand(row.kind)
            return with_fields(shorthand, whole[0].document if whole else row.document, given)

        return await editor.update(chain, rewrite)

    warn(edit(options, update_one))
    click.echo(f"updated {chain}")
