"""Waiting for runs to end."""

import asyncio
import contextlib
from contextlib import AbstractContextManager

from runner.engine.events import ChangedEvent, Event
from runner.node.events import EventBus
from runner.node.tasks import woken
from runner.sdk.events import RunEvent
from runner.store.queries import runs
from runner.store.queries.runs import RunRow
from runner.store.store import Store


class Waiters:
    """Those who wait for a run, such as a request that is answered with its result."""

    def __init__(self, store: Store, events: EventBus) -> None:
        self._store = store
        self._events = events
        self._waiting: dict[str, set[asyncio.Event]] = {}
        self._is_open = True

    def listening(self) -> AbstractContextManager[None]:
        return self._events.listening(self._hear)

    async def wait(self, run_id: str, timeout: float | None) -> RunRow:
        """The run once it has ended, or as it stands after `timeout` seconds or `dismiss`."""
        wake, waiters = asyncio.Event(), self._waiting.setdefault(run_id, set())
        waiters.add(wake)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    while (row := await self._read(run_id)).ended_at is None and self._is_open:
                        await woken(wake, None)
                    return row
            return await self._read(run_id)
        finally:
            waiters.remove(wake)
            if not waiters:
                del self._waiting[run_id]

    def dismiss(self) -> None:
        """End every wait now, as the daemon is stopping."""
        self._is_open = False
        self._hear(ChangedEvent())

    async def _read(self, run_id: str) -> RunRow:
        row = await self._store.write(lambda tx: runs.by_id(tx, run_id))
        if row is None:
            raise LookupError(f"there is no run {run_id}")
        return row

    def _hear(self, event: Event) -> None:
        if isinstance(event, ChangedEvent):
            for wake in (one for waiters in self._waiting.values() for one in waiters):
                wake.set()
        elif isinstance(event, RunEvent) and event.status not in ("queued", "running"):
            for wake in self._waiting.get(event.run_id, ()):
                wake.set()
