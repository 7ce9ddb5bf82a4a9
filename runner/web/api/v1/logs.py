"""A run's log: whole, or as it grows."""

import codecs
import json
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import suppress

from starlette.responses import StreamingResponse

from runner.admin.logs import LogPage, read_log
from runner.engine.events import ChangedEvent, Event
from runner.expressions.values import Json
from runner.node.tasks import woken
from runner.sdk import schema as s
from runner.sdk.api import RouteGroup
from runner.sdk.errors import NotFoundError
from runner.store.db.connect import StoreError
from runner.store.queries.logs import LogChunk
from runner.threads import in_thread
from runner.timing.instants import iso_millis
from runner.web.api.calls import CoreCall
from runner.web.api.inputs import whole_number
from runner.web.api.streams import EVENT_STREAM, HEARTBEAT, HEARTBEAT_SECONDS, frame

LOGS = RouteGroup("Runs", "/api/v1")

_PROCESS = s.text("Only this process's output.")
_POLL_SECONDS = 1.0
"""Output that another node writes is not announced here."""


@LOGS.route(
    "GET /runs/{id}/log",
    "What its processes have printed so far",
    access="read",
    is_scoped=True,
    query={"process": _PROCESS},
    media_type="text/plain",
)
async def download_log(call: CoreCall) -> Json:
    async def pages(page: LogPage) -> AsyncIterator[bytes]:
        while True:
            yield b"".join(chunk.data for chunk in page.chunks)
            if not page.has_more:
                return
            page = await _page_after(call, page)

    first = await read_log(call.context, call.path["id"], process=call.query["process"])
    headers = {"content-disposition": f'attachment; filename="{first.run_id}.log"'}
    return StreamingResponse(pages(first), 200, headers, "text/plain")


@LOGS.route(
    "GET /runs/{id}/log/stream",
    "Its output as it comes: the events `skipped`, `output` and `end`. Resumes by Last-Event-ID",
    access="read",
    is_scoped=True,
    query={"process": _PROCESS, "tail": s.integer("Begin about this many bytes back.", minimum=0)},
    media_type=EVENT_STREAM,
)
async def stream_log(call: CoreCall) -> Json:
    after = whole_number("Last-Event-ID", call.headers.get("last-event-id") or "0", 0, 2**62)
    first = await read_log(
        call.context,
        call.path["id"],
        after=after,
        process=call.query["process"],
        tail_bytes=None if after else call.query["tail"],
    )
    return call.services.streams.respond(_follow(call, first))


async def _follow(call: CoreCall, page: LogPage) -> AsyncIterator[bytes]:
    streams, encoder, run_id = call.services.streams, _OutputEncoder(), page.run_id

    def on_event(event: Event) -> None:
        if not isinstance(event, ChangedEvent) and event.run_id == run_id:
            wake.set()

    with (
        streams.joined() as wake,
        call.context.events.listening(on_event),
        suppress(StoreError, NotFoundError),  # without `end`, the client knows to ask again
    ):
        wake.set()  # for what came between the first page and now
        skipped = json.dumps({"bytes": page.skipped_bytes}).encode()
        yield frame("skipped", skipped) if page.skipped_bytes else HEARTBEAT
        sent_at = time.monotonic()
        while streams.is_open and await call.is_still_allowed():
            if page.chunks or time.monotonic() - sent_at > HEARTBEAT_SECONDS:
                yield await in_thread(encoder.frames, page.chunks) or HEARTBEAT
                sent_at = time.monotonic()
            if page.is_complete:
                yield encoder.unfinished() + frame("end")
                return
            if not page.has_more:
                await woken(wake, _POLL_SECONDS)
            page = await _page_after(call, page)


async def _page_after(call: CoreCall, page: LogPage) -> LogPage:
    return await read_log(
        call.context, page.run_id, after=page.after, process=call.query["process"]
    )


class _OutputEncoder:
    """Turns chunks into `output` events. A character that two share goes with the second."""

    def __init__(self) -> None:
        self._decoders: dict[tuple[int, str], codecs.IncrementalDecoder] = defaultdict(
            lambda: codecs.getincrementaldecoder("utf-8")("replace")
        )
        self._split: dict[tuple[int, str], LogChunk] = {}

    def frames(self, chunks: list[LogChunk]) -> bytes:
        return b"".join(map(self._frame, chunks))

    def unfinished(self) -> bytes:
        return b"".join(_output(chunk, "\ufffd", None) for chunk in self._split.values())

    def _frame(self, chunk: LogChunk) -> bytes:
        key = chunk.attempt, chunk.stream
        text = self._decoders[key].decode(chunk.data)
        if self._decoders[key].getstate()[0]:
            self._split[key] = chunk
        else:
            del self._decoders[key]
            self._split.pop(key, None)
        return _output(chunk, text, chunk.seq)


def _output(chunk: LogChunk, text: str, event_id: int | None) -> bytes:
    source = {"process": chunk.process, "attempt": chunk.attempt, "stream": chunk.stream}
    data = json.dumps(source | {"at": iso_millis(chunk.at), "text": text})
    return frame("output", data.encode(), event_id)
