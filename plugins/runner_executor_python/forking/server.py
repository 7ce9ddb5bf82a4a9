"""The interpreter's side of the protocol in `runner/keeper/fork_servers.py`."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import ctypes
import gc
import os
import select
import sys
import time
from collections.abc import Callable

from . import freshness, leaving, preload

_CONTROL = 3
_PASSED_BYTES = 16
"""Of the four descriptors in a request."""
_MAX_REQUEST = 2**13
_PR_SET_PDEATHSIG = 1
_HELD_BACK = {_signal.SIGCHLD, _signal.SIGTERM, _signal.SIGINT, _signal.SIGHUP}
"""A signal that is meant for all of runner ends the steps, and their exits must be reported."""


class Server:
    """Imports some modules, and forks a process for each step. It never sees their arguments."""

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

    def serve(self, modules: list[str], rehearse: Callable[[], object]) -> leaving.Leaving:
        """Return in each forked process, once it has a step's descriptors and variables.

        A process is forked before its step is due. It calls `rehearse` meanwhile, so that it has
        its own copy of most pages that the step will write to.
        """
        try:
            loaded = self._load(modules)
            mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _HELD_BACK)
            exits = self._open_exits()
            line = self._hand_out_spares(exits)
            # From here on, this is a spare.
            os.close(exits)
            os.dup2(0, self._control.detach())  # the number stays taken
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
            loaded.reseed()
            rehearse()
            self._become_step(line)
        except BaseException:  # steps then start the plain way, and report an import that fails
            os._exit(1)
        return self._leaving

    def _load(self, modules: list[str]) -> preload.Preloaded:
        loaded = preload.Preloaded(modules)
        if loaded.obstacle:
            if modules:
                self._control.send(os.fsencode(f"retired preload is not used: {loaded.obstacle}"))
            os._exit(0)
        self._sources.note(loaded.logs)
        self._leaving.note()
        gc.freeze()  # or a step's collections would copy every page
        return loaded

    def _open_exits(self) -> int:
        """A descriptor that is readable when a child has ended."""
        signals = ctypes.create_string_buffer(128)
        self._libc.sigaddset(signals, _signal.SIGCHLD)
        return int(self._libc.signalfd(-1, signals, os.O_CLOEXEC))

    def _hand_out_spares(self, exits: int) -> _socket.socket:
        """Pass each request to a spare. Return in each new spare, with the socket to wait on."""
        waiting = select.poll()
        waiting.register(exits, select.POLLIN)
        waiting.register(_CONTROL, select.POLLIN)
        while True:
            ours, its = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
            try:
                pid = os.fork()
            except OSError:
                break
            if not pid:
                ours.close()
                return its
            os.setpgid(pid, pid)
            its.close()
            process = b"%d %f" % (pid, time.time())
            is_handed_out = self._hand_out(self._next_request(waiting), process, ours)
            ours.close()
            if not is_handed_out:
                break
        self._control.send(b"retired")
        while True:
            _close(self._next_request(waiting)[1])

    def _next_request(self, waiting: select.poll) -> tuple[bytes, bytes]:
        """Report exits until there is one."""
        while True:
            descriptor = waiting.poll()[0][0]
            if descriptor == _CONTROL:
                return _receive(self._control)
            os.read(descriptor, 128)
            self._report_exits()

    def _hand_out(
        self, request: tuple[bytes, bytes], process: bytes, spare: _socket.socket
    ) -> bool:
        """False if a new interpreter would differ, or if the spare has been killed."""
        data, passed = request
        job, program, variables = data.split(b"\0", 2)
        try:
            # First, as it gets ready during the check. It does nothing without its input.
            spare.sendmsg([variables], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, passed)])
            if len(passed) != _PASSED_BYTES or self._sources.have_changed(program):
                return False
        except OSError:
            return False
        finally:
            _close(passed)
        self._control.send(b"forked %b %b" % (job, process))
        return True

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

    def _become_step(self, line: _socket.socket) -> None:
        variables, passed = _receive(line)
        line.close()
        for number, descriptor in enumerate(memoryview(passed).cast("i")):
            os.dup2(descriptor, number)
        _close(passed)
        for variable in variables.split(b"\0"):
            name, _, value = variable.partition(b"=")
            os.environb[name] = value
            if name == b"RUNNER_ATTEMPT" and len(value) <= self._marker_room:
                # Other processes read the variables that this one started with.
                ctypes.memmove(self._marker_at, value + b"\0", len(value) + 1)


def _receive(connection: _socket.socket) -> tuple[bytes, bytes]:
    """A message, and its descriptors as C has them. Raises `EOFError` if its sender has gone."""
    data, passed, _, _ = connection.recvmsg(_MAX_REQUEST, _socket.CMSG_LEN(_PASSED_BYTES))
    if not data:
        raise EOFError
    return data, passed[0][2] if passed else b""


def _close(passed: bytes) -> None:
    for descriptor in memoryview(passed).cast("i"):
        os.close(descriptor)
