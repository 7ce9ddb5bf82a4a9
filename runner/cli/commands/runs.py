"""`runner runs`."""

from datetime import datetime, timedelta

import click

from runner.admin import history
from runner.admin.context import Context
from runner.cli.operate import operate
from runner.cli.options import complete_chain, limit_option, project_options
from runner.cli.output import json_option, local_time, print_json, print_table, took
from runner.expressions.values import Json
from runner.plan.load import LoadOptions
from runner.sdk.api import RunInfo
from runner.sdk.errors import NotFoundError

_LATE = timedelta(minutes=1)
_ITEM_WIDTH = 40


@click.command()
@click.argument("chain", required=False, shell_complete=complete_chain)
@click.option("--status", type=click.Choice(history.STATUSES), help="Only runs with this status.")
@limit_option(20, "The most runs to list.")
@click.option("--before", metavar="RUN", help="Only runs older than this run.")
@click.option("--parent", metavar="RUN", help="Only the child runs of this run.")
@click.option("--process", metavar="ID", help="With --parent: only the items of this process.")
@click.option(
    "--all",
    "include_quiet",
    is_flag=True,
    help="Also list the successes of monitors and quiet chains.",
)
@project_options
@json_option
def runs(chain: str | None, options: LoadOptions, as_json: bool, **filters: Json) -> None:
    """List runs and skipped firings, newest first.

    \b
    Examples:
      runner runs BACKUP --limit 5
      runner runs --status failed
    """

    async def listing(context: Context) -> list[RunInfo]:
        return await history.list_runs(context, chain, **filters)

    async def about(context: Context) -> set[str]:
        try:
            return {run.chain for run in await listing(context)} | ({chain} if chain else set())
        except NotFoundError:  # a chain that has yet to run
            return {chain or ""}

    listed = operate(options, listing, needs_plan=False, about=about)
    if as_json:
        return print_json(listed)
    rows = (
        (
            run.id,
            run.chain,
            run.status,
            run.trigger,
            run.started_by,
            _subject(run),
            local_time(run.started_at or run.created_at),
            took(run.seconds),
            run.count if run.count > 1 else None,
            run.reason,
        )
        for run in listed
    )
    headings = "RUN", "CHAIN", "STATUS", "TRIGGER", "BY", "FOR", "WHEN", "TOOK", "FIRINGS", "REASON"
    return print_table(headings, rows, if_empty="no runs")


def _subject(run: RunInfo) -> str | None:
    """Return what tells a run from its siblings: its item, or the date that it stands for."""
    delay = datetime.fromisoformat(run.created_at) - datetime.fromisoformat(run.scheduled_at)
    if run.item is not None:
        return run.item[:_ITEM_WIDTH]
    return local_time(run.scheduled_at) if delay > _LATE else None
