"""Server-sent events: their format, and waking the streams that are open."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator

from starlette.responses import StreamingResponse

from runner.servers.errors import RefusalError

EVENT_STREAM = "text/event-stream"
HEARTBEAT = b":\n\n"
HEARTBEAT_SECONDS = 15.0
"""Proxies drop a connection that is silent for long."""

_MAX_OPEN = 1000


def frame(name: str, data: bytes = b"{}", event_id: int | None = None) -> bytes:
    """Return one event as it is sent. `data` is JSON on one line."""
    position = b"" if event_id is None else b"id: %d\n" % event_id
    return b"%bevent: %b\ndata: %b\n\n" % (position, name.encode(), data)


class Streams:
    """The open event streams. It limits their number, and ends them when the daemon stops."""

    def __init__(self) -> None:
        self.is_open = True
        self._waiting: set[asyncio.Event] = set()

    def respond(self, frames: AsyncIterator[bytes]) -> StreamingResponse:
        if len(self._waiting) >= _MAX_OPEN:
            raise RefusalError(429, f"{_MAX_OPEN} event streams are open already")
        return StreamingResponse(frames, 200, {"x-accel-buffering": "no"}, EVENT_STREAM)

    @contextlib.contextmanager
    def joined(self) -> Iterator[asyncio.Event]:
        """Count a stream as open, and yield the event that wakes it. `close` sets that event."""
        wake = asyncio.Event()
        self._waiting.add(wake)
        try:
            yield wake
        finally:
            self._waiting.remove(wake)

    def close(self) -> None:
        self.is_open = False
        for wake in self._waiting:
            wake.set()
