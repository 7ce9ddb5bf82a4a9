"""`runner migrate-cron`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from runner.cli.commands.import_ import BadInputError, import_source, read_source, timezone_option
from runner.cli.options import project_options

if TYPE_CHECKING:
    from runner.plan.load import LoadOptions


@click.command("migrate-cron")
@click.argument("project", default=".")
@click.argument("crontab", required=False)
@timezone_option
@project_options
def migrate_cron(
    options: "LoadOptions", project: str, crontab: str | None, timezone: str | None
) -> None:
    """Turn your crontab into a config and a plan.

    They are written to the folder PROJECT, by default this one. CRONTAB is a file to read in place
    of `crontab -l`. The crontab itself is left as it is.
    """
    from runner.app.imported_project import own_crontab

    if os.path.isfile(project):
        raise BadInputError(f"{project} is a file: name the new project's folder, then the crontab")
    if crontab:
        import_source(crontab, lambda: read_source(crontab), Path(project), options, None, timezone)
    else:
        import_source("crontab -l", own_crontab, Path(project), options, "crontab", timezone)
