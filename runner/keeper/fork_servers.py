"""Fork servers: programs that have done the slow part of their start, and fork for each job.

A server has a packet socket for descriptor 3. A request is the job's number, the file that a plain
start would run, and the job's own variables, with NUL between them. It carries the job's
descriptors 0 to 3. The server answers:

| Message | Meaning |
|---|---|
| `forked JOB PID STARTED_AT` | The process leads its group, and waits for its input |
| `exited PID STATUS CPU_SECONDS MAX_RSS` | As `wait4` has it |
| `retired [REASON]` | It forks no more. The reason goes to the logs of the jobs that it leaves |

A job gets its input only after `forked`. Until then it has done nothing, and can start another way.
"""

import contextlib
import os
import pwd
import selectors
import signal
import socket
import sys
import time
from collections.abc import Callable, Hashable, Sequence

from runner.keeper.job import Job
from runner.keeper.loop import Loop
from runner.keeper.process_tree import MARKER_VARIABLE, ProcessTree, survey
from runner.keeper.spawn import Program, StartError, close_all, open_pipes

_PER_JOB = MARKER_VARIABLE.encode(), b"TRACEPARENT"
"""A server is shared only by jobs that agree in all other variables."""
_NO_MARKER = "-" * 80
"""A forked process writes its own marker over this."""
_MAX_SERVERS = 8
_IDLE_SECONDS = 300.0
_WARM_UP_SECONDS = 30.0
_RETRY_SECONDS = 60.0
"""How long jobs start the plain way after their server has been of no use."""
_CHECK_EVERY = 0.1


class ForkServer:
    """One server's process, and the jobs that it has been asked for."""

    def __init__(self, loop: Loop, on_change: Callable[[Job], None]) -> None:
        self.is_retired = self.has_forked = False
        self.reason = ""
        self.used_at = self._started_at = time.monotonic()
        self._loop, self._on_change = loop, on_change
        self._asked: dict[int, Job] = {}
        self._running: dict[int, Job] = {}
        self._socket: socket.socket | None = None
        self._pid: int | None = None

    @property
    def is_idle(self) -> bool:
        return not (self._asked or self._running)

    def start(self, program: Program) -> None:
        """Raises `OSError` or `StartError`."""
        ours, its = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with its, contextlib.ExitStack() as stack:
            stack.enter_context(ours)
            # A program may note at its start what kind of file each stream is.
            reader, writer = open_pipes([1])
            try:
                self._pid = program.spawn(
                    {0: reader[1], 1: writer[1], 2: writer[1], 3: its.fileno()}
                )
            finally:
                close_all(reader)
                close_all(writer)
            stack.pop_all()
        ours.setblocking(False)
        self._socket = ours
        self._loop.pipe_count += 1
        self._loop.selector.register(ours, selectors.EVENT_READ, self._receive)
        self._loop.children[self._pid] = self._reaped

    def ask(self, job: Job, program: Program, path: bytes) -> None:
        """Ask for a job's process. Raises `OSError`."""
        assert self._socket
        variables = [b"%b=%b" % (key, program.own[key]) for key in _PER_JOB if key in program.own]
        request = b"\0".join([b"%d" % job.number, path, *variables])
        ours, its = job.open_pipes()
        try:
            if program.user is not None:  # or it could not open /dev/stderr
                account = pwd.getpwnam(program.user)
                for pipe in ours.values():
                    os.fchown(pipe, account.pw_uid, -1)
            socket.send_fds(self._socket, [request], list(its.values()))
        except OSError:
            close_all(ours)
            raise
        finally:
            close_all(its)
        self._asked[job.number], self.used_at = job, time.monotonic()
        job.follow(ours)

    def check_warm_up(self, now: float) -> None:
        """Give up on a start that hangs or breaks a limit. A plain start then shows why."""
        waiting = [job for job in self._asked.values() if not job.has_ended]
        if now > self._started_at + _WARM_UP_SECONDS:
            self.close(f"preload is not used: its imports take over {_WARM_UP_SECONDS:.0f} s")
        elif not waiting:
            self.close()
        elif limited := [job for job in waiting if job.has_limits]:
            survey([tree := ProcessTree(f"server-{self._pid}", self._pid)])
            if any(job.would_end(tree) for job in limited):
                self.close()

    def dismiss(self) -> None:
        """Have it end after the jobs that it has forked."""
        self._retire("")
        if self.is_idle:
            self.close()

    def close(self, reason: str = "") -> None:
        """End its process. The jobs that it has forked are lost."""
        connection, self._socket = self._socket, None
        if connection:
            self._loop.selector.unregister(connection)
            self._loop.pipe_count -= 1
            connection.close()
        if self._pid:
            with contextlib.suppress(OSError):
                os.killpg(self._pid, signal.SIGKILL)
        self._retire(reason)
        while self._running:
            pid, job = self._running.popitem()
            self._loop.running.discard(pid)
            job.lose()

    def _reaped(self, *_: object) -> None:
        while self._receive():
            pass
        self.close()  # with what its imports have started
        self._pid = None

    def _receive(self) -> bool:
        """Act on one message. Returns whether there may be more."""
        if self._socket is None:
            return False
        try:
            kind, _, rest = self._socket.recv(4096).partition(b" ")
        except BlockingIOError:
            return False
        except ConnectionResetError:  # it has left requests unread, and may have said why
            return True
        if kind == b"forked":
            number, pid, started_at = rest.split()
            self._forked(int(number), int(pid), float(started_at))
        elif kind == b"exited":
            pid, status, cpu_time, max_rss = rest.split()
            if job := self._running.pop(int(pid), None):
                self._loop.running.discard(int(pid))
                self.used_at = time.monotonic()
                job.exited(int(status), float(cpu_time), int(max_rss))
        elif kind == b"retired":
            self._retire(rest.decode(errors="replace"))
        if not kind or (self.is_retired and self.is_idle):
            self.close()
        return True

    def _forked(self, number: int, pid: int, started_at: float) -> None:
        self.has_forked = True
        if (job := self._asked.pop(number, None)) and not job.has_ended:  # else its input is closed
            self._running[pid] = job
            self._loop.running.add(pid)
            job.forked_as(pid, started_at)
            self._on_change(job)

    def _retire(self, reason: str) -> None:
        if not self.is_retired:
            self.is_retired, self.reason, self.used_at = True, reason, time.monotonic()
        while self._asked:
            if not (job := self._asked.popitem()[1]).has_ended:
                job.take_back()
                self._on_change(job)


class ForkServers:
    """The servers of one keeper. Only on Linux: macOS's system libraries do not survive a fork."""

    def __init__(self, loop: Loop, on_change: Callable[[Job], None]) -> None:
        """`on_change` hears of a job that has its process, or that must be started again."""
        self._loop, self._on_change = loop, on_change
        self._servers: dict[Hashable, ForkServer] = {}
        self._environment: dict[bytes, bytes] | None = None

    @property
    def are_idle(self) -> bool:
        return all(server.is_idle for server in self._servers.values())

    def reset(self, environment: dict[bytes, bytes] | None) -> None:
        """Dismiss the servers. Later ones inherit this environment. With None, none start."""
        self._environment = environment
        for key in list(self._servers):
            self._forget(key)

    def ask(self, job: Job, program: Program) -> bool:
        """Have a job forked. False if it must start the plain way."""
        if sys.platform != "linux" or self._environment is None:
            return False
        if program.inherited and program.inherited is not self._environment:
            return False
        try:
            path = program.paths()[0]
            server = self._server_for(job.fork_server, program, path)
            if server and not server.is_retired:
                server.ask(job, program, path)
                return True
        except (OSError, LookupError, ValueError):  # the plain start says what is wrong
            return False
        if server and server.reason:
            job.remark(server.reason)
        return False

    def tick(self, now: float) -> None:
        for key, server in list(self._servers.items()):
            if not (server.has_forked or server.is_retired):
                server.check_warm_up(now)
                self._loop.wake_by(now + _CHECK_EVERY)
                continue
            life = _RETRY_SECONDS if server.is_retired else _IDLE_SECONDS
            ends_at = (server.used_at if server.is_idle else now) + life
            if now >= ends_at:
                self._forget(key)
            else:
                self._loop.wake_by(ends_at)

    def _server_for(self, argv: Sequence[str], program: Program, path: bytes) -> ForkServer | None:
        own = {name: text for name, text in program.own.items() if name not in _PER_JOB}
        folder = os.stat(program.cwd or ".")
        key = (
            (*argv, path, *own.items(), bool(program.inherited)),
            (folder.st_dev, folder.st_ino, program.nice, program.user and _ids_of(program.user)),
        )
        server = self._servers.get(key)
        if server and not (server.is_retired and server.has_forked):
            return server
        self._servers.pop(key, None)
        if not (
            self._make_room() and _is_binary(os.path.join(os.fsencode(program.cwd or ""), path))
        ):
            return None
        own[_PER_JOB[0]] = _NO_MARKER.encode()
        server = ForkServer(self._loop, self._on_change)
        try:
            server.start(
                Program([*argv], program.inherited, own, program.cwd, program.user, program.nice)
            )
        except StartError:
            return None
        self._servers[key] = server
        self._loop.wake_by(time.monotonic() + _CHECK_EVERY)
        return server

    def _make_room(self) -> bool:
        if len(self._servers) >= _MAX_SERVERS:
            idle = {key: one.used_at for key, one in self._servers.items() if one.is_idle}
            if not idle:
                return False
            self._forget(min(idle, key=idle.__getitem__))
        return True

    def _forget(self, key: Hashable) -> None:
        self._servers.pop(key).dismiss()


def _ids_of(user: str) -> tuple[int, ...]:
    account = pwd.getpwnam(user)
    return account.pw_uid, *os.getgrouplist(user, account.pw_gid)


def _is_binary(path: bytes) -> bool:
    """A script that stands for the program must run for each job."""
    with open(path, "rb", 0) as file:
        return file.read(4) == b"\x7fELF"
