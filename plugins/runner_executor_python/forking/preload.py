"""Importing modules for many steps, without leaving the steps anything to share by mistake."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import sys

_SEEDERS = ("numpy.random", "torch.random")
"""Modules whose `seed()` takes a new seed from the system. `random` does so itself at a fork."""


class Preloaded:
    """The modules of a `preload` key, once they are imported. An import that fails raises."""

    def __init__(self, modules: list[str]) -> None:
        self._generators: dict[int, object] = {}
        nowhere = os.open(os.devnull, os.O_RDWR)
        for number in (0, 1, 2):
            os.dup2(nowhere, number)
        os.close(nowhere)
        if modules:
            self._import(modules)
        self.obstacle = _background_work() or _shared_file()
        """Why no step may be forked. The cause may also be a `sitecustomize` module."""

    def reseed(self) -> None:
        """Give this process random numbers of its own."""
        for generator in self._generators.values():
            generator.seed()  # type: ignore[attr-defined]
        for name in _SEEDERS:
            if name in sys.modules:
                sys.modules[name].seed()

    def _import(self, modules: list[str]) -> None:
        """Import them, and note each `random.Random` that they leave to the system to seed."""
        import random

        seed = random.Random.seed

        def noting(generator: random.Random, a: int | None = None, version: int = 2) -> None:
            if a is None:
                self._generators[id(generator)] = generator
            else:
                self._generators.pop(id(generator), None)
            seed(generator, a, version)

        random.Random.seed = noting  # type: ignore[method-assign, assignment]
        for name in modules:
            __import__(name)
        random.Random.seed = seed  # type: ignore[method-assign]


def _shared_file() -> str | None:
    """Forked processes would share a connection, or their place in a file. A log has no place."""
    for number in os.listdir("/proc/self/fd"):
        link = f"/proc/self/fd/{number}"
        if int(number) <= 3 or not os.path.lexists(link):  # the listing's own is closed by now
            continue
        import fcntl

        name = os.readlink(link)
        is_log = fcntl.fcntl(int(number), fcntl.F_GETFL) & os.O_APPEND
        if not (is_log or name in (os.devnull, "/dev/urandom")):
            return f"its imports leave {name if name[0] == '/' else 'a socket or a pipe'} open"
    return None


def _background_work() -> str | None:
    if _signal.getsignal(_signal.SIGCHLD) == _signal.SIG_IGN:
        return "its imports ignore SIGCHLD"
    if _thread_count() > 1:  # some libraries, such as OpenBLAS, end their threads for a fork
        pid = os.fork()
        if not pid:
            os._exit(0)
        os.waitpid(pid, 0)
    if _thread_count() > 1:
        return "its imports start a thread, which a forked step would lack"
    return None


def _thread_count() -> int:
    return len(os.listdir("/proc/self/task"))
