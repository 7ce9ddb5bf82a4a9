"""Shells that are started before they are needed. Each waits for one script, and runs only that.

A simple command gets a shell too. Started directly, its program would have the keeper for a parent,
and one `kill -9 $PPID` would lose every job.
"""

import contextlib
import math
import os
import time
from collections import deque
from functools import cached_property
from typing import NamedTuple

from runner.keeper.loop import Loop
from runner.keeper.process_tree import MARKER_VARIABLE
from runner.keeper.shell_line import BEGUN, BEGUN_ON, line_for
from runner.keeper.spawn import Program, StartError, close_all, open_pipes

SHELL = "/bin/sh"
_DESCRIPTORS = (0, 1, 2, BEGUN_ON)
_USUAL_COUNT = 2
"""One is ready while the other starts."""
_MAX_COUNT = 256
_EXPECT_SECONDS = 10.0
_REFILL_AFTER = 0.003
"""A short command ends first, so that its result does not wait for the start of a spare."""
_PROBES = (
    """echo "$0 $- $#"; trap 'echo >&2 $?' EXIT; set -x\nno-such-program""",
    f"{SHELL} -c 'kill -9 $$'",
)
"""Scripts in which shells differ. Most become their last program, but only after `-c`."""


class Spare(NamedTuple):
    """A shell that waits on its standard input."""

    pid: int
    pipes: dict[int, int]
    """Our ends of its descriptors."""
    started_at: float
    own_size: int

    def send(self, line: bytes) -> None:
        script = self.pipes.pop(0)
        try:
            os.write(script, line)
        except BrokenPipeError:  # it has died, and will be reaped as one that has not begun
            pass
        finally:
            os.close(script)


def spare_marker(folder: str, started_at: float) -> str:
    """The marker that a spare starts with. Others see this in it and in its subshells for good."""
    return f"spare-{os.path.basename(folder)}-{started_at!r}"


class SpareShells:
    """The spares of one keeper. They end when their input closes, so none outlives it."""

    def __init__(self, loop: Loop, folder: str, shell: str = SHELL) -> None:
        self.refill_at = math.inf
        self._loop, self._folder, self._shell = loop, folder, shell
        self._spares: deque[Spare] = deque()
        self._environment: dict[bytes, bytes] | None = None
        self._count, self._count_until = 0, math.inf

    def reset(self, environment: dict[bytes, bytes] | None) -> None:
        """End the spares. Later ones inherit this environment, and without one there are none."""
        self._environment = environment
        self.give_way()

    def give_way(self) -> None:
        """End the spares, and start none until the next command."""
        self.refill_at = math.inf
        self._keep(0)

    def expect(self, count: int) -> None:
        """Have this many ready for the next few seconds."""
        self._count = min(max(count, _USUAL_COUNT), _MAX_COUNT)
        self._count_until, self.refill_at = time.monotonic() + _EXPECT_SECONDS, 0
        self._loop.wake_by(self._count_until)

    def tick(self, now: float) -> None:
        if now >= self._count_until:
            self._count, self._count_until = _USUAL_COUNT, math.inf
            self._keep(_USUAL_COUNT)
        self._loop.wake_by(self._count_until)

    def take(self, program: Program) -> tuple[Spare, bytes] | None:
        """A spare, and the line that makes it this program. None if it must start the plain way."""
        if program.inherited is not self._environment or program.needs_fork:
            return None
        if not (line := line_for(program, self._shell)):
            return None
        self._count = max(self._count - 1, _USUAL_COUNT)
        self.refill_at = time.monotonic() + _REFILL_AFTER
        if not self._spares:
            return None
        self._loop.pipe_count -= len(_DESCRIPTORS)
        return self._spares.popleft(), line

    def hurry(self) -> None:
        """Refill now. A result has just gone out, and the node needs a while to act on it."""
        if self.refill_at < math.inf:
            self.refill_at = 0

    def refill(self) -> None:
        """Start one spare, if one is lacking."""
        environment, lacking = self._environment, self._count - len(self._spares)
        self.refill_at = math.inf
        if environment is None or lacking <= 0 or not self._loop.has_room_for_spares:
            return
        with contextlib.suppress(OSError, StartError):  # the next command will tell, or wait
            if self._is_faithful:
                spare = self._start(["-s"], environment)
                self._spares.append(spare)
                self._loop.pipe_count += len(_DESCRIPTORS)
                self._loop.children[spare.pid] = lambda *_: self._drop(spare.pid)
                self.refill_at = 0 if lacking > 1 else math.inf

    def _start(self, arguments: list[str], environment: dict[bytes, bytes]) -> Spare:
        started_at, own_size = time.time(), self._loop.own_size.before_spawn()
        marker = {MARKER_VARIABLE.encode(): os.fsencode(spare_marker(self._folder, started_at))}
        ours, its = open_pipes(_DESCRIPTORS)
        try:
            pid = Program([self._shell, *arguments], environment, marker).spawn(its)
        except BaseException:
            close_all(ours)
            raise
        finally:
            close_all(its)
        return Spare(pid, ours, started_at, own_size)

    def _keep(self, count: int) -> None:
        while len(self._spares) > count:
            self._drop(self._spares[-1].pid)

    def _drop(self, pid: int) -> None:
        for spare in [one for one in self._spares if one.pid == pid]:
            self._spares.remove(spare)
            self._loop.pipe_count -= len(_DESCRIPTORS)
            close_all(spare.pipes)

    @cached_property
    def _is_faithful(self) -> bool:
        """Whether this machine's shell does the same either way, as Debian's dash does."""
        for script in _PROBES:
            line = line_for(Program([self._shell, "-c", script], {}, {}), self._shell)
            *plain, _ = self._outcome(["-c", script], b"")
            if self._outcome(["-s"], line or b"") != (*plain, BEGUN):
                return False
        return True

    def _outcome(self, arguments: list[str], line: bytes) -> tuple[int | bytes, ...]:
        """A shell's wait status, and what it has written to each pipe."""
        shell = self._start(arguments, {})
        shell.send(line)
        try:
            status = os.waitpid(shell.pid, 0)[1]
            return status, *(os.read(pipe, 4096) for pipe in shell.pipes.values())
        finally:
            close_all(shell.pipes)
