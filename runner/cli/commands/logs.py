"""`runner logs`."""

import asyncio
import codecs
import sys
from collections import defaultdict
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import click

from runner.admin import history
from runner.admin.context import Context
from runner.admin.logs import item_logs, read_log
from runner.app.terminal import printable
from runner.cli.about import about_run
from runner.cli.log_search import print_matches, search_options
from runner.cli.operate import operate
from runner.cli.options import complete_run, project_options
from runner.expressions.values import Json
from runner.plan.load import LoadOptions
from runner.store.queries.logs import LogChunk

_POLL_SECONDS = 0.1


@click.command()
@click.argument("run", required=False, shell_complete=complete_run)
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the run ends.")
@click.option("--process", metavar="ID", help="Print only this process's output, without prefixes.")
@search_options
@project_options
def logs(
    run: str | None, follow: bool, process: str | None, options: LoadOptions, **search: Any
) -> None:
    """Print what a run's processes wrote. With several, each line names its process.

    The output of the items of a for_each comes last, in their order. With --grep and no RUN, it
    searches the logs of all runs.
    """
    if run is None and not (follow or process):
        return print_matches(options, **search)
    if run is None or any(search.values()):
        raise click.UsageError("name a RUN, or search all runs with --grep, but not both")

    async def stream(context: Context) -> None:
        shown = await history.show_run(context, run)
        for one in shown.processes:
            if one.call and one.attempts and process in (None, one.id):
                listing = f"runner runs --parent {shown.id} --process {one.id}"
                click.echo(f"the output of {one.id} is in the runs it called: {listing}", err=True)
        printer = _LogPrinter(prefixed=process is None and len(shown.processes) > 1)
        async for chunk in _chunks(context, shown.id, process, follow=follow):
            printer.print(chunk, chunk.process)
        last = None
        async for item, name, chunk in item_logs(context, shown.id, process):
            if item != last:
                printer.end_line()
                printer, last = _LogPrinter(prefixed=process is None), item
            printer.print(chunk, name)

    return operate(options, stream, needs_plan=False, about=about_run(run))


async def _chunks(
    context: Context, run_id: str, process: str | None, *, follow: bool
) -> AsyncIterator[LogChunk]:
    after = 0
    while True:
        page = await read_log(context, run_id, after=after, process=process)
        after = page.after
        for chunk in page.chunks:
            yield chunk
        sys.stdout.buffer.flush()
        if page.is_complete or not (page.has_more or follow):
            return
        if not page.has_more:
            await asyncio.sleep(_POLL_SECONDS)


class _LogPrinter:
    """Prints chunks: into a pipe as they were written, to a terminal without control characters."""

    def __init__(self, *, prefixed: bool) -> None:
        self._prefixed = prefixed
        self._decoders: Json = defaultdict(
            partial(codecs.getincrementaldecoder("utf-8"), "replace")
        )
        self._open_line: int | None = None
        self._is_terminal = sys.stdout.isatty()

    def print(self, chunk: LogChunk, name: str) -> None:
        data = chunk.data
        if self._is_terminal:
            data = printable(self._decoders[chunk.attempt, chunk.stream].decode(data)).encode()
        if self._prefixed and data:
            prefix, ends_line = f"{name} | ".encode(), data.endswith(b"\n")
            start = {None: prefix, chunk.attempt: b""}.get(self._open_line, b"\n" + prefix)
            data = (
                start + data.removesuffix(b"\n").replace(b"\n", b"\n" + prefix) + b"\n" * ends_line
            )
            self._open_line = None if ends_line else chunk.attempt
        sys.stdout.buffer.write(data)

    def end_line(self) -> None:
        if self._open_line is not None:
            sys.stdout.buffer.write(b"\n")
