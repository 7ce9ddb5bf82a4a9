"""`runner resume`."""

import sys

import click

from runner.admin import control
from runner.cli.operate import operate_on_run
from runner.cli.options import project_options, run_argument, wait_option
from runner.cli.output import EXIT_FAILED, json_option
from runner.plan.load import LoadOptions


@click.command()
@run_argument
@wait_option
@project_options
@json_option
def resume(run: str, wait: bool, options: LoadOptions, as_json: bool) -> None:
    """Go on with a failed or killed run. It keeps its own values.

    Processes that succeeded do not run again. The run keeps the plan that it started with.
    """
    resumed = operate_on_run(
        options, lambda context: control.resume(context, run), wait=wait, as_json=as_json
    )
    if resumed.status in ("failed", "killed"):
        sys.exit(EXIT_FAILED)
