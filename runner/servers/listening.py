"""Sockets with ASGI applications behind them, which a reload can swap without closing them."""

import asyncio
import contextlib
import errno
import os
import socket
import ssl
import stat
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.server import ServerState

from runner.plan.listeners import Listener
from runner.plan.problems import PlanError, Problems
from runner.servers.connection import REQUEST_TIMEOUT, Connection

_BACKLOG = 4096
_LAST_REQUEST_SECONDS = 0.1
_LAST_REQUEST_SECONDS_IN_A_HANDOVER = 1.0
_GRACE_SECONDS = 5
_POLL_SECONDS = 0.01
_IN_USE = "is in use: stop what listens there, or choose another"


class _Server:
    """Serves one bound socket."""

    def __init__(
        self, listener: Listener, bound: socket.socket, tls: ssl.SSLContext | None
    ) -> None:
        self.application: ASGIApp | None = None
        self.tls = tls
        self.url = (
            listener if listener.unix_socket else replace(listener, port=bound.getsockname()[1])
        ).url
        self.socket = bound
        self.starting: asyncio.Task[asyncio.Server] | None = None
        self._state = ServerState()

    async def start(self, connections: list[socket.socket]) -> asyncio.Server:
        """Accept connections, and go on with those that earlier code has left open."""
        config = uvicorn.Config(
            self._call,
            interface="asgi3",
            http=Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,  # it would hold the `api_key` parameter
            proxy_headers=False,
        )
        loop, protocol = asyncio.get_running_loop(), partial(Connection, config, self._state, {})
        for connection in connections:
            with contextlib.suppress(OSError):  # the client has gone meanwhile
                await loop.connect_accepted_socket(protocol, connection)
        return await loop.create_server(
            protocol,
            sock=self.socket,
            backlog=_BACKLOG,
            ssl=self.tls,
            ssl_handshake_timeout=REQUEST_TIMEOUT if self.tls else None,
        )

    async def _call(self, scope: Scope, receive: Receive, send: Send) -> None:
        assert self.application
        await self.application(scope, receive, send)

    async def stop_accepting(self) -> None:
        if self.starting:
            (await self.starting).close()
        self.socket.close()

    async def drain(self, keep: Callable[[int], None] | None) -> None:
        """Answer what is under way, and what open connections send in the next moment.

        `keep` takes those that are idle, unless they are encrypted. The others are closed.
        """
        state = self._state
        last_request = _LAST_REQUEST_SECONDS_IN_A_HANDOVER if keep else _LAST_REQUEST_SECONDS

        def are_all_gone() -> bool:
            for connection in list(state.connections) if keep and not self.tls else ():
                assert isinstance(connection, Connection)
                with contextlib.suppress(OSError):  # short of descriptors, it is closed
                    if keep and (descriptor := connection.detach()) is not None:
                        keep(descriptor)
            return not state.connections

        state.lame_duck = True  # from now on, each answer closes its connection
        for connection in list(state.connections):
            connection.retire(last_request)
        # One that was just accepted is listed a moment later, or after its TLS handshake.
        await asyncio.sleep(last_request if self.tls else _POLL_SECONDS)
        await _until(are_all_gone, last_request)
        for connection in list(state.connections):
            connection.shutdown()
        await _until(lambda: not (state.connections or state.tasks), _GRACE_SECONDS)
        for task in state.tasks:
            task.cancel()


async def _until(is_so: Callable[[], bool], timeout: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            while not is_so():  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)


class Listeners:
    """The sockets that this process listens on, and the server behind each."""

    def __init__(self, inherited: Mapping[str, int] | None = None) -> None:
        """`inherited` is what `keep_open` returned before this process replaced its code."""
        self._servers: dict[Listener, _Server] = {}
        self._draining: list[asyncio.Task[None]] = []
        self._kept: dict[str, int] | None = None
        self._inherited = {name: socket.socket(fileno=fd) for name, fd in (inherited or {}).items()}
        for one in self._inherited.values():
            one.set_inheritable(False)

    def url_of(self, listener: Listener) -> str:
        """Return a listener's URL, with the port that was really bound."""
        return self._servers[listener].url

    async def bind(self, wanted: list[Listener]) -> None:
        """Hold exactly these addresses. On a `PlanError`, those held before are still held."""
        addresses = set(map(_address, wanted))
        plain = tuple(_connections_of(one) for one in wanted if not one.cert)
        for name in list(self._inherited):
            if not (name in addresses or name.startswith(plain)):
                self._inherited.pop(name).close()
        problems = Problems()
        outgoing = [one for one in self._servers if one not in wanted]
        reused = {(one.port, one.unix_socket) for one in outgoing}
        tls = {one: self._tls(one, problems) for one in wanted}
        new = [one for one in wanted if one not in self._servers]
        first = {
            one: self._inherited.pop(_address(one), None) or _bind(one, problems)
            for one in new
            if (one.port, one.unix_socket) not in reused
        }
        if problems.error_count:
            for unused in filter(None, first.values()):
                unused.close()
            _raise_errors(problems)
        for one in outgoing:
            await self._release(one)
        for one in new:
            if bound := first.get(one) or _bind(one, problems):
                self._servers[one] = _Server(one, bound, tls[one])
        _raise_errors(problems)

    def serve(self, applications: Mapping[Listener, ASGIApp]) -> None:
        """Start answering on every address. Until then, new connections wait in the backlog."""
        for listener, server in self._servers.items():
            server.application = applications[listener]
            if server.starting is None:
                names = [
                    one for one in self._inherited if one.startswith(_connections_of(listener))
                ]
                connections = list(map(self._inherited.pop, names))
                server.starting = asyncio.create_task(server.start(connections))

    def keep_open(self) -> dict[str, int]:
        """Return descriptors, by address, that outlive `release` and an exec.

        New connections then wait in the backlog for the `Listeners` that inherits them. `close`
        adds the idle connections to the result, so that no client finds its own cut.
        """
        self._kept = {}
        for listener, server in self._servers.items():
            self._keep(_address(listener), os.dup(server.socket.fileno()))
        return self._kept

    def _keep(self, name: str, descriptor: int) -> None:
        assert self._kept is not None
        os.set_inheritable(descriptor, True)
        self._kept[name] = descriptor

    async def release(self) -> None:
        """Free every address now. Requests under way still get their answers."""
        for listener in list(self._servers):
            await self._release(listener)

    async def close(self) -> None:
        await self.release()
        await asyncio.gather(*self._draining)

    async def _release(self, listener: Listener) -> None:
        server = self._servers.pop(listener)
        await server.stop_accepting()
        if listener.unix_socket and self._kept is None:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(listener.unix_socket)

        def keep(descriptor: int) -> None:
            self._keep(f"{_connections_of(listener)}{descriptor}", descriptor)

        self._draining = [task for task in self._draining if not task.done()]
        self._draining.append(asyncio.create_task(server.drain(keep if self._kept else None)))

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


def _address(listener: Listener) -> str:
    return listener.unix_socket or f"{listener.host}:{listener.port}"


def _connections_of(listener: Listener) -> str:
    """How the name of each kept connection to an address starts."""
    return f"{_address(listener)}\n"


def _raise_errors(problems: Problems) -> None:
    """Whatever listens on an address may let go of it, so that is worth another try."""
    if found := problems.all():
        raise PlanError(found, is_temporary=all(one.message.endswith(_IN_USE) for one in found))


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
            message = f"{address} {_IN_USE}"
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
