"""`runner rerun`."""

import sys

import click

from runner.admin import redoing
from runner.cli.about import about_run
from runner.cli.operate import operate_on_run
from runner.cli.options import project_options, run_argument, wait_option
from runner.cli.output import EXIT_FAILED, json_option
from runner.plan.load import LoadOptions


@click.command()
@run_argument
@wait_option
@project_options
@json_option
def rerun(run: str, wait: bool, options: LoadOptions, as_json: bool) -> None:
    """Run again with the values and the date of an earlier run.

    The new run uses the current plan.
    """
    started = operate_on_run(
        options,
        lambda context: redoing.rerun(context, run),
        about=about_run(run),
        wait=wait,
        as_json=as_json,
        needs_plan=True,
    )
    if started.status in ("failed", "killed", "skipped"):
        sys.exit(EXIT_FAILED)
