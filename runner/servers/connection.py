"""One HTTP connection: uvicorn's protocol, with limits on size, time and number."""

import asyncio
import json
import math
import os
import resource
from itertools import chain
from typing import ClassVar

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

MAX_URL_BYTES = 2**15
MAX_HEAD_BYTES = 2**16
REQUEST_TIMEOUT = 20.0
"""The time for a request's line and headers, and the longest silence in its body."""
MIN_BODY_RATE = 1024
"""In bytes a second. A slower body runs out of time."""

_LINGER_SECONDS = 1.0
_MAX_DISCARDED_BYTES = 2**22
_LONG_URL = 414, f"the URL is longer than {MAX_URL_BYTES} bytes"
_LARGE_HEAD = 431, f"the headers are larger than {MAX_HEAD_BYTES} bytes"
_NOT_HTTP = 400, "the request is not valid HTTP/1.1"


def _max_connections() -> float:
    """Most descriptors are left for the store and for processes."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return math.inf if limit == resource.RLIM_INFINITY else limit // 4


class Connection(HttpToolsProtocol):
    """A connection that cannot hold memory or a descriptor by sending too much or too little.

    It declines an `Upgrade`, and reads that request like any other.
    """

    _open: ClassVar[dict["Connection", None]] = {}
    """Those of all servers, oldest first. They share the process's descriptors."""

    _due_at: float | None = None
    """When the request that is arriving has taken too long."""
    _timer: asyncio.TimerHandle | None = None
    _unparsed_bytes = 0
    """What has arrived since the last head or piece of a body. The parser may be holding it."""
    _head_to_repeat = b""
    _refusal: tuple[int, str] | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._due_at = self.loop.time() + REQUEST_TIMEOUT
        self._watch()
        self._open[self] = None
        if len(self._open) > _max_connections():
            # Whoever has kept us waiting longest makes room. If nobody has, it is this one.
            idlest = next(one for one in self._open if not one._is_being_answered())
            del self._open[idlest]
            idlest._refuse(503, "there are too many connections")
            idlest.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._open.pop(self, None)
        if self._timer:
            self._timer.cancel()

    def data_received(self, data: bytes) -> None:
        self._unparsed_bytes += len(data)
        if self._refusal:
            if self._unparsed_bytes > _MAX_DISCARDED_BYTES:
                self.flow.pause_reading()
            return
        self._unset_keepalive_if_required()
        try:
            self._feed(data)
        except httptools.HttpParserError:
            self._refuse(*self._refusal or _NOT_HTTP)
            return
        if self._unparsed_bytes > MAX_HEAD_BYTES:
            self._refuse(*_LARGE_HEAD)
        elif self._due_at is not None or self.cycle.response_complete:
            self._due_at = self._due_at or self.loop.time() + REQUEST_TIMEOUT
            self._watch()

    def detach(self) -> int | None:
        """If it is between requests, let go of it, and return a descriptor that keeps it open."""
        cycle, transport = self.cycle, self.transport
        is_between = (
            cycle.response_complete and not self._due_at if cycle else not self._unparsed_bytes
        )
        if (
            not is_between
            or self._refusal
            or transport.is_closing()
            or transport.get_write_buffer_size()
        ):
            return None
        descriptor = os.dup(transport.get_extra_info("socket").fileno())
        transport.abort()
        return descriptor

    def _feed(self, data: bytes) -> None:
        while True:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                # The parser takes all that follows the head for the other protocol, body included.
                data, self._head_to_repeat = self._head_to_repeat + data[upgrade.args[0] :], b""
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._due_at = self._due_at or self.loop.time() + REQUEST_TIMEOUT

    def on_url(self, url: bytes) -> None:
        self.url += url
        if len(self.url) > MAX_URL_BYTES:
            self._stop_parsing(_LONG_URL)

    def on_headers_complete(self) -> None:
        self._unparsed_bytes = 0
        if sum(map(len, chain.from_iterable(self.headers))) > MAX_HEAD_BYTES:
            self._stop_parsing(_LARGE_HEAD)
        if self.parser.should_upgrade():
            self._head_to_repeat = self._head_without_upgrade()
        else:
            self._due_at = self.loop.time() + REQUEST_TIMEOUT
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed_bytes = 0
        if self._due_at and not self.cycle.response_complete:
            earned = self._due_at + len(body) / MIN_BODY_RATE
            self._due_at = min(earned, self.loop.time() + REQUEST_TIMEOUT)
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self._head_to_repeat:
            self._due_at, self._unparsed_bytes = None, 0
            super().on_message_complete()

    def _head_without_upgrade(self) -> bytes:
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        if method == b"CONNECT":
            self._stop_parsing((501, "this server is not a proxy"))
        lines = (b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade")
        return b"%s %s HTTP/%s\r\n%s\r\n" % (method, self.url, version, b"".join(lines))

    def _stop_parsing(self, refusal: tuple[int, str]) -> None:
        self._refusal = refusal
        raise ValueError(refusal)  # which the parser turns into an error of its own

    def _watch(self) -> None:
        """Keep a timer while a request is arriving. One that arrives whole needs none."""
        if self._timer is None and self._due_at is not None:
            self._timer = self.loop.call_at(self._due_at, self._check_time)

    def _check_time(self) -> None:
        self._timer = None
        if self._due_at is not None and self.flow.read_paused:  # the wait is not the client's
            self._due_at = self.loop.time() + REQUEST_TIMEOUT
        if self._due_at is not None and self._due_at <= self.loop.time():
            self._refuse(408, "the request did not arrive in time")
        else:
            self._watch()

    def _is_being_answered(self) -> bool:
        cycle = self.cycle
        if cycle is None or cycle.response_complete or self.flow.write_paused:
            return False
        return cycle.response_started or not cycle.more_body or bool(self.pipeline)

    def _refuse(self, status: int, message: str) -> None:
        """Answer in place of the application, and take no more requests."""
        self._refusal, self._due_at, cycle = (status, message), None, self.cycle
        # A body that is followed at once by rubbish was cut short by a wrong Content-Length.
        if self._is_being_answered() and (self.pipeline or not cycle.message_event.is_set()):
            cycle.keep_alive = False  # the fault is in a later request than this one
            if cycle.more_body:  # which is pipelined, and would wait for its body for ever
                self.transport.abort()
            return
        if cycle and not cycle.response_complete:
            cycle.disconnected = True
            cycle.message_event.set()
        if self.transport.is_closing():
            return
        if not (cycle and cycle.response_started and (cycle.more_body or cycle.disconnected)):
            body = json.dumps({"error": message}).encode()
            head = b"content-type: application/json\r\ncontent-length: %d\r\n" % len(body)
            self.transport.write(STATUS_LINE[status] + head + b"connection: close\r\n\r\n" + body)
        # Closing with unread data resets the connection, and the client might miss the answer.
        if self.transport.can_write_eof():
            self.transport.write_eof()
        self.loop.call_later(_LINGER_SECONDS, self.transport.abort)
