"""`runner show`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import click

from runner.admin import history
from runner.admin.context import Context
from runner.admin.history import RunDetails
from runner.admin.logs import last_output
from runner.admin.processes import ProcessInRun
from runner.admin.results import as_text
from runner.app.terminal import coloured, printable
from runner.cli.about import about_run
from runner.cli.operate import operate
from runner.cli.options import project_options, run_argument
from runner.cli.output import json_option, local_time, print_json, print_table, took
from runner.expressions.values import Json
from runner.plan.load import LoadOptions

_HEADINGS = "PROCESS", "TRY", "STATUS", "STARTED", "TOOK", "CPU", "MEMORY", "CODE", "ERROR"
_MAX_LOGS_SHOWN = 3
_TAIL_BYTES = 4096
_SHOWN_LOG_LINES = 10
_MAX_VALUES_SHOWN = 20
_MAX_ROUNDS_SHOWN = 5


@click.command()
@run_argument
@project_options
@json_option
def show(run: str, options: LoadOptions, as_json: bool) -> None:
    """Show a run and its attempts, and why it failed or waits.

    RUN is a run's id, or just its start.
    """

    async def gather(context: Context) -> tuple[RunDetails, dict[str, bytes]]:
        shown = await history.show_run(context, run)
        return shown, {} if as_json else await _tails(context, shown)

    shown, tails = operate(options, gather, needs_plan=False, about=about_run(run))
    if as_json:
        return print_json(shown)
    click.echo(f"{click.style(shown.chain, bold=True)} {shown.id} {coloured(shown.status)}")
    for label, text in _summary(shown):
        if text:
            click.echo(f"  {label:<10} {' '.join(printable(text).splitlines())}")
    if shown.processes:
        click.echo()
        print_table(_HEADINGS, [row for one in shown.processes for row in _process_rows(one)])
    for source, tail in tails.items():
        if lines := printable(tail.decode(errors="replace")).splitlines()[-_SHOWN_LOG_LINES:]:
            click.secho(f"\nLast output of {source}:", bold=True)
            click.echo("\n".join(f"  {line}" for line in lines))
    if shown.can_resume:
        click.echo(f"\nTo go on from where it stopped: runner resume {shown.id}")
        if shown.is_outdated:
            click.echo(
                f"{shown.chain} has been changed since: add --latest to use the current plan"
            )
    return None


async def _tails(context: Context, run: RunDetails, where: str = "") -> dict[str, bytes]:
    """Return the last output of what failed. For a call or a loop, that is in a child run."""
    tails: dict[str, bytes] = {}
    for process in (one for one in run.processes if one.status == "failed"):
        if len(tails) >= _MAX_LOGS_SHOWN:
            break
        if not (process.call or process.for_each):
            tails[process.id + where] = await last_output(context, run.id, process.id, _TAIL_BYTES)
            continue
        failed = await history.list_runs(
            context, parent=run.id, process=process.id, status="failed", limit=1
        )
        for child in failed:
            below = await history.show_run(context, child.id)
            tails |= await _tails(context, below, f" in run {child.id}")
    return tails


def _summary(run: RunDetails) -> Iterator[tuple[str, str | None]]:
    yield "reason", run.reason
    yield "trigger", run.trigger
    yield "started by", run.started_by
    yield "caused by", run.cause
    yield "scheduled", local_time(run.scheduled_at)
    yield "started", local_time(run.started_at)
    yield "took", took(run.seconds)
    yield "times out", local_time(run.deadline)
    if run.children:
        yield "children", f"{_counted(run.children)} (runner runs --parent {run.id})"
    for one in run.processes:
        if one.items:
            listing = f"runner runs --parent {run.id} --process {one.id}"
            counts = _counted(one.items.counts) or "none"
            yield "items", f"{one.id}: {counts}, of {one.items.total} ({listing})"
        elif one.called_run:
            yield "call", f"{one.id}: {one.call} (runner show {one.called_run})"
    for wait in run.waiting:
        until = f" until {local_time(wait.until)}" if wait.until else ""
        yield "waiting", ": ".join(filter(None, (wait.process, wait.what))) + until
    for asked in run.waiting_for or ():
        yield "approval", f"{asked.process}: {asked.message} (runner approve {asked.run_id})"
    for fault in run.notification_faults:
        event = f"{fault.event} of {fault.process}" if fault.process else fault.event
        yield "not sent", f"{event} to {fault.notifier}: {fault.error}"
    yield from _named("values", run.values)
    yield from _named("results", {p.id: p.result for p in run.processes if p.result is not None})
    if run.result is not None:
        yield "result", as_text(run.result)[:200]


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {status}" for status, count in counts.items())


def _named(label: str, values: Mapping[str, Json]) -> Iterator[tuple[str, str]]:
    lines = [f"{name} = {as_text(value)[:200]}" for name, value in values.items()]
    if len(lines) > _MAX_VALUES_SHOWN:
        lines[_MAX_VALUES_SHOWN:] = [f"and {len(lines) - _MAX_VALUES_SHOWN} more: see --json"]
    return (("" if index else label, line) for index, line in enumerate(lines))


def _process_rows(process: ProcessInRun) -> list[tuple[object, ...]]:
    name = f"{process.id} (finally)" if process.final else process.id
    if marked := process.done_by_hand:
        note = ": ".join(filter(None, (f"by {marked.by}", marked.note)))
        return [(name, None, "done by hand", *[None] * 5, note)]
    if not process.attempts:
        return [(name, None, process.status, *[None] * 5, process.error)]
    *earlier, last = process.attempts[-_MAX_ROUNDS_SHOWN if process.repeat else 0 :]
    # A process can still fail after its attempt, or wait: through its child runs.
    if last.status == "success":
        last = replace(last, status=process.status, error=process.error)
    return [
        (
            name,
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
