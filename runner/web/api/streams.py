"""Server-sent events: their spelling, and waking the streams that are open."""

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
    """`data` is JSON on one line."""
    position = b"" if event_id is None else b"id: %d\n" % event_id
    return b"%bevent: %b\ndata: %b\n\n" % (position, name.encode(), data)


async def wait_for_news(news: asyncio.Event, timeout: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            await news.wait()
    news.clear()


class Streams:
    def __init__(self) -> None:
        self.is_open = True
        self._waiting: set[asyncio.Event] = set()

    def respond(self, frames: AsyncIterator[bytes]) -> StreamingResponse:
        if len(self._waiting) >= _MAX_OPEN:
            raise RefusalError(429, f"{_MAX_OPEN} event streams are open already")
        return StreamingResponse(frames, 200, {"x-accel-buffering": "no"}, EVENT_STREAM)

    @contextlib.contextmanager
    def joined(self) -> Iterator[asyncio.Event]:
        """For a stream to wait on. `close` sets it."""
        news = asyncio.Event()
        self._waiting.add(news)
        try:
            yield news
        finally:
            self._waiting.remove(news)

    def close(self) -> None:
        self.is_open = False
        for news in self._waiting:
            news.set()
