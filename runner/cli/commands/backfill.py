"""`runner backfill`."""

import sys

import click

from runner.admin import backfill as backfilling
from runner.admin import instance
from runner.admin.context import Context
from runner.admin.forecast import schedule_zone
from runner.cli.operate import operate
from runner.cli.options import chain_argument, project_options, read_time
from runner.cli.output import EXIT_FAILED, json_option, print_json
from runner.plan.load import LoadOptions

_LEFT_OUT = {
    "already_ran": "have run or are queued already (--again repeats finished ones)",
    "beyond_history": "are older than the history, so may have run (--beyond-history runs them)",
    "blocked": "are blocked by a calendar",
    "ignored": "fail the trigger's `when`",
}


@click.command()
@chain_argument
@click.option("--from", "start", metavar="TIME", required=True, help="An ISO date or time.")
@click.option(
    "--to", "end", metavar="TIME", required=True, help="Up to, but not including, this time."
)
@click.option(
    "--again", is_flag=True, help="Also repeat the scheduled times that have already run."
)
@click.option(
    "--beyond-history",
    is_flag=True,
    help="Also run times whose history is pruned, although they may have run.",
)
@project_options
@json_option
def backfill(
    chain: str, start: str, end: str, options: LoadOptions, as_json: bool, **which: bool
) -> None:
    """Run a past range of a chain's schedule, oldest first.

    Each run has its own SCHEDULED_AT. Calendars apply. Times that have run are left out.

    \b
    Example:
      runner backfill REPORT --from 2025-01-01 --to 2025-02-01
    """

    async def operation(context: Context) -> backfilling.BackfillResult:
        zone = schedule_zone(context.project, chain)
        span = read_time("--from", start, zone), read_time("--to", end, zone)
        result = await backfilling.backfill(context, chain, *span, **which)
        if result.queued and not await instance.has_daemon(context):
            click.echo("no daemon is running: the runs start when one does", err=True)
        return result

    result = operate(options, operation)
    if as_json:
        print_json(result)
    else:
        click.echo(f"{chain}: {result.queued} queued")
        for name, why in _LEFT_OUT.items():
            if count := getattr(result, name):
                click.echo(f"  {count} left out: they {why}")
    if result.stopped_at:
        advice = f"when it has drained, go on with --from {result.stopped_at}"
        click.echo(f"error: the backlog is full (max_queued_runs): {advice}", err=True)
        sys.exit(EXIT_FAILED)
