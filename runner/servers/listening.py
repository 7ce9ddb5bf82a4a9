"""Sockets with ASGI applications behind them, which a reload can swap without closing them."""

import asyncio
import contextlib
import errno
import os
import socket
import ssl
import stat
from collections.abc import Iterator, Mapping
from dataclasses import replace

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from runner.plan.listeners import Listener
from runner.plan.problems import Problems

_BACKLOG = 4096
_GRACE_SECONDS = 5


class _Server(uvicorn.Server):
    def __init__(
        self, listener: Listener, bound: socket.socket, tls: ssl.SSLContext | None
    ) -> None:
        self.application: ASGIApp | None = None
        self.tls = tls
        self.url = (
            listener if listener.unix_socket else replace(listener, port=bound.getsockname()[1])
        ).url
        self.socket = bound
        self.stopping = asyncio.Event()
        self.task: asyncio.Task[None] | None = None
        config = uvicorn.Config(
            self._call,
            interface="asgi3",
            http="httptools",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,  # it would hold the `api_key` parameter
            proxy_headers=False,
            server_header=False,
            date_header=False,
            backlog=_BACKLOG,
            timeout_graceful_shutdown=_GRACE_SECONDS,
            ssl_context_factory=(lambda *_: tls) if tls else None,
        )
        super().__init__(config)

    async def _call(self, scope: Scope, receive: Receive, send: Send) -> None:
        assert self.application
        await self.application(scope, receive, send)

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are the daemon's

    async def main_loop(self) -> None:
        await self.stopping.wait()  # uvicorn's own would wake ten times a second

    async def release(self) -> None:
        """Free the address now. Requests under way get their answers in `task`."""
        self.stopping.set()
        while self.task and not self.task.done() and self.socket.fileno() >= 0:  # noqa: ASYNC110
            await asyncio.sleep(0)
        self.socket.close()


class Listeners:
    """The sockets that this process listens on, and the server behind each."""

    def __init__(self) -> None:
        self._servers: dict[Listener, _Server] = {}
        self._closing: list[asyncio.Task[None]] = []

    def url_of(self, listener: Listener) -> str:
        """Return a listener's URL, with the port that was really bound."""
        return self._servers[listener].url

    async def bind(self, wanted: list[Listener]) -> None:
        """Hold exactly these addresses. On a `PlanError`, those held before are still held."""
        problems = Problems()
        outgoing = [one for one in self._servers if one not in wanted]
        reused = {(one.port, one.unix_socket) for one in outgoing}
        tls = {one: self._tls(one, problems) for one in wanted}
        new = [one for one in wanted if one not in self._servers]
        first = {
            one: _bind(one, problems) for one in new if (one.port, one.unix_socket) not in reused
        }
        if problems.error_count:
            for unused in filter(None, first.values()):
                unused.close()
            problems.raise_errors()
        for one in outgoing:
            await self._release(one)
        for one in new:
            if bound := first.get(one) or _bind(one, problems):
                self._servers[one] = _Server(one, bound, tls[one])
        problems.raise_errors()

    def serve(self, applications: Mapping[Listener, ASGIApp]) -> None:
        """Start answering on every address. Until then, new connections wait in the backlog."""
        for listener, server in self._servers.items():
            server.application = applications[listener]
            server.task = server.task or asyncio.create_task(
                server.serve([server.socket]), name=server.url
            )

    async def release(self) -> None:
        for listener in list(self._servers):
            await self._release(listener)

    async def close(self) -> None:
        await self.release()
        await asyncio.gather(*self._closing)

    async def _release(self, listener: Listener) -> None:
        server = self._servers.pop(listener)
        await server.release()
        if listener.unix_socket:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(listener.unix_socket)
        self._closing = [task for task in (*self._closing, server.task) if task and not task.done()]

    def _tls(self, listener: Listener, problems: Problems) -> ssl.SSLContext | None:
        """Load a listener's certificate. Every reload does, so that a renewed one is used."""
        if not listener.cert:
            return None
        try:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(listener.cert, listener.key, password="")
            if (serving := self._servers.get(listener)) and serving.tls:
                serving.tls.load_cert_chain(listener.cert, listener.key, password="")
        except OSError as error:
            problems.error(listener.place / "cert", f"cannot use this certificate and key: {error}")
        return context


def _bind(listener: Listener, problems: Problems) -> socket.socket | None:
    try:
        if listener.unix_socket:
            return _bind_unix(listener.unix_socket)
        host, port = listener.host, listener.port or 0
        both = not host and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
        return socket.create_server(
            (host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=both
        )
    except OSError as error:
        key = "unix_socket" if listener.unix_socket else "port"
        address = listener.unix_socket or f"port {listener.port}"
        if error.errno == errno.EADDRINUSE:
            message = f"{address} is in use: stop what listens there, or choose another"
        else:
            message = f"cannot listen on {address}: {error.strerror or error}"
        problems.error(listener.place / key, message)
        return None


def _bind_unix(path: str) -> socket.socket:
    if os.path.exists(path) and stat.S_ISSOCK(os.stat(path).st_mode):
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(path) == errno.ECONNREFUSED:  # left by a crash
                os.unlink(path)
    return socket.create_server(path, family=socket.AF_UNIX, backlog=_BACKLOG)
