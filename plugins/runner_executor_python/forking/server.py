"""The interpreter's side of the protocol in `runner/keeper/fork_servers.py`."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import ctypes
import gc
import os
import select
import sys

from . import freshness, leaving, preload

_CONTROL = 3
_DESCRIPTORS = 4
_MAX_REQUEST = 2**16
_PR_SET_PDEATHSIG = 1
_HELD_BACK = {_signal.SIGCHLD, _signal.SIGTERM, _signal.SIGINT, _signal.SIGHUP}
"""A signal that is meant for all of runner ends the steps, and their exits must be reported."""


class Server:
    """Imports some modules, and then forks for each request. It never sees a step's arguments."""

    def __init__(self, modules_before: set[str]) -> None:
        self._libc = libc = ctypes.PyDLL(None)
        libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(_signal.SIGKILL))  # an import may hang
        libc.getenv.restype = ctypes.c_void_p
        self._marker_at = libc.getenv(b"RUNNER_ATTEMPT")
        self._marker_room = len(os.environ["RUNNER_ATTEMPT"])
        os.set_inheritable(_CONTROL, False)
        self._control = _socket.socket(fileno=_CONTROL)
        self._sources = freshness.Sources()
        for name in sys.modules.keys() - modules_before:  # the user's modules may have such names
            if hasattr(sys.modules[name], "__file__"):
                del sys.modules[name]
        self._leaving = leaving.Leaving(libc.exit)

    def serve(self, modules: list[str]) -> leaving.Leaving:
        """Return in each forked process, which then has the step's descriptors and variables."""
        try:
            loaded = preload.Preloaded(modules)
        except BaseException:  # each step then tries the import itself, and reports it
            os._exit(1)
        if loaded.obstacle:
            if modules:
                self._control.send(os.fsencode(f"retired preload is not used: {loaded.obstacle}"))
            os._exit(0)
        self._sources.note()
        self._leaving.note()
        gc.freeze()  # or a step's collections would copy every page
        mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _HELD_BACK)
        exits = self._open_exits()
        request, descriptors = self._fork_for_each_request(exits)
        os.setpgid(0, 0)
        os.close(exits)
        self._control.detach()
        for number, descriptor in enumerate(descriptors):
            os.dup2(descriptor, number)
            os.close(descriptor)
        self._set_variables(request)
        loaded.reseed()
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
        return self._leaving

    def _open_exits(self) -> int:
        """A descriptor that is readable when a child has ended."""
        signals = ctypes.create_string_buffer(128)
        self._libc.sigaddset(signals, _signal.SIGCHLD)
        return int(self._libc.signalfd(-1, signals, os.O_CLOEXEC))

    def _fork_for_each_request(self, exits: int) -> tuple[list[bytes], list[int]]:
        control, waiting, is_retired = self._control, select.poll(), False
        waiting.register(exits, select.POLLIN)
        waiting.register(_CONTROL, select.POLLIN)
        try:
            while True:
                if waiting.poll()[0][0] == exits:
                    os.read(exits, 128)
                    self._report_exits()
                    continue
                data, passed, _, _ = control.recvmsg(
                    _MAX_REQUEST, _socket.CMSG_LEN(4 * _DESCRIPTORS)
                )
                if not data:
                    os._exit(0)
                job, program, *variables = data.split(b"\0")
                descriptors = memoryview(passed[0][2]).cast("i").tolist() if passed else []
                if not is_retired:
                    pid = self._fork(program) if len(descriptors) == _DESCRIPTORS else None
                    if pid == 0:
                        return variables, descriptors
                    is_retired = pid is None
                    control.send(b"retired" if pid is None else b"forked %b %d" % (job, pid))
                for descriptor in descriptors:
                    os.close(descriptor)
        except OSError:  # the keeper has gone
            os._exit(0)

    def _fork(self, program: bytes) -> int | None:
        """As `os.fork`. None if a new interpreter would differ, or if there is no room."""
        try:
            if self._sources.have_changed(program):
                return None
            pid = os.fork()
            if pid:
                os.setpgid(pid, pid)  # before the keeper hears of it
        except OSError:
            return None
        return pid

    def _report_exits(self) -> None:
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            seconds = usage.ru_utime + usage.ru_stime
            self._control.send(b"exited %d %d %f %d" % (pid, status, seconds, usage.ru_maxrss))

    def _set_variables(self, variables: list[bytes]) -> None:
        for variable in variables:
            name, _, value = variable.partition(b"=")
            os.environb[name] = value
            if name == b"RUNNER_ATTEMPT" and len(value) <= self._marker_room:
                # Other processes read the variables that this one started with.
                ctypes.memmove(self._marker_at, value + b"\0", len(value) + 1)
