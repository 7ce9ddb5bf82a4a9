"""`runner show`."""

from dataclasses import replace

import click

from runner.admin import history
from runner.admin.context import Context
from runner.admin.history import RunDetails
from runner.admin.logs import last_output
from runner.admin.processes import ProcessInRun
from runner.app.terminal import coloured, printable
from runner.cli.operate import operate
from runner.cli.options import project_options, run_argument
from runner.cli.output import json_option, local_time, print_json, print_table, took
from runner.expressions.values import show as as_text
from runner.plan.load import LoadOptions

_HEADINGS = "PROCESS", "TRY", "STATUS", "STARTED", "TOOK", "CPU", "MEMORY", "CODE", "ERROR"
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
        print_table(_HEADINGS, rows)
    for process_id, tail in tails.items():
        if lines := printable(tail.decode(errors="replace")).splitlines()[-_SHOWN_LOG_LINES:]:
            click.secho(f"\nLast output of {process_id}:", bold=True)
            click.echo("\n".join(f"  {line}" for line in lines))
    if shown.status in ("failed", "killed"):
        click.echo(f"\nTo go on from where it stopped: runner resume {shown.id}")
        if shown.is_outdated:
            click.echo(f"{shown.chain} has been changed since: a resume keeps the old commands")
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
    for wait in run.waiting:
        until = f" until {local_time(wait.until)}" if wait.until else ""
        lines.append(("waiting", ": ".join(filter(None, (wait.process, wait.what))) + until))
    for fault in run.notification_faults:
        event = f"{fault.event} of {fault.process}" if fault.process else fault.event
        lines.append(("not sent", f"{event} to {fault.notifier}: {fault.error}"))
    values = [f"{name} = {as_text(value)[:200]}" for name, value in run.values.items()]
    if len(values) > _MAX_VALUES_SHOWN:
        values[_MAX_VALUES_SHOWN:] = [f"and {len(values) - _MAX_VALUES_SHOWN} more: see --json"]
    lines += [("" if index else "values", value) for index, value in enumerate(values)]
    for label, text in lines:
        if text:
            click.echo(f"  {label:<10} {' '.join(printable(text).splitlines())}")


def _process_rows(process: ProcessInRun) -> list[tuple[object, ...]]:
    if not process.attempts:
        return [(process.id, None, process.status, *[None] * 5, process.error)]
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
            took(one.cpu_seconds),
            one.peak_memory_bytes and f"{one.peak_memory_bytes / 2**20:.0f} MB",
            one.code,
            one.error,
        )
        for one in (*earlier, last)
    ]
