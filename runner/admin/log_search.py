"""Searching the logs of all runs for a text."""

import contextlib
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial
from typing import Annotated, NamedTuple

from runner.admin.context import Context
from runner.admin.lookup import find_chain, visible_chains
from runner.engine.definitions import item_chain_id
from runner.expressions.secrets import Secrets
from runner.plan.business_dates import day_of
from runner.sdk.api import IsoTime
from runner.sdk.errors import InvalidError
from runner.store.db.connect import Connection
from runner.store.queries import history, log_search
from runner.timing.durations import parse_duration
from runner.timing.instants import iso_millis, parse_instant

MAX_MATCHES = 10_000
_MAX_TEXT_LENGTH = 1000
_MAX_LINE_BYTES = 2**16
"""A longer line is searched in parts."""
_SHOWN_LENGTH = 500
_PAGE_BYTES = 2**22
_MIN_PAGE, _MAX_PAGE = 16, 2000


@dataclass
class LogMatch:
    """A line of a log that holds the text."""

    run_id: str
    chain: str
    process: str
    stream: str
    at: IsoTime
    line: Annotated[str, "Of a long line, the part around the text."]


@dataclass
class LogMatches:
    """The lines that hold a text: the newest run's first, and within a run the last first."""

    matches: list[LogMatch]
    has_more: Annotated[bool, "Whether there are older ones beyond the limit."]


class _Line(NamedTuple):
    run: int
    attempt: int
    stream: str
    at: float
    text: str


async def search_logs(
    context: Context,
    text: str,
    *,
    chain_id: str | None = None,
    since: str | None = None,
    ignore_case: bool = False,
    limit: int = 100,
) -> LogMatches:
    """Return the newest lines that hold a text. A chain's lines include those of its loops."""
    if not text or "\n" in text or len(text) > _MAX_TEXT_LENGTH:
        raise InvalidError(
            f"the text to find must be one line of 1 to {_MAX_TEXT_LENGTH} characters"
        )
    store = context.store
    start = None if since is None else _read_since(since, context.project.zone, store.now())
    chains = await store.read(partial(_chains_to_search, context=context, chain_id=chain_id))
    scan = _Scan(text, context.project.secrets, ignore_case=ignore_case, limit=limit + 1)
    # A page at a time, so that no reader's thread and no snapshot of the store is held for long.
    while await store.read(partial(scan.read_page, chains=chains, since=start)):
        pass
    lines = scan.found[:limit]
    sources = await store.read(partial(log_search.sources, numbers={line.run for line in lines}))
    matches = [
        LogMatch(*source, line.stream, iso_millis(line.at), line.text)
        for line in lines
        if (source := sources.get((line.run, line.attempt)))  # unless it was pruned meanwhile
    ]
    return LogMatches(matches, has_more=len(scan.found) > limit)


def _read_since(written: str, zone: tzinfo, now: float) -> float:
    """Read a date, a time, or a duration back from now."""
    with contextlib.suppress(ValueError):
        return parse_instant(str(day_of(written, zone, now) or written), zone)
    with contextlib.suppress(ValueError):
        if written.strip()[-1:].isalpha():
            return now - parse_duration(written)
    raise InvalidError(
        f'{written!r} is not a time, such as "2h", "yesterday" or "2030-01-31T09:00"'
    )


def _chains_to_search(
    connection: Connection, context: Context, chain_id: str | None
) -> list[str] | None:
    if chain_id is None:
        return visible_chains(connection, context)
    if not (context.may_see(chain_id) and history.has_runs(connection, chain_id)):
        find_chain(context.project, chain_id)  # a removed chain still has its history
    chain = context.project.chains.get(chain_id)
    loops = chain.item_chains if chain else ()
    return [chain_id, *(item_chain_id(chain_id, loop) for loop in loops)]


class _Scan:
    """One search, which reads backwards. A line may lie across several chunks."""

    def __init__(self, text: str, secrets: Secrets, *, ignore_case: bool, limit: int) -> None:
        self.found: list[_Line] = []
        self._secrets, self._limit, self._ignores_case = secrets, limit, ignore_case
        self._text = text.lower() if ignore_case else text
        self._bytes = self._text.encode(errors="surrogateescape")
        self._position: tuple[int, int] | None = None
        self._page_size = _MIN_PAGE
        self._run = 0
        self._line_ends: dict[tuple[int, str], tuple[float, bytes]] = {}
        """For each attempt and stream of the run, a line whose start is not known yet."""

    def read_page(
        self, connection: Connection, chains: list[str] | None, since: float | None
    ) -> bool:
        """Search the next chunks. Returns whether to go on."""
        chunks = log_search.chunks_before(
            connection, self._position, chains=chains, since=since, limit=self._page_size
        )
        size = 1
        for run, _, attempt, stream, at, data in chunks:
            if run != self._run:
                self._end_run()
                self._run = run
            size += len(data)
            self._take(attempt, stream, at, data)
            if len(self.found) >= self._limit:
                return False
        if len(chunks) < self._page_size:
            self._end_run()
            return False
        self._position = chunks[-1][0], chunks[-1][1]
        fitting = len(chunks) * _PAGE_BYTES // size
        self._page_size = max(_MIN_PAGE, min(fitting, 4 * self._page_size, _MAX_PAGE))
        return True

    def _take(self, attempt: int, stream: str, at: float, data: bytes) -> None:
        if later := self._line_ends.get((attempt, stream)):
            data += later[1]
        end, _, lines = data.partition(b"\n")
        self._search(attempt, stream, at, lines)
        if len(end) > _MAX_LINE_BYTES:
            self._search(attempt, stream, at, end)
            end = end[: len(self._bytes) - 1]
        self._line_ends[attempt, stream] = at, end

    def _end_run(self) -> None:
        for (attempt, stream), (at, line) in self._line_ends.items():
            self._search(attempt, stream, at, line)
        self._line_ends.clear()

    def _may_hold(self, data: bytes) -> bool:
        if not self._ignores_case:
            return self._bytes in data
        if self._text.isascii():
            return self._bytes in data.lower()
        return self._text in data.decode(errors="replace").lower()

    def _search(self, attempt: int, stream: str, at: float, lines: bytes) -> None:
        if not self._may_hold(lines):
            return
        for raw in filter(self._may_hold, reversed(lines.split(b"\n"))):
            # Masked first, or a search could spell out what became a secret after it was logged.
            line = self._secrets.mask_bytes(raw).decode(errors="replace").rstrip("\r")
            start = (line.lower() if self._ignores_case else line).find(self._text)
            if start >= 0:
                self.found.append(_Line(self._run, attempt, stream, at, _around(line, start)))
            if len(self.found) >= self._limit:
                return


def _around(line: str, position: int) -> str:
    start = max(0, min(position - _SHOWN_LENGTH // 4, len(line) - _SHOWN_LENGTH))
    end = start + _SHOWN_LENGTH
    return "…" * (start > 0) + line[start:end] + "…" * (end < len(line))
