"""Commands that act on chains and runs. A running daemon sees them at once."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from functools import partial

import click

from runner.admin import control, history, instance
from runner.admin.context import Context
from runner.admin.finding import find_run
from runner.app.terminal import coloured, printable
from runner.cli.completion import chain_argument, run_argument
from runner.cli.main import EXIT_FAILED
from runner.cli.operator import operate
from runner.cli.options import Duration, JsonText, project_options
from runner.cli.output import json_option, print_json
from runner.engine.admit import ManualRun
from runner.expressions.values import Json
from runner.plan.load import LoadOptions
from runner.timing.durations import parse_duration

_LOOK_EVERY = 0.05

_wait_option = click.option("--wait", is_flag=True, help="Wait for the run to end.")


def _act(
    options: LoadOptions,
    action: Callable[[Context], Awaitable[Json]],
    *,
    wait: bool,
    as_json: bool,
    needs_plan: bool = False,
) -> Json:
    """Act on a run, and print its id. How it stands goes to standard error."""

    async def operation(context: Context) -> Json:
        run = await action(context)
        if not as_json:
            click.echo(run["id"])
        if run["ended_at"] is None and not await instance.has_daemon(context):
            click.echo("no daemon is running: this takes effect when one starts", err=True)
        while wait and run["ended_at"] is None:
            await asyncio.sleep(_LOOK_EVERY)
            row = await context.store.read(partial(find_run, prefix=run["id"]))
            run = history.describe_run(context.project, row)
        return run

    run = operate(options, operation, needs_plan=needs_plan)
    if as_json:
        print_json(run)
    else:
        reason = f": {printable(run['reason'])}" if run["reason"] else ""
        click.echo(f"{run['chain']} {coloured(run['status'])}{reason}", err=True)
    return run


def _assignments(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if any("=" not in one for one in given):
        raise click.BadParameter("expected NAME=VALUE")
    return dict(one.split("=", 1) for one in given)


@click.command()
@chain_argument
@click.option(
    "--set",
    "assigned",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_assignments,
    help="A custom value.",
)
@click.option("--custom_values", type=JsonText(dict), help="Laid over the chain's custom_values.")
@click.option("--input_values", type=JsonText(list, dict), help="The items for the chain's input.")
@click.option("--process", metavar="ID", help="Run only this process.")
@click.option("--dependents", is_flag=True, help="With --process: also what depends on it.")
@_wait_option
@project_options
@json_option
def start(
    chain: str,
    assigned: dict[str, str],
    custom_values: Json,
    input_values: Json,
    process: str | None,
    dependents: bool,
    wait: bool,
    options: LoadOptions,
    as_json: bool,
) -> None:
    """Have the daemon run a chain now. Calendars and pauses do not apply.

    It prints the run's id. To run a chain with no daemon, use `runner -f CHAIN --end`.

    \b
    Example:
      runner start REPORT --set day=2030-01-31 --wait
    """
    asked = ManualRun((custom_values or {}) | assigned, input_values, process, dependents)
    run = _act(
        options,
        lambda e: control.start(e, chain, asked),
        wait=wait,
        as_json=as_json,
        needs_plan=True,
    )
    if run["status"] in ("failed", "killed", "skipped"):
        sys.exit(EXIT_FAILED)


@click.command()
@run_argument
@click.option("--process", metavar="ID", help="Only this process, which then counts as failed.")
@_wait_option
@project_options
@json_option
def kill(run: str, process: str | None, wait: bool, options: LoadOptions, as_json: bool) -> None:
    """Stop a run. Its processes get SIGTERM, and SIGKILL after 5 seconds."""
    action = partial(control.kill_process, process_id=process) if process else control.kill
    _act(options, lambda context: action(context, run), wait=wait, as_json=as_json)


@click.command()
@run_argument
@_wait_option
@project_options
@json_option
def resume(run: str, wait: bool, options: LoadOptions, as_json: bool) -> None:
    """Go on with a failed or killed run. It keeps its own values.

    Processes that succeeded do not run again. The run keeps the plan that it started with.
    """
    resumed = _act(
        options, lambda context: control.resume(context, run), wait=wait, as_json=as_json
    )
    if resumed["status"] in ("failed", "killed"):
        sys.exit(EXIT_FAILED)


@click.command()
@chain_argument
@project_options
def pause(chain: str, options: LoadOptions) -> None:
    """Skip a chain's firings and hold its backlog. It outlives restarts; running runs go on."""
    changed = operate(options, lambda context: control.pause(context, chain))
    click.echo(f"{chain} {'is paused' if changed else 'was paused already'}")


@click.command()
@chain_argument
@project_options
def unpause(chain: str, options: LoadOptions) -> None:
    """Let a paused chain fire again."""
    changed = operate(options, lambda context: control.unpause(context, chain))
    click.echo(f"{chain} {'is no longer paused' if changed else 'was not paused'}")


@click.command()
@click.option(
    "--older-than", type=Duration(), help="In place of the retention settings, such as 7d."
)
@project_options
@json_option
def prune(older_than: str | None, options: LoadOptions, as_json: bool) -> None:
    """Delete old runs and their logs now. The daemon also does this by itself.

    Each chain keeps its last 20 runs.
    """
    from runner.admin import pruning

    def progress(done: Json) -> None:
        if sys.stderr.isatty():
            click.echo(
                f"\r{done['runs']} runs deleted",
                nl=False,
                err=True,
            )

    age = None if older_than is None else parse_duration(older_than)
    result = operate(options, partial(pruning.prune, older_than=age, progress=progress))
    if as_json:
        return print_json(result)
    freed = f"{result['freed_bytes'] / 2**20:.1f} MB"
    start = "\r" if sys.stderr.isatty() else ""
    return click.echo(f"{start}deleted {result['runs']} run(s), and gave {freed} back to the disk")
