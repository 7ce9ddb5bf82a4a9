"""Importing modules for many steps, without leaving the steps anything to share by mistake."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import gc
import os
import sys

_SEEDERS = ("numpy.random", "torch.random")
"""Modules whose `seed()` takes a new seed from the system. `random` does so itself at a fork."""
_OUTPUT = "/dev/zero"
"""Where the imports print. It is not /dev/null, so that a copy of it can be recognized."""


class Preloaded:
    """The modules of a `preload` key, once they are imported. An import that fails raises."""

    def __init__(self, modules: list[str]) -> None:
        self._generators: dict[int, object] = {}
        for number, path in enumerate((os.devnull, _OUTPUT, _OUTPUT)):
            nowhere = os.open(path, os.O_RDWR)
            os.dup2(nowhere, number)
            os.close(nowhere)
        if modules:
            self._import(modules)
            self.reseed()  # if this raises, it must be here and not in a step's process
        files = _open_files()
        self.logs = {name: os.fstat(one).st_ino for one, name in files.items() if _is_log(one)}
        """The inode of each file that is open for appending."""
        self.obstacle = (
            _background_work() or _shared_file(files) or _shared_memory() or _temporary_folder()
        )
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


def _open_files() -> dict[int, str]:
    """The name of each descriptor that the imports have left open."""
    links = {int(number): f"/proc/self/fd/{number}" for number in os.listdir("/proc/self/fd")}
    return {
        number: os.readlink(link)
        for number, link in links.items()
        if number > 3 and os.path.lexists(link)  # the listing's own is closed by now
    }


def _is_log(descriptor: int) -> bool:
    """Whether it is open only for appending, and holds no lock."""
    with open(f"/proc/self/fdinfo/{descriptor}", "rb") as file:
        facts = dict(line.partition(b":")[::2] for line in file)
    mode = int(facts[b"flags"], 8) & (os.O_ACCMODE | os.O_APPEND)
    return mode == os.O_WRONLY | os.O_APPEND and b"lock" not in facts


def _shared_file(files: dict[int, str]) -> str | None:
    """Forked processes would share a connection, or their place in a file. A log has no place."""
    for descriptor, name in files.items():
        if name == _OUTPUT:
            return "its imports open standard output or error again, so a step's would be lost"
        if not (_is_log(descriptor) or name in (os.devnull, "/dev/urandom")):
            return f"its imports leave {name if name[0] == '/' else 'a socket or a pipe'} open"
    return None


def _shared_memory() -> str | None:
    """A step could write to it, or be killed while it holds a lock there."""
    with open("/proc/self/maps", "rb") as maps:
        if any(line.split()[1] == b"rw-s" for line in maps):
            return "its imports make shared memory, or a lock of multiprocessing"
    return None


def _temporary_folder() -> str | None:
    kind = getattr(sys.modules.get("tempfile"), "TemporaryDirectory", None)
    if kind and kind in set(map(type, gc.get_objects())):
        return "its imports make a temporary folder, which the first step would remove"
    return None


def _background_work() -> str | None:
    if _signal.getsignal(_signal.SIGCHLD) == _signal.SIG_IGN:
        return "its imports ignore SIGCHLD"
    if _signal.getitimer(_signal.ITIMER_REAL)[0]:
        return "its imports set an alarm, which a forked step would lack"
    if _has_child():
        return "its imports start a process, which the steps would share"
    if _thread_count() > 1:  # some libraries, such as OpenBLAS, end their threads for a fork
        pid = os.fork()
        if not pid:
            os._exit(0)
        os.waitpid(pid, 0)
    if _thread_count() > 1:
        return "its imports start a thread, which a forked step would lack"
    return None


def _has_child() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def _thread_count() -> int:
    return len(os.listdir("/proc/self/task"))
