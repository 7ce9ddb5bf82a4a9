"""`runner kill`."""

from functools import partial

import click

from runner.admin import control
from runner.cli.about import about_run
from runner.cli.operate import operate_on_run
from runner.cli.options import project_options, run_argument, wait_option
from runner.cli.output import json_option
from runner.plan.load import LoadOptions


@click.command()
@run_argument
@click.option("--process", metavar="ID", help="Kill only this process. It then counts as failed.")
@wait_option
@project_options
@json_option
def kill(run: str, process: str | None, wait: bool, options: LoadOptions, as_json: bool) -> None:
    """Stop a run. Its processes get SIGTERM, and SIGKILL after 5 seconds."""
    action = partial(control.kill_process, process_id=process) if process else control.kill
    operate_on_run(
        options,
        lambda context: action(context, run),
        about=about_run(run),
        wait=wait,
        as_json=as_json,
    )
