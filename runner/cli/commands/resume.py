"""`runner resume`."""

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
@click.option(
    "--done",
    multiple=True,
    metavar="PROCESS",
    help="Mark this process as done, without running it. May be repeated.",
)
@click.option("--note", metavar="TEXT", help="With --done: what was done, to show with the run.")
@click.option(
    "--latest", is_flag=True, help="Use the current plan, not the one that the run started with."
)
@wait_option
@project_options
@json_option
def resume(
    run: str,
    done: tuple[str, ...],
    note: str | None,
    latest: bool,
    wait: bool,
    options: LoadOptions,
    as_json: bool,
) -> None:
    """Continue a failed or killed run from where it stopped. It keeps its values.

    Processes that succeeded do not run again. Without --latest, the run keeps the plan that it
    started with.
    """
    asked = redoing.Resumption(done, note, latest)
    resumed = operate_on_run(
        options,
        lambda context: redoing.resume(context, run, asked),
        about=about_run(run),
        wait=wait,
        as_json=as_json,
        needs_plan=latest,
    )
    if resumed.status in ("failed", "killed"):
        sys.exit(EXIT_FAILED)
