"""`runner start`."""

import sys

import click

from runner.admin import control
from runner.cli.about import about_chains
from runner.cli.operate import operate_on_run
from runner.cli.options import JsonText, chain_argument, project_options, set_option, wait_option
from runner.cli.output import EXIT_FAILED, json_option
from runner.engine.firings import ManualRun
from runner.expressions.values import Json
from runner.plan.load import LoadOptions


@click.command()
@chain_argument
@set_option
@click.option(
    "--for", "date", metavar="DATE", help="The run's business date, which @RUNDATE reads."
)
@click.option(
    "--at", metavar="TIME", help="Start the run later: at an ISO time, at 22:30, or in 2h."
)
@click.option(
    "--custom_values", type=JsonText(dict), help="Values that override the chain's custom_values."
)
@click.option("--input_values", type=JsonText(list, dict), help="The items for the chain's input.")
@click.option("--process", metavar="ID", help="Run only this process.")
@click.option(
    "--dependents", is_flag=True, help="With --process: also run the processes that depend on it."
)
@wait_option
@project_options
@json_option
def start(
    chain: str,
    assigned: dict[str, str],
    date: str | None,
    at: str | None,
    custom_values: Json,
    input_values: Json,
    process: str | None,
    dependents: bool,
    wait: bool,
    options: LoadOptions,
    as_json: bool,
) -> None:
    """Have the daemon run a chain, now or later. Calendars and pauses do not apply.

    It prints the run's id. To run a chain with no daemon, use `runner -f CHAIN --end`.

    \b
    Examples:
      runner start REPORT --for yesterday --at 22:30
      runner start REPORT --set day=2030-01-31 --wait
    """
    if dependents and process is None:
        raise click.UsageError("--dependents needs --process")
    asked = ManualRun((custom_values or {}) | assigned, input_values, process, dependents)
    run = operate_on_run(
        options,
        lambda context: control.start(context, chain, asked, date=date, at=at),
        about=about_chains(chain),
        wait=wait,
        as_json=as_json,
        needs_plan=True,
    )
    if run.status in ("failed", "killed", "skipped"):
        sys.exit(EXIT_FAILED)
