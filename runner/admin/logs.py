"""Reading a run's log, a page at a time."""

from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from runner.admin.context import Context
from runner.admin.lookup import find_run
from runner.engine.definitions import Definitions
from runner.sdk.errors import NotFoundError
from runner.store.db.connect import Connection
from runner.store.queries import history, logs
from runner.store.queries.logs import LogChunk

_PAGE_BYTES = 2**21
_PAGE_CHUNKS = 1000
_PAGE_ITEMS = 500


@dataclass(frozen=True)
class LogPage:
    """Consecutive chunks of a run's log."""

    run_id: str
    chunks: list[LogChunk]
    after: int
    """Pass it to get the next page."""
    has_more: bool
    """The next page is there already."""
    is_complete: bool
    """The run has ended and this is its last page."""
    skipped_bytes: int = 0
    """What `tail_bytes` left out."""


async def read_log(
    context: Context,
    run_id: str,
    *,
    after: int = 0,
    process: str | None = None,
    tail_bytes: int | None = None,
) -> LogPage:
    """Return about 2 MB of a run's log. `tail_bytes` skips to roughly that much before its end."""

    def query(connection: Connection) -> LogPage:
        row = find_run(connection, run_id, context.may_see)
        if process is not None and not after:
            chain = Definitions().find(context.project, row, lambda: connection)
            if chain and process not in chain.processes:
                raise NotFoundError(f"run {row.id} has no process {process!r}")
        start, skipped = after, 0
        if tail_bytes is not None:
            newest = logs.sizes(connection, row.seq, process, after=after, newest_first=True)
            start = _last_within(newest, tail_bytes, after + 1) - 1
            skipped = sum(size for seq, size in newest if seq <= start)
        found = logs.sizes(connection, row.seq, process, after=start, limit=_PAGE_CHUNKS + 1)
        end = _last_within(found[:_PAGE_CHUNKS], _PAGE_BYTES, start)
        has_more = bool(found) and found[-1][0] > end
        chunks = logs.chunks(connection, row.seq, process, after=start, last=end)
        is_complete = row.ended_at is not None and not has_more
        return LogPage(row.id, chunks, end, has_more, is_complete, skipped)

    return await context.store.read(query)


async def item_logs(
    context: Context, run_id: str, process: str | None
) -> AsyncIterator[tuple[int, str, LogChunk]]:
    """Yield the output of a run's loops in order, with each item's run and name, such as `P[0]`."""
    read = context.store.read
    items = await read(lambda c: history.item_runs(c, find_run(c, run_id).seq))
    names = {run: f"{name}[{at}]" for run, name, at in items if process in (None, name)}
    runs = list(names)
    for first in range(0, len(runs), _PAGE_ITEMS):
        places = {run: place for place, run in enumerate(runs[first : first + _PAGE_ITEMS])}
        sizes = await read(partial(logs.sizes_in_runs, runs=list(places)))
        unread = sorted((places[run], seq, run, size) for run, seq, size in sizes)
        while unread:
            counted = enumerate((size for *_, size in unread[:_PAGE_CHUNKS]), 1)
            count = _last_within(counted, _PAGE_BYTES, 0)
            page, unread = unread[:count], unread[count:]
            chunks = await read(partial(logs.numbered, numbers=[seq for _, seq, *_ in page]))
            for _, seq, run, _ in page:
                if seq in chunks:
                    yield run, names[run], chunks[seq]


async def last_output(context: Context, run_id: str, process: str, size: int) -> bytes:
    """Return the last `size` bytes that a process wrote, all from one attempt."""
    chunks = (await read_log(context, run_id, process=process, tail_bytes=size)).chunks
    return b"".join(one.data for one in chunks if one.attempt == chunks[-1].attempt)[-size:]


def _last_within(sizes: Iterable[Sequence[int]], budget: int, if_none: int) -> int:
    """Return the number of the chunk at which a budget of bytes is used up."""
    last = if_none
    for last, size in sizes:  # noqa: B007
        budget -= size
        if budget <= 0:
            break
    return last
