"""Commands that show what is planned and what ran. They work with or without a daemon."""

import asyncio
import codecs
import sys
from collections import defaultdict
from functools import partial

import click

from runner.admin import chains as chain_listing
from runner.admin import history, instance
from runner.admin.context import Context
from runner.app.terminal import coloured, printable
from runner.cli.completion import complete_chain, run_argument
from runner.cli.operator import operate
from runner.cli.options import project_options
from runner.cli.output import json_option, local_time, print_json, print_table
from runner.expressions.values import Json
from runner.expressions.values import show as as_text
from runner.plan.load import LoadOptions
from runner.timing.durations import brief

_FOLLOW_EVERY = 0.1
_SHOWN_LOG_LINES = 10
_MAX_VALUES_SHOWN = 20


def took(subject: Json) -> str:
    return "" if subject["seconds"] is None else brief(subject["seconds"])


@click.command()
@click.argument("search", default="")
@click.option("--state", type=click.Choice(chain_listing.STATES), help="Only chains in this state.")
@project_options
@json_option
def chains(search: str, state: str | None, options: LoadOptions, as_json: bool) -> None:
    """List the chains: state, last run and next run."""
    listed = operate(options, partial(chain_listing.list_chains, search=search, state=state))[
        "chains"
    ]
    if as_json:
        return print_json(listed)
    rows = (
        (
            one["id"],
            one["state"],
            one["queued"] or None,
            one["last_run"] and one["last_run"]["status"],
            one["last_run"] and local_time(one["last_run"]["ended_at"]),
            local_time(one["next_run"]),
            ", ".join([t["type"] for t in one["triggers"]] + [f"after {c}" for c in one["after"]]),
            one["description"] or (one["name"] != one["id"] and one["name"]) or None,
        )
        for one in listed
    )
    headings = (
        "CHAIN",
        "STATE",
        "QUEUED",
        "LAST RUN",
        "ENDED",
        "NEXT RUN",
        "STARTED BY",
        "DESCRIPTION",
    )
    return print_table(headings, rows, if_empty="no chains")


@click.command()
@click.argument("chain", required=False, shell_complete=complete_chain)
@click.option("--status", type=click.Choice(history.STATUSES), help="Only runs with this status.")
@click.option("--limit", type=click.IntRange(1, 10**9), default=20, show_default=True)
@click.option("--before", metavar="RUN", help="Only runs older than this one.")
@click.option("--parent", metavar="RUN", help="Only the child runs of this one.")
@click.option("--all", "include_quiet", is_flag=True, help="Also the passing checks of monitors.")
@project_options
@json_option
def runs(chain: str | None, options: LoadOptions, as_json: bool, **filters: Json) -> None:
    """List runs and skipped firings, newest first.

    \b
    Examples:
      runner runs BACKUP --limit 5
      runner runs --status failed
    """
    listed = operate(options, lambda e: history.list_runs(e, chain, **filters), needs_plan=False)
    if as_json:
        return print_json(listed)
    rows = (
        (
            run["id"],
            run["chain"],
            run["status"],
            run["trigger"],
            local_time(run["started_at"] or run["created_at"]),
            took(run),
            run["count"] if run["count"] > 1 else None,
            run["reason"],
        )
        for run in listed
    )
    headings = "RUN", "CHAIN", "STATUS", "TRIGGER", "WHEN", "TOOK", "FIRINGS", "REASON"
    return print_table(headings, rows, if_empty="no runs")


@click.command()
@run_argument
@project_options
@json_option
def show(run: str, options: LoadOptions, as_json: bool) -> None:
    """Show a run: its values, its attempts, and why it failed.

    RUN is a run's id, or just its start.
    """

    async def gather(context: Context) -> tuple[Json, dict[str, bytes]]:
        shown, tails = await history.show_run(context, run), {}
        for process in [one for one in shown["processes"] if one["status"] == "failed"][:3]:
            page = await history.read_log(
                context, shown["id"], process=process["id"], tail_bytes=4096
            )
            last = [chunk for chunk in page.chunks if chunk.attempt == page.chunks[-1].attempt]
            tails[process["id"]] = b"".join(chunk.data for chunk in last)[-4096:]
        return shown, tails

    shown, tails = operate(options, gather, needs_plan=False)
    if as_json:
        return print_json(shown)
    _print_summary(shown)
    if shown["processes"]:
        click.echo()
        rows = [row for process in shown["processes"] for row in _process_rows(process)]
        print_table(("PROCESS", "TRY", "STATUS", "STARTED", "TOOK", "CODE", "ERROR"), rows)
    for process_id, tail in tails.items():
        if lines := printable(tail.decode(errors="replace")).splitlines()[-_SHOWN_LOG_LINES:]:
            click.secho(f"\nLast output of {process_id}:", bold=True)
            click.echo("\n".join(f"  {line}" for line in lines))
    if shown["status"] in ("failed", "killed"):
        click.echo(f"\nTo go on from where it stopped: runner resume {shown['id']}")
    return None


def _print_summary(run: Json) -> None:
    click.echo(f"{click.style(run['chain'], bold=True)} {run['id']} {coloured(run['status'])}")
    children = ", ".join(f"{count} {status}" for status, count in run["children"].items())
    lines = [
        ("reason", run["reason"]),
        ("trigger", run["trigger"]),
        ("caused by", run["cause"]),
        ("scheduled", local_time(run["scheduled_at"])),
        ("started", local_time(run["started_at"])),
        ("took", took(run)),
        ("children", children and f"{children} (runner runs --parent {run['id']})"),
    ]
    values = [f"{name} = {as_text(value)[:200]}" for name, value in run["values"].items()]
    if len(values) > _MAX_VALUES_SHOWN:
        values[_MAX_VALUES_SHOWN:] = [f"and {len(values) - _MAX_VALUES_SHOWN} more: see --json"]
    lines += [("" if index else "values", value) for index, value in enumerate(values)]
    for label, text in lines:
        if text:
            click.echo(f"  {label:<10} {' '.join(printable(text).splitlines())}")


def _process_rows(process: Json) -> list[tuple[object, ...]]:
    *earlier, last = process["attempts"] or [defaultdict(lambda: None)]
    # A process can still fail after its attempt, or wait: through its child runs.
    if last["status"] in (None, "success"):
        last = defaultdict(lambda: None, last | {key: process[key] for key in ("status", "error")})
    return [
        (
            process["id"],
            one["number"] if earlier else None,
            one["status"],
            local_time(one["started_at"]),
            took(one),
            one["code"],
            one["error"],
        )
        for one in (*earlier, last)
    ]


@click.command()
@run_argument
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the run ends.")
@click.option("--process", metavar="ID", help="Only this process, without prefixes.")
@project_options
def logs(run: str, follow: bool, process: str | None, options: LoadOptions) -> None:
    """Print what a run's processes wrote. With several, each line names its process."""

    async def stream(context: Context) -> None:
        shown = await history.show_run(context, run)
        printer, after = _LogPrinter(prefixed=process is None and len(shown["processes"]) > 1), 0
        while True:
            page = await history.read_log(context, shown["id"], after=after, process=process)
            after = page.after
            for chunk in page.chunks:
                printer.print(chunk)
            sys.stdout.buffer.flush()
            if page.is_complete or not (page.has_more or follow):
                return
            if not page.has_more:
                await asyncio.sleep(_FOLLOW_EVERY)

    operate(options, stream, needs_plan=False)


class _LogPrinter:
    """Into a pipe, bytes go as they were written. A terminal gets no control characters."""

    def __init__(self, *, prefixed: bool) -> None:
        self._prefixed = prefixed
        self._decoders: Json = defaultdict(
            partial(codecs.getincrementaldecoder("utf-8"), "replace")
        )
        self._open_line: int | None = None
        self._is_terminal = sys.stdout.isatty()

    def print(self, chunk: history.LogChunk) -> None:
        data = chunk.data
        if self._is_terminal:
            data = printable(self._decoders[chunk.attempt, chunk.stream].decode(data)).encode()
        if self._prefixed and data:
            prefix, ends_line = f"{chunk.process} | ".encode(), data.endswith(b"\n")
            start = {None: prefix, chunk.attempt: b""}.get(self._open_line, b"\n" + prefix)
            data = (
                start + data.removesuffix(b"\n").replace(b"\n", b"\n" + prefix) + b"\n" * ends_line
            )
            self._open_line = None if ends_line else chunk.attempt
        sys.stdout.buffer.write(data)


@click.command()
@project_options
@json_option
def nodes(options: LoadOptions, as_json: bool) -> None:
    """List the daemons and workers. It warns of groups that no worker serves."""

    async def gather(context: Context) -> tuple[Json, Json]:
        return await instance.list_nodes(context), await instance.list_groups(context)

    listed, groups = operate(options, gather, needs_plan=False)
    if as_json:
        print_json(listed)
    else:
        keys = "id", "role", "state", "host", "pid", "version", "running"
        rows = (
            [*(n[k] for k in keys), local_time(n["started_at"]), ", ".join(n["groups"])]
            for n in listed
        )
        print_table(
            [*map(str.upper, keys), "SINCE", "GROUPS"], rows, if_empty="no daemon is running"
        )
    for group in groups if listed else ():
        if not group["workers"]:
            message = (
                f"group {group['name']} has no live worker, and {group['queued']} attempt(s) wait"
            )
            click.echo(f"warning: {message}", err=True)
