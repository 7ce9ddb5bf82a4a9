"""Running an operating-system process for an attempt."""

import asyncio
import contextlib
import errno
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache

from runner.sdk.executor import Attempt, Stream

MARKER_VARIABLE = "RUNNER_ATTEMPT"
"""Set in every child, so that what a crash leaves behind can be told from other processes."""
KILL_AFTER = 5.0
_LINGER_SECONDS = 1.0
_READ_SIZE = 2**16


@cache
def _inherited_environment() -> dict[bytes, bytes]:
    return dict(os.environb)


@cache
def _empty_input() -> int:
    return os.open(os.devnull, os.O_RDONLY)


@cache
def _has_terminal() -> bool:
    """Return whether runner has a controlling terminal.

    Only a new session keeps a child from stopping to prompt on ours. It is avoided otherwise: Linux
    gives each session as much of the CPU as all of runner gets.
    """
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY))
    except OSError:
        return False
    return True


async def run_process(
    attempt: Attempt,
    argv: Sequence[str],
    *,
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    stdin: bytes | None = None,
    pass_fds: Sequence[int] = (),
) -> int:
    """Run a program in a process group of its own, streaming its output to the attempt.

    `env` adds to runner's environment. The result is the exit code, or minus the signal. On
    cancellation the group gets SIGTERM, and SIGKILL after `KILL_AFTER` seconds.
    """
    added = {**(env or {}), MARKER_VARIABLE: attempt.marker}
    if cwd is not None:
        added["PWD"] = os.path.abspath(cwd)  # noqa: ASYNC240 - it reads no file
    pipes: list[_OutputPipe] = []
    try:
        pipes.append(_OutputPipe(attempt, "stdout"))
        pipes.append(_OutputPipe(attempt, "stderr"))
        # Not asyncio's subprocess, which costs more than twice as much for each child.
        child = subprocess.Popen(  # noqa: ASYNC220
            argv,
            stdin=_empty_input() if stdin is None else subprocess.PIPE,
            stdout=pipes[0].child_end,
            stderr=pipes[1].child_end,
            cwd=cwd,
            env=_inherited_environment()
            | {os.fsencode(k): os.fsencode(v) for k, v in added.items()},
            start_new_session=_has_terminal(),
            process_group=None if _has_terminal() else 0,
            pass_fds=pass_fds,
        )
    except BaseException as error:
        for pipe in pipes:
            os.close(pipe.child_end)
            os.close(pipe.own_end)
        if isinstance(error, OSError):
            raise OSError(_why_not_started(error, argv[0], cwd)) from error
        raise
    exited = _watch_exit(child)
    for pipe in pipes:
        pipe.start()
    attempt.spawned(child.pid)
    stop_feeding = _feed(child, stdin) if stdin is not None else None
    try:
        await exited.wait()
        deadline = asyncio.get_running_loop().time() + _LINGER_SECONDS
        for pipe in pipes:
            await pipe.finish(deadline)
    except asyncio.CancelledError:
        await _end_group(child.pid, exited)
        raise
    finally:
        for pipe in pipes:
            pipe.discard_output()
        if stop_feeding:
            stop_feeding()
    return child.returncode


def _why_not_started(error: OSError, program: str, cwd: object) -> str:
    if error.errno == errno.E2BIG:
        return "the arguments and variables are too large together: pass data on standard input"
    if cwd is not None and error.filename == cwd:
        return f"cannot enter the folder {cwd}: {error.strerror}"
    return f"cannot start {program}: {error.strerror}"


def describe_exit(code: int) -> str | None:
    """Why a process with this result of `run_process` failed, or None."""
    if code < 0:
        return f"ended by signal {-code} ({signal.strsignal(-code)})"
    return f"exit code {code}" if code else None


class _OutputPipe:
    def __init__(self, attempt: Attempt, stream: Stream) -> None:
        self.own_end, self.child_end = os.pipe()
        self._loop = asyncio.get_running_loop()
        self._output = attempt.output
        self._stream: Stream = stream
        self._closed = asyncio.Event()
        self._wanted = True
        self._draining: asyncio.Task[None] | None = None

    def start(self) -> None:
        os.close(self.child_end)
        os.set_blocking(self.own_end, False)
        self._loop.add_reader(self.own_end, self._read)

    def _read(self) -> None:
        try:
            data = os.read(self.own_end, _READ_SIZE)
        except BlockingIOError:
            return
        if not data:
            self._loop.remove_reader(self.own_end)
            os.close(self.own_end)
            self._closed.set()
        elif self._wanted and not self._output.write(self._stream, data):
            self._loop.remove_reader(self.own_end)
            self._draining = self._loop.create_task(self._resume())

    async def _resume(self) -> None:
        try:
            await self._output.drain()
        finally:
            self._draining = None
            self._loop.add_reader(self.own_end, self._read)

    async def finish(self, deadline: float) -> None:
        """Read to the end, unless a process left in the background holds the pipe open."""
        if not self._closed.is_set():
            if self._draining:
                await asyncio.shield(self._draining)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await self._closed.wait()
            if not self._closed.is_set() and not self._draining:
                self._read()  # a stalled loop can reach the timeout with output still unread

    def discard_output(self) -> None:
        # Reading goes on, into nothing: a closed pipe would kill a service that it started.
        self._wanted = False


def _watch_exit(child: "subprocess.Popen[bytes]") -> asyncio.Event:
    loop, exited = asyncio.get_running_loop(), asyncio.Event()

    def reap() -> None:
        loop.remove_reader(handle)
        os.close(handle)
        child.wait()
        exited.set()

    def wait_in_thread() -> None:
        child.wait()
        loop.call_soon_threadsafe(exited.set)

    try:
        handle = os.pidfd_open(child.pid)
    except (AttributeError, OSError):  # macOS, and Linux before 5.3
        threading.Thread(target=wait_in_thread, daemon=True).start()
    else:
        loop.add_reader(handle, reap)
    return exited


def _feed(child: "subprocess.Popen[bytes]", data: bytes) -> Callable[[], None]:
    """Write standard input as the child takes it. Returns a function that gives up."""
    loop, pipe, rest = asyncio.get_running_loop(), child.stdin, memoryview(data)
    assert pipe

    def stop() -> None:
        if not pipe.closed:
            loop.remove_writer(pipe.fileno())
            pipe.close()

    def write() -> None:
        nonlocal rest
        try:
            rest = rest[os.write(pipe.fileno(), rest) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            rest = rest[:0]
        if not rest:
            stop()

    os.set_blocking(pipe.fileno(), False)
    loop.add_writer(pipe.fileno(), write)
    return stop


def signal_group(group: int, number: int) -> bool:
    """Signal a process group. Returns False if nothing is left of it that may be signalled."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


async def _end_group(group: int, leader_exited: asyncio.Event) -> None:
    signal_group(group, signal.SIGTERM)
    signal_group(group, signal.SIGCONT)  # a stopped process would not act on it
    try:
        async with asyncio.timeout(KILL_AFTER):
            await leader_exited.wait()
            while signal_group(group, 0):  # noqa: ASYNC110 - nothing signals that a group is empty
                await asyncio.sleep(0.02)
    except TimeoutError:
        signal_group(group, signal.SIGKILL)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(leader_exited.wait(), _LINGER_SECONDS)
    except asyncio.CancelledError:
        signal_group(group, signal.SIGKILL)
        raise
