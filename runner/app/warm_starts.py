"""The daemon's part in warm starts: it listens, and starts the command server on demand."""

import asyncio
import contextlib
import logging
import os
import socket
import subprocess
import sys
from collections.abc import Iterator

from runner.app.command_socket import python_variables, socket_path
from runner.node.transactor import Transactor

log = logging.getLogger("runner")


async def offer_warm_starts(transactor: Transactor) -> None:
    """Keep a command server for as long as commands come. Without one, they are only slower."""
    try:
        with _listening(str(transactor.project.config.state_folder)) as listener:
            while True:
                await _readable(listener)
                await _run_server(listener, _in_use(transactor))
                _turn_away_waiting(listener)
    except OSError as error:
        log.debug("commands get no warm start: %s", error)


@contextlib.contextmanager
def _listening(state_folder: str) -> Iterator[socket.socket]:
    with (
        socket_path(state_folder) as path,
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener,
    ):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        listener.bind(path)
        os.chmod(path, 0o600)
        listener.listen()
        listener.setblocking(False)
        own = os.stat(path)
        try:
            yield listener
        finally:
            if os.path.samestat(own, os.stat(path)):  # daemons of a cluster may share the folder
                os.unlink(path)


async def _run_server(listener: socket.socket, in_use: list[str]) -> None:
    # It gets none of the daemon's other variables, since they may be secrets.
    kept = {name: os.environ[name] for name in ("HOME", "LANG", "LC_ALL") if name in os.environ}
    ours, its = socket.socketpair()
    with ours:
        with its:
            server = subprocess.Popen(  # noqa: ASYNC220
                [sys.executable, "-Pm", "runner.cli.warm.server", str(listener.fileno()), *in_use],
                stdin=its.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=kept | python_variables(),
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        try:
            await _readable(ours)
        finally:
            server.kill()  # its forks go on
            server.wait()


def _in_use(transactor: Transactor) -> list[str]:
    """Return the names of the project's plugins, with `postgres` if that is its store."""
    plugins = {provider.name for provider in transactor.project.registry.origins.copy().values()}
    return sorted(plugins | {"postgres"} if transactor.store.postgres else plugins)


def _turn_away_waiting(listener: socket.socket) -> None:
    """Let waiting commands run by themselves, so that a server that fails is not tried forever."""
    with contextlib.suppress(BlockingIOError):
        while True:
            listener.accept()[0].close()


async def _readable(channel: socket.socket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(channel.fileno(), ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(channel.fileno())
