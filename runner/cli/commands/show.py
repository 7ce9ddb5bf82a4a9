"""`runner show`."""

from dataclasses import replace

import click

from runner.admin import history
from runner.admin.context import Context
from runner.admin.history import ProcessInRun, RunDetails
from runner.admin.logs import last_output
from runner.app.terminal import coloured, printable
from runner.cli.operate import operate
from runner.cli.options import project_options, run_argument
from runner.cli.output import json_option, local_time, print_json, print_table, took
from runner.expressions.values import show as as_text
from runner.plan.load import LoadOptions

_MAX_LOGS_SHOWN = 3
_TAIL_BYTES = 4096
_SHOWN_LOG_LINES = 10
_MAX_VALUES_SHOWN = 20


@click.command()
@run_argument
@project_options
@json_option
def show(run: str, options: LoadOptions, as_json: bool) -> None:
    """Show a run: its values, its attempts, and why it failed.

    RUN is a run's id, or just its start.
    """

    async def gather(context: Context) -> tuple[RunDetails, dict[str, bytes]]:
        shown = await history.show_run(context, run)
        failed = [one.id for one in shown.processes if one.status == "failed"][:_MAX_LOGS_SHOWN]
        return shown, {
            one: await last_output(context, shown.id, one, _TAIL_BYTES) for one in failed
        }

    shown, tails = operate(options, gather, needs_plan=False)
    if as_json:
        return print_json(shown)
    _print_summary(shown)
    if shown.processes:
        click.echo()
        rows = [row for process in shown.processes for row in _process_rows(process)]
        print_table(("PROCESS", "TRY", "STATUS", "STARTED", "TOOK", "CODE", "ERROR"), rows)
    for process_id, tail in tails.items():
        if lines := printable(tail.decode(errors="replace")).splitlines()[-_SHOWN_LOG_LINES:]:
            click.secho(f"\nLast output of {process_id}:", bold=True)
            click.echo("\n".join(f"  {line}" for line in lines))
    if shown.status in ("failed", "killed"):
        click.echo(f"\nTo go on from where it stopped: runner resume {shown.id}")
    return None


def _print_summary(run: RunDetails) -> None:
    click.echo(f"{click.style(run.chain, bold=True)} {run.id} {coloured(run.status)}")
    children = ", ".join(f"{count} {status}" for status, count in run.children.items())
    lines = [
        ("reason", run.reason),
        ("trigger", run.trigger),
        ("caused by", run.cause),
        ("scheduled", local_time(run.scheduled_at)),
        ("started", local_time(run.started_at)),
        ("took", took(run.seconds)),
        ("children", children and f"{children} (runner runs --parent {run.id})"),
    ]
    latest = ((one.id, one.attempts[-1]) for one in run.processes if one.attempts)
    lines += [
        ("waiting", f"{name}: {attempt.summary}")
        for name, attempt in latest
        if attempt.summary and attempt.ended_at is None
    ]
    values = [f"{name} = {as_text(value)[:200]}" for name, value in run.values.items()]
    if len(values) > _MAX_VALUES_SHOWN:
        values[_MAX_VALUES_SHOWN:] = [f"and {len(values) - _MAX_VALUES_SHOWN} more: see --json"]
    lines += [("" if index else "values", value) for index, value in enumerate(values)]
    for label, text in lines:
        if text:
            click.echo(f"  {label:<10} {' '.join(printable(text).splitlines())}")


def _process_rows(process: ProcessInRun) -> list[tuple[object, ...]]:
    if not process.attempts:
        return [(process.id, None, process.status, None, None, None, process.error)]
    *earlier, last = process.attempts
    # A process can still fail after its attempt, or wait: through its child runs.
    if last.status == "success":
        last = replace(last, status=process.status, error=process.error)
    return [
        (
            process.id,
            one.number if earlier else None,
            one.status,
            local_time(one.started_at),
            took(one.seconds),
            one.code,
            one.error,
        )
        for one in (*earlier, last)
    ]
