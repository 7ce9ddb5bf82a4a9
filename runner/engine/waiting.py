"""Waiting for runs to end."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from runner.engine.events import Event
from runner.store import runs
from runner.store.runs import RunRow

if TYPE_CHECKING:
    from runner.engine.engine import Engine


class Waiters:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._waiting: dict[str, set[asyncio.Event]] = {}
        self._is_open = True

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        with self._engine.events.listening(self._hear):
            yield

    async def wait(self, run_id: str, timeout: float | None) -> RunRow:
        """The run once it has ended, or as it stands after `timeout` seconds or `dismiss`."""
        news, waiters = asyncio.Event(), self._waiting.setdefault(run_id, set())
        waiters.add(news)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    while (row := await self._read(run_id)).ended_at is None and self._is_open:
                        await news.wait()
                        news.clear()
                    return row
            return await self._read(run_id)
        finally:
            waiters.remove(news)
            if not waiters:
                del self._waiting[run_id]

    def dismiss(self) -> None:
        self._is_open = False
        self._hear(Event("changed"))

    async def _read(self, run_id: str) -> RunRow:
        row = await self._engine.store.write(lambda tx: runs.by_id(tx, run_id))
        if row is None:
            raise LookupError(f"there is no run {run_id}")
        return row

    def _hear(self, event: Event) -> None:
        if event.kind == "changed":
            for news in (one for waiters in self._waiting.values() for one in waiters):
                news.set()
        elif event.kind == "run" and event.status not in ("queued", "running"):
            for news in self._waiting.get(event.run_id, ()):
                news.set()
