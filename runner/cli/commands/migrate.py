"""`runner migrate`."""

from contextlib import closing
from typing import TYPE_CHECKING

import click

from runner.cli.options import project_options, usage_errors

if TYPE_CHECKING:
    from runner.plan.load import LoadOptions


@click.command()
@project_options
@click.option(
    "--from",
    "source",
    metavar="SQLITE",
    help="Also copy this SQLite store into the PostgreSQL one: its file, folder or URL.",
)
def migrate(options: "LoadOptions", source: str | None) -> None:
    """Prepare the store, or upgrade it for this release.

    \b
    Examples:
      runner migrate
      RUNNER_STORE=postgresql://db/runner runner migrate --from .runner
    """
    from runner.app.migrate import copy_from_sqlite, find_sqlite_file, prepare_cluster
    from runner.app.project import NEEDS_POSTGRES
    from runner.cli.project import loader_for_command
    from runner.store.schema import REVISIONS
    from runner.store.store import Store

    project = loader_for_command(options).settings()
    url = project.config.store_url
    if source is not None and url.startswith("sqlite:"):
        raise click.UsageError(f"--from {NEEDS_POSTGRES}")
    with usage_errors():
        file = None if source is None else find_sqlite_file(source)
    with usage_errors(), closing(Store(url, migrates=True)) as store:
        zone = prepare_cluster(store, str(project.zone)) if store.postgres else None
        found, latest = store.revision_found, REVISIONS[-1]
        outcomes = {None: "is prepared", latest: "is up to date"}
        done = outcomes.get(found, f"is upgraded from {found}")
        click.echo(f"the store {store.name} {done}: format {latest}")
        if zone:
            click.echo(f"its time zone is {project.config.zone or zone}")
        if file:
            counts = copy_from_sqlite(file, store)
            click.echo(
                f"copied {counts['runs']} run(s), {counts['stored_chains']} stored chain(s) "
                f"and the triggers' state from {file}, which can now be removed"
            )
