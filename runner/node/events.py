"""Handing committed events to whoever listens in this process, and to observer plugins."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import TypeAlias

from runner.engine.events import ChangedEvent, Event
from runner.node.tasks import STOP_TIMEOUT, Supervisor, cancel, is_cancelling
from runner.sdk.events import AttemptEvent, Observer, RunEvent

log = logging.getLogger("runner.engine")

Listener: TypeAlias = Callable[[Event], object]

_MAX_UNOBSERVED = 100_000


class EventBus:
    """Calls listeners on the event loop. They must not block."""

    def __init__(self) -> None:
        self._listeners: tuple[tuple[Listener, bool], ...] = ()
        self._wakes: list[asyncio.Event] = []

    @contextlib.contextmanager
    def listening(self, listener: Listener, *, own_only: bool = False) -> Iterator[None]:
        """Hear events inside the block. `own_only` leaves out what other nodes commit."""
        entry = listener, own_only
        self._listeners += (entry,)
        try:
            yield
        finally:
            self._listeners = tuple(other for other in self._listeners if other is not entry)

    @contextlib.contextmanager
    def on_change(self, wake: asyncio.Event) -> Iterator[None]:
        """Set `wake` on each `ChangedEvent` inside the block."""
        self._wakes.append(wake)
        try:
            yield
        finally:
            self._wakes.remove(wake)

    def publish(self, *events: Event, remote: bool = False) -> None:
        for wake in self._wakes if ChangedEvent in map(type, events) else ():
            wake.set()
        for listener, own_only in self._listeners:
            try:
                for event in () if remote and own_only else events:
                    listener(event)
            except Exception:
                log.exception("an event listener failed")


@contextlib.asynccontextmanager
async def observing(
    bus: EventBus, plugins: Callable[[], Sequence[type[Observer]]], tasks: Supervisor
) -> AsyncIterator[None]:
    """Feed the observer plugins. They are imported at the first event, and closed at the end."""
    feeds: list[_Feed] | None = None

    def hear(event: Event) -> None:
        nonlocal feeds
        if feeds is None:
            feeds = [_Feed(plugin, tasks) for plugin in plugins()]
        if feeds and isinstance(event, RunEvent | AttemptEvent):
            for feed in feeds:
                feed.put(event)

    try:
        with bus.listening(hear, own_only=True):
            yield
    finally:
        await asyncio.gather(*(feed.close() for feed in feeds or ()))


class _Feed:
    """One observer with a queue and a task of its own, so that it can hold up nothing else."""

    def __init__(self, plugin: type[Observer], tasks: Supervisor) -> None:
        self._plugin = plugin
        self._name = f"the observer {plugin.__name__}"
        self._queue: asyncio.Queue[RunEvent | AttemptEvent | None] = asyncio.Queue()
        self._task = tasks.start(self._name, self._serve())

    def put(self, event: RunEvent | AttemptEvent) -> None:
        if self._task.done():  # the observer could not be made
            return
        if self._queue.qsize() < _MAX_UNOBSERVED:
            self._queue.put_nowait(event)
        else:
            log.warning("%s is too slow, and misses events", self._name, extra={"once": True})

    async def close(self) -> None:
        self._queue.put_nowait(None)
        await asyncio.wait([self._task], timeout=STOP_TIMEOUT)
        await cancel([self._task])

    async def _serve(self) -> None:
        with self._reporting():
            observer = self._plugin()
            while event := await self._queue.get():
                with self._reporting():
                    await observer.on_event(event)
            await observer.close()

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if is_cancelling(error):
                raise
            log.error("%s failed: %r", self._name, error, extra={"once": True})
            log.debug("where it failed", exc_info=error)
