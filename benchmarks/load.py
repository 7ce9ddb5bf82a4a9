"""An HTTP load generator for loopback, kept light because it shares the contenders' cores."""

import re
import selectors
import socket
import time
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Self

from benchmarks.marks import PATIENCE, TrialError

_REQUEST = (
    "POST {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nContent-Type: application/json\r\n"
    "Content-Length: {length}\r\n\r\n{body}"
)
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


class Client:
    """Kept-alive connections, each of which sends its next request when its last is answered."""

    def __init__(self, port: int, connections: int = 1, route: str = "{}") -> None:
        self._route = route
        self._port = port
        self._stack = ExitStack()
        self._selector = self._stack.enter_context(selectors.DefaultSelector())
        self._received: dict[socket.socket, bytes] = {}
        for _ in range(connections):
            connection = socket.create_connection(("127.0.0.1", port))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._selector.register(connection, selectors.EVENT_READ, connection)
            self._received[self._stack.enter_context(connection)] = b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def post(self, path: str, tags: Iterable[object]) -> float:
        """Send `{"n": TAG}` for each tag and wait for every 2xx. Returns when the first left."""
        path = self._route.format(path)
        bodies = (f'{{"n": "{tag}"}}' for tag in tags)

        def send_next(connection: socket.socket) -> bool:
            if body := next(bodies, ""):
                request = _REQUEST.format(path=path, port=self._port, length=len(body), body=body)
                connection.sendall(request.encode())
            return bool(body)

        began = time.time()
        unanswered = sum(map(send_next, self._received))
        while unanswered:
            if not (events := self._selector.select(PATIENCE)):
                raise TrialError(f"{unanswered} requests got no answer")
            for key, _ in events:
                if self._is_answered(key.data) and not send_next(key.data):
                    unanswered -= 1
        return began

    def _is_answered(self, connection: socket.socket) -> bool:
        if not (data := connection.recv(65536)):
            raise TrialError("the server closed a connection")
        reply = self._received[connection] = self._received[connection] + data
        head, gap, body = reply.partition(b"\r\n\r\n")
        length = _LENGTH.search(head)
        if not gap or not length or len(body) < int(length[1]):
            return False
        if not head.startswith(b"HTTP/1.1 2"):
            raise TrialError(f"the server answered {head[9:12].decode()} {body[:200]!r}")
        self._received[connection] = b""
        return True
