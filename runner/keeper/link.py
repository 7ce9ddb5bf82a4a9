"""A node's connection to a keeper. This is the only file here that runs in the node."""

import asyncio
import contextlib
import fcntl
import itertools
import json
import logging
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from runner.keeper import spool
from runner.keeper.frames import (
    MAX_PASSED,
    VERSION,
    Frame,
    Kind,
    Label,
    Request,
    pack,
    pack_json,
    parse,
)
from runner.keeper.spawn import SHORTAGES

log = logging.getLogger("runner.engine")

_MAX_NUMBER = 2**32 - 1
_RECEIVE_BYTES = 2**17
_RETRY_SECONDS = 0.05
_BUSY_TIMEOUT = 2.0
"""How long a keeper may take to notice that its node has gone."""
_HELLO_TIMEOUT = 30.0
_CLOSE_TIMEOUT = 2.0
_RELEASE_DELAY = 0.05
"""A release waits for the next request, so that it does not wake the keeper by itself."""


class KeeperError(OSError):
    """A keeper cannot be started or reached."""


class Sink(Protocol):
    """Where a job's output goes."""

    def take(self, position: int, frame: Frame) -> bool:
        """Take a frame of the transcript. After False, `until_room` is awaited."""

    @property
    def until_room(self) -> Callable[[], Awaitable[None]]: ...


@dataclass(eq=False)
class HeldJob:
    """A job that a keeper holds for this node."""

    link: "Link"
    number: int
    sink: Sink
    request: Request | None = None
    """Until the keeper has been heard to have it."""
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    ended_at: float = 0
    facts: dict[str, Any] = field(default_factory=dict)
    """Of its EXIT frame."""
    is_sent: bool = False
    is_stopping: bool = False
    received: int = 0
    """The frames since it was last attached."""
    taken: int = 0

    def stop(self) -> None:
        self.is_stopping = True
        self.link.stop(self.number)

    def release(self) -> None:
        self.link.release(self.number)


@cache
def boot_id() -> str:
    """A name for the time since this machine was last started."""
    with contextlib.suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    import psutil

    return str(psutil.boot_time())


class Link:
    """Talks to the keeper of one folder. Whenever it has none, one is started on the folder."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.found: dict[int, Label] = {}
        """The jobs that the keeper held before, until each is attached or released."""
        self.is_complete = False
        """Whether a job that the keeper does not hold is known never to have started."""
        self._loop = asyncio.get_running_loop()
        self._jobs: dict[int, HeldJob] = {}
        self._numbers = itertools.count()
        self._socket: socket.socket | None = None
        self._received, self._unsent = bytearray(), bytearray()
        self._passed: list[int] = []
        self._environment: Mapping[str, str] | None = None
        self._spellings: frozenset[bytes] = frozenset()
        self._expected: tuple[int, Mapping[str, str]] | None = None
        self._task: asyncio.Task[None] | None = None
        """It connects, or waits for room in a sink."""
        self._flush_timer: asyncio.TimerHandle | None = None
        self._pinged_at: float | None = None
        self._is_blocked = self._has_connected = False

    @property
    def has_jobs(self) -> bool:
        return bool(self._jobs)

    async def connect(self, *, waits: bool = True) -> None:
        """Reach the keeper, and learn what it holds. Raises `KeeperError`."""
        deadline = time.monotonic() + (_BUSY_TIMEOUT if waits else 0)
        while True:
            try:
                return await self._connect_once()
            except OSError as error:
                if error.errno in SHORTAGES:
                    log.warning("commands wait: %s", error.strerror, extra={"once": True})
                elif time.monotonic() > deadline:
                    reason = self._last_words() or error.strerror or str(error) or "it is silent"
                    raise KeeperError(f"runner's keeper cannot be reached: {reason}") from None
            await asyncio.sleep(_RETRY_SECONDS)

    def start(self, request: Request, sink: Sink) -> HeldJob:
        number = next(self._numbers) % _MAX_NUMBER + 1
        job = self._jobs[number] = HeldJob(self, number, sink, request)
        if self._socket:
            self._send_start(job, request)
        else:
            self._connect_soon()
        return job

    def expect(self, count: int, environment: Mapping[str, str]) -> None:
        """Have the keeper get ready for so many commands, which start within a few seconds."""
        self._expected = count, environment
        if self._socket:
            self._send_expected()
        else:
            self._connect_soon()

    def attach(self, number: int, sink: Sink) -> HeldJob:
        """Follow a job that was `found`, from its beginning."""
        del self.found[number]
        job = self._jobs[number] = HeldJob(self, number, sink, is_sent=True)
        if self._socket:
            self._send(pack(Kind.ATTACH, number))
        else:
            self._connect_soon()
        return job

    def stop(self, number: int) -> None:
        job = self._jobs.get(number)
        if job and not job.is_sent:
            self._end(job, {"cause": "stop"})
        elif self._socket:
            self._send(pack(Kind.STOP, number))

    def release(self, number: int) -> None:
        """Have the keeper forget a job, as its end is recorded."""
        self._jobs.pop(number, None)
        self.found.pop(number, None)
        if self._socket:
            self._unsent += pack(Kind.RELEASE, number)
            if self._flush_timer is None:
                self._flush_timer = self._loop.call_later(_RELEASE_DELAY, self._flush_late)

    def ping(self) -> float:
        """Ask for a sign of life. Returns for how long the keeper has owed one."""
        if self._socket is None or self._task or not self._jobs:
            self._pinged_at = None
        elif self._pinged_at is None:
            self._pinged_at = time.monotonic()
            self._send(pack(Kind.PING))
        return 0 if self._pinged_at is None else time.monotonic() - self._pinged_at

    async def close(self, *, dismisses: bool) -> None:
        """Hang up. If it `dismisses` the keeper, no node will ask what the keeper has started."""
        if self._task:
            self._task.cancel()
        unsent, connection = bytes(self._unsent), self._drop_socket()
        if connection is None:
            if dismisses:
                with contextlib.suppress(OSError):
                    spool.remove(self.folder)
            return
        with connection, contextlib.suppress(OSError):
            async with asyncio.timeout(_CLOSE_TIMEOUT):
                await self._loop.sock_sendall(connection, unsent + pack(Kind.DISMISS) * dismisses)
                connection.shutdown(socket.SHUT_WR)
                while await self._loop.sock_recv(connection, _RECEIVE_BYTES):
                    pass

    # Connecting

    async def _connect_once(self) -> None:
        connection = self._dial()
        try:
            received = bytearray()
            async with asyncio.timeout(_HELLO_TIMEOUT):
                while not (frames := parse(received)[0]):
                    if not (data := await self._loop.sock_recv(connection, _RECEIVE_BYTES)):
                        raise ConnectionError("it has ended")
                    received += data
            kind, version, _, content = frames[0]
            if version != VERSION:
                raise ConnectionError(f"it speaks version {version}, not {VERSION}")
            if kind != Kind.HELLO:
                raise ConnectionError("it serves another node")
        except BaseException:
            connection.close()
            raise
        hello = json.loads(content)
        self._socket, self.is_complete = connection, hello["boot"] == boot_id()
        self._loop.add_reader(connection.fileno(), self._receive)
        self._resume({number: Label(*label[:3]) for number, *label in hello["jobs"]})

    def _dial(self) -> socket.socket:
        """Connect to the keeper that has locked the folder, or else start one."""
        if not os.path.isdir(self.folder):
            self.folder = tempfile.mkdtemp(prefix="runner-keeper-")
        with contextlib.ExitStack() as stack:
            lock = os.open(self.folder, os.O_RDONLY)
            stack.callback(os.close, lock)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                ours = stack.enter_context(socket.socket(socket.AF_UNIX))
                ours.setblocking(False)
                with spool.socket_path(self.folder) as path:
                    ours.connect(path)
            else:
                ours, its = map(stack.enter_context, socket.socketpair())
                ours.setblocking(False)
                _start_keeper(self.folder, its.fileno(), lock)
            return ours.dup()

    def _resume(self, held: dict[int, Label]) -> None:
        """Bring a keeper that has just said what it holds into step with this node."""
        if not self._has_connected:
            self._has_connected, self.found = True, held
        for number in held.keys() - self._jobs.keys() - self.found.keys():
            self.release(number)
        for job in [job for job in self._jobs.values() if not job.ended.is_set()]:
            if job.is_sent and job.number in held:
                job.received = 0
                self._send(pack(Kind.ATTACH, job.number))
            elif job.request and (self.is_complete or not job.is_sent):
                self._send_start(job, job.request)
            else:
                self._end(job, {"cause": "lost"})
            if job.is_stopping:
                self.stop(job.number)
        self._send_expected()

    def _connect_soon(self) -> None:
        if self._task is None:
            self._task = self._loop.create_task(self._reconnect())

    async def _reconnect(self) -> None:
        try:
            await self.connect()
        except KeeperError as error:
            log.error("%s", error, extra={"once": True})
            for job in self._jobs.values():
                self._end(job, {"cause": "lost"} if job.is_sent else {"error": str(error)})
        finally:
            self._task = None

    def _lose_keeper(self) -> None:
        if connection := self._drop_socket():
            connection.close()
        log.error("runner's keeper has died: %s", self._last_words() or "it was killed")
        if any(not job.ended.is_set() for job in self._jobs.values()):
            self._task = self._loop.create_task(self._reconnect())

    def _drop_socket(self) -> socket.socket | None:
        connection, self._socket = self._socket, None
        if connection:
            self._loop.remove_reader(connection.fileno())
            self._loop.remove_writer(connection.fileno())
        for part in (self._received, self._unsent, self._passed):
            part.clear()
        self._environment, self._spellings, self._is_blocked = None, frozenset(), False
        return connection

    def _last_words(self) -> str:
        with contextlib.suppress(OSError, IndexError):
            return Path(self.folder, spool.ERRORS).read_text(errors="replace").splitlines()[-1]
        return ""

    # Sending

    def _share(self, environment: Mapping[str, str]) -> None:
        if environment is not self._environment:
            self._environment = environment
            self._unsent += pack_json(Kind.ENVIRONMENT, 0, environment)

    def _send_expected(self) -> None:
        if self._expected:
            (count, environment), self._expected = self._expected, None
            self._share(environment)
            self._send(pack(Kind.EXPECT, count))

    def _send_start(self, job: HeldJob, request: Request) -> None:
        self._share(request.environment)
        if request.spellings is not self._spellings:
            before, now = self._spellings, request.spellings
            changes = {"add": now - before, "remove": before - now}
            if any(changes.values()):
                spelt = {key: [one.hex() for one in some] for key, some in changes.items()}
                self._unsent += pack_json(Kind.SECRETS, 0, spelt)
            self._spellings = now
        if request.stdin is not None:
            self._unsent += pack(Kind.STDIN, job.number, request.stdin)
        self._unsent += pack(Kind.HELD, job.number, request.label.encode())
        self._passed += request.passed
        job.is_sent = True
        self._send(pack_json(Kind.START, job.number, request.fields))

    def _send(self, frame: bytes) -> None:
        self._unsent += frame
        if not self._is_blocked:
            self._flush()

    def _flush_late(self) -> None:
        self._flush_timer = None
        self._flush()

    def _flush(self) -> None:
        connection, unsent = self._socket, self._unsent
        if connection is None:
            return
        try:
            while self._passed:  # ahead of the requests that use them
                del unsent[: socket.send_fds(connection, [unsent[:1]], self._passed[:MAX_PASSED])]
                del self._passed[:MAX_PASSED]
            if unsent:
                del unsent[: connection.send(unsent)]
        except BlockingIOError:
            pass
        except OSError:  # the reader finds out, once it has all that the keeper sent
            unsent.clear()
        if unsent and not self._is_blocked:
            self._loop.add_writer(connection.fileno(), self._flush)
        elif self._is_blocked and not unsent:
            self._loop.remove_writer(connection.fileno())
        self._is_blocked = bool(unsent)

    # Receiving

    def _receive(self) -> None:
        assert self._socket
        try:
            data = self._socket.recv(_RECEIVE_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._lose_keeper()
            return
        self._pinged_at = None
        self._received += data
        frames, size = parse(self._received)
        del self._received[:size]
        full = None
        for frame in frames:
            if (job := self._jobs.get(frame[1])) and not self._deliver(job, frame):
                full = job.sink
        if full:  # meanwhile the keeper spools
            self._loop.remove_reader(self._socket.fileno())
            self._task = self._loop.create_task(self._read_on(full.until_room))

    def _deliver(self, job: HeldJob, frame: Frame) -> bool:
        job.request, job.received = None, job.received + 1
        if frame[0] == Kind.EXIT:
            self._end(job, json.loads(frame[3].decode()), frame[2])
        elif job.received > job.taken:  # a new keeper repeats what the last one has sent
            job.taken = job.received
            return job.sink.take(job.taken, frame)
        return True

    async def _read_on(self, until_room: Callable[[], Awaitable[None]]) -> None:
        await until_room()
        self._task = None
        if self._socket:
            self._loop.add_reader(self._socket.fileno(), self._receive)

    def _end(self, job: HeldJob, facts: dict[str, Any], at: float = 0) -> None:
        if not job.ended.is_set():
            job.ended_at, job.facts = at or time.time(), facts
            job.ended.set()


def _start_keeper(folder: str, connection: int, lock: int) -> None:
    # It has none of runner's variables but those that Python needs, since they may be secrets.
    needed = ("LANG", "LC_", "LD_", "DYLD_", "PYTHON", "TMPDIR")
    env = {name: text for name, text in os.environ.items() if name.startswith(needed)}
    env["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[2]), *filter(None, sys.path)])
    with contextlib.ExitStack() as stack:
        errors: Any = subprocess.DEVNULL
        with contextlib.suppress(OSError):  # a full disk
            errors = stack.enter_context(open(os.path.join(folder, spool.ERRORS), "wb"))
        keeper = subprocess.Popen(
            [sys.executable, "-SPm", "runner.keeper", folder, str(connection), str(lock)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            env=env,
            pass_fds=(connection, lock),
            start_new_session=True,
        )
    with contextlib.suppress(RuntimeError):  # no thread to be had: it is reaped at the next start
        threading.Thread(target=keeper.wait, name="keeper", daemon=True).start()
