"""The command server, which imports runner once and forks for each command.

A daemon starts it with the listening socket and the plugins in use as its arguments, and holds the
other end of its standard input. It never reads a project, so it has no secret and no old plan.
"""

import contextlib
import gc
import importlib
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Container
from pathlib import Path

from runner.app.command_socket import installation, is_peer_alike
from runner.app.discovery import installed_providers
from runner.cli.root import command_named
from runner.cli.warm.eligible import BRIEF_COMMANDS
from runner.cli.warm.fork import serve_command
from runner.plan.registry import Registry

_IDLE_TIMEOUT = 3600.0
_IMPORTED_ON_USE = (
    "dotenv",
    "psutil",
    "runner.admin.instance",
    "runner.plan.source.yaml_text",
    "sqlalchemy.dialects.sqlite",
    "tzlocal",
)
_FOR_A_CLUSTER = (
    "runner.node.backends.postgres.delivery",
    "runner.node.backends.postgres.peers",
    "runner.store.db.postgres",
    "sqlalchemy.dialects.postgresql",
)


def _import_ahead(in_use: Container[str]) -> None:
    """Import what commands will. Outside plugins are left to each fork, as they may keep state."""
    for name in BRIEF_COMMANDS:
        command_named(name)
    for name in (*_IMPORTED_ON_USE, *(_FOR_A_CLUSTER if "postgres" in in_use else ())):
        importlib.import_module(name)
    bundled = [one for one in installed_providers() if one.is_bundled and one.name in in_use]
    for provider in bundled:
        provider.load()
    # Only this hook is called, for its imports: another may remember this process's environment.
    Registry(one for one in bundled if one.name == "functions").load_all()


class _Code:
    """The code that this process has imported, as it was on disk."""

    def __init__(self, in_use: Container[str]) -> None:
        self._installation = installation()
        began = time.time()
        _import_ahead(in_use)
        files = (vars(module).get("__file__") for module in sys.modules.values() if module)
        folders = [Path(one) for one in sys.path if os.path.exists(one)]
        plugins = (file for one in folders for file in one.glob("*-info/entry_points.txt"))
        self._paths = list(map(str, (*filter(None, files), *folders, *plugins)))
        self._versions = self._read_versions()
        now = time.time()
        self._is_mixed = any(began <= changed <= now for _, changed in self._versions)
        """Whether a file changed during the imports."""

    def _read_versions(self) -> list[tuple[int, float]]:
        # A folder that is moved into place has other files, though none of them is new.
        return [(one.st_ino, one.st_ctime) for one in map(os.stat, self._paths)]

    def is_current(self) -> bool:
        """Return whether a new process would import the same."""
        try:
            is_changed = self._is_mixed or self._read_versions() != self._versions
        except OSError:
            return False
        return not is_changed and installation() == self._installation


def serve(listener: socket.socket, in_use: Container[str]) -> None:
    """Serve until the daemon has gone, the code has changed, or no command has come for long."""
    gc.disable()  # a collection would make each fork copy the pages that it shares
    code = _Code(in_use)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that the kernel reaps the forks
    while select.select([listener, sys.stdin], [], [], _IDLE_TIMEOUT)[0] == [listener]:
        with contextlib.suppress(BlockingIOError), listener.accept()[0] as connection:
            if not code.is_current():
                return
            if is_peer_alike(connection) and os.fork() == 0:
                listener.close()
                serve_command(connection)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])
