"""The keeper's process: it serves one node at a time, and holds its jobs between two nodes."""

import contextlib
import json
import math
import os
import selectors
import signal
import socket
import time
from collections import deque
from functools import partial
from typing import Any

from runner.keeper import spool
from runner.keeper.fork_servers import ForkServers
from runner.keeper.frames import MAX_PASSED, VERSION, Frame, Kind, Label, pack, pack_json, parse
from runner.keeper.job import Job
from runner.keeper.loop import Loop
from runner.keeper.masking import Masker
from runner.keeper.process_tree import ProcessTree, survey
from runner.keeper.spare_shells import SHELL, SpareShells, spare_marker
from runner.keeper.spawn import Program, close_all
from runner.keeper.spool import Ledger, Transcript
from runner.keeper.turns import Turns

_RECEIVE_BYTES = 2**16
_SEND_BYTES = 2**17
_RETRY_SECONDS = 0.1
_SPOOL_AFTER = 0.25
"""An exit that a node has not recorded by then goes to the disk: the store may be down."""
_SURVEY_REST, _MAX_REST = 20, 2.0
"""A survey reads every process of the machine. Between two, limits are checked on those known."""
_MAX_IDLE = 86400.0
"""How long it waits for a node to collect what cannot go to the disk."""
_IDLE_CHECK_SECONDS = 1.0


class Keeper:
    """Starts jobs for the node that is connected, and sends it their transcripts."""

    def __init__(self, folder: str, shell: str = SHELL) -> None:
        self._folder = folder
        self._loop = Loop()
        self._ledger = Ledger(folder)
        self._shells = SpareShells(self._loop, folder, shell)
        self._servers = ForkServers(self._loop, self._follow_fork)
        self._held: dict[int, Job] = {}
        self._active: set[Job] = set()
        """Those that are waiting, running or being stopped, whether held or released."""
        self._waiting = Turns()
        self._with_news: dict[Job, None] = {}
        self._to_spool: dict[Job, float] = {}
        self._node: socket.socket | None = None
        self._received, self._unsent = bytearray(), bytearray()
        self._is_blocked = self._is_dismissed = False
        self._passed: deque[int] = deque()
        self._label = b""
        self._stdin: bytes | None = None
        self._environment: dict[bytes, bytes] = {}
        self._spellings: frozenset[bytes] = frozenset()
        self._masker = Masker(self._spellings)
        self._idle_since = math.inf
        self._survey_at = 0.0
        for number, frames in self._ledger.held.items():
            self._restore(number, frames)

    def serve(self, first: socket.socket) -> None:
        """Serve `first` and the nodes after it, until nothing is left to run and none is there."""
        self._watch_signals()
        self._listen()
        self._greet(first)
        loop, shells, can_start = self._loop, self._shells, False
        while self._node or not self._may_exit():
            wait = 0 if can_start else min(loop.wake_at, shells.refill_at) - time.monotonic()
            ready = loop.selector.select(min(wait, _MAX_IDLE))
            for key, _ in ready:
                key.data()
            if (now := time.monotonic()) >= loop.wake_at:
                self._tick(now)
            self._send()
            if self._waiting.count:
                can_start = self._start_next()
            else:
                can_start = False
                if not ready and now >= shells.refill_at:  # only when nothing else is to be done
                    shells.refill()
        self._leave_folder()

    # Nodes

    def _listen(self) -> None:
        listener = socket.socket(socket.AF_UNIX)
        # Without a socket no later node can adopt the jobs, but this node's still run.
        with contextlib.suppress(OSError), spool.socket_path(self._folder) as path:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
            listener.bind(path)
            listener.listen()
            listener.setblocking(False)
            accept = partial(self._accept, listener)
            self._loop.selector.register(listener, selectors.EVENT_READ, accept)

    def _accept(self, listener: socket.socket) -> None:
        try:
            node, _ = listener.accept()
        except OSError:
            return
        while self._receive():  # a dead node's last requests come before the question what is held
            pass
        if self._node is None:
            self._greet(node)
        else:
            with contextlib.suppress(OSError), node:
                node.send(pack(Kind.BUSY, VERSION))

    def _greet(self, node: socket.socket) -> None:
        node.setblocking(False)
        self._node, self._is_dismissed, self._idle_since = node, False, math.inf
        self._loop.selector.register(node, selectors.EVENT_READ, self._receive)
        jobs = [(number, *Label.decode(held[0][3])) for number, held in self._ledger.held.items()]
        self._unsent += pack_json(Kind.HELLO, VERSION, {"boot": self._ledger.boot, "jobs": jobs})
        self._send()

    def _receive(self) -> bool:
        """Read from the node. Returns whether there may be more."""
        if self._node is None:
            return False
        try:
            data, passed, flags, _ = socket.recv_fds(self._node, _RECEIVE_BYTES, MAX_PASSED)
        except BlockingIOError:
            return False
        except OSError:
            data, passed, flags = b"", [], 0
        if not data:
            self._hang_up(self._node)
            return False
        for descriptor in passed:
            os.set_inheritable(descriptor, False)
        self._passed += passed
        while flags & socket.MSG_CTRUNC and self._passed:  # or jobs would get each other's
            os.close(self._passed.pop())
        self._received += data
        frames, size = parse(self._received)
        del self._received[:size]
        for kind, number, _at, content in frames:
            self._obey(kind, number, content)
        return True

    def _obey(self, kind: int, number: int, data: bytes) -> None:
        job = self._held.get(number)
        if kind == Kind.START:
            self._take(number, json.loads(data.decode()))
        elif kind == Kind.HELD:
            self._label = data
        elif kind == Kind.RELEASE and job:
            self._release(job)
        elif kind == Kind.STDIN:
            self._stdin = data
        elif kind == Kind.STOP and job:
            job.stop("stop")
        elif kind == Kind.ATTACH and job:
            job.is_attached = True
            job.transcript.rewind()
            self._with_news[job] = None
        elif kind == Kind.ATTACH:
            self._unsent += pack_json(Kind.EXIT, number, {"cause": "lost"})
        elif kind == Kind.ENVIRONMENT:
            variables = json.loads(data).items()
            self._environment = {os.fsencode(name): os.fsencode(text) for name, text in variables}
            self._shells.reset(self._environment)
            self._servers.reset(self._environment)
        elif kind == Kind.EXPECT:
            self._shells.expect(number)
        elif kind == Kind.SECRETS:
            add, remove = (set(map(bytes.fromhex, json.loads(data)[k])) for k in ("add", "remove"))
            self._spellings = self._spellings - remove | add
            self._masker = Masker(self._spellings)
        elif kind == Kind.PING:
            self._unsent += pack(Kind.PING)
        elif kind == Kind.DISMISS:
            self._is_dismissed = True

    def _send(self) -> None:
        """Send a little of each job's news in turn, so that a flood delays no other job."""
        node, unsent = self._node, self._unsent
        if node is None:
            return
        while self._with_news and len(unsent) < _SEND_BYTES:
            job = next(iter(self._with_news))
            del self._with_news[job]
            unsent += job.transcript.read()
            if job.transcript.has_unread:
                self._with_news[job] = None
        if unsent:
            try:
                del unsent[: node.send(unsent)]
            except BlockingIOError:
                pass
            except OSError:  # it is gone, but its last requests are still to be read
                unsent.clear()
        if self._is_blocked != bool(unsent or self._with_news):
            self._is_blocked = not self._is_blocked
            events = selectors.EVENT_READ | selectors.EVENT_WRITE * self._is_blocked
            self._loop.selector.modify(node, events, self._receive)

    def _hang_up(self, node: socket.socket) -> None:
        self._loop.selector.unregister(node)
        self._node, self._is_blocked, self._stdin = None, False, None
        self._spellings = frozenset()
        self._shells.reset(None)
        self._servers.reset(None)
        for part in (self._received, self._unsent, self._with_news):
            part.clear()
        while self._passed:
            os.close(self._passed.pop())
        for job in self._held.values():
            job.is_attached = False
            job.transcript.spool()
        self._ledger.flush()
        if self._active:  # a timeout will need it, and an upgrade may soon remove this install
            import psutil  # noqa: F401
        if self._is_dismissed and not (self._held or self._active):
            self._leave_folder()  # first, as the node waits for the connection to close
        node.close()

    # Jobs

    def _add(self, number: int, marker: str) -> Job:
        job = Job(number, marker, Transcript(self._folder, number), self._loop, self._hear)
        self._held[number] = job
        return job

    def _restore(self, number: int, frames: list[Frame]) -> None:
        """Take up a job of an earlier keeper. One that had not ended is lost."""
        marker = Label.decode(frames[0][3]).marker
        job = self._add(number, marker)
        job.has_ended = job.transcript.restore()
        if not job.has_ended:
            for _, _, at, pid in frames[1:]:
                job.tree = ProcessTree.of_earlier(marker, int(pid), at)
                job.tree.markers.append(spare_marker(self._folder, at))
            self._active.add(job)
            job.stop("lost")

    def _take(self, number: int, request: dict[str, Any]) -> None:
        self._ledger.hold(number, self._label)
        job = self._add(number, self._label.partition(b"\n")[0].decode())
        wanted = request.get("passed", ())
        passed = {its: self._passed.popleft() for its in wanted if self._passed}
        has_all = len(passed) == len(set(wanted))
        job.prepare(request, self._environment, self._masker, self._stdin, passed)
        job.is_attached, self._stdin = True, None
        self._active.add(job)
        self._waiting.add(job)
        if not has_all:
            job.refuse(
                "the command's file descriptors could not be passed on: too many files are open"
            )

    def _start_next(self) -> bool:
        """Start one job, so that a burst does not delay results. Returns whether to go on now."""
        # Each running job may yet need a descriptor for its spool file.
        in_use = self._loop.pipe_count + len(self._held) - self._waiting.count
        has_room = in_use < self._loop.max_descriptors or (
            not self._loop.running and self._servers.are_idle
        )
        job = self._waiting.take()
        if job.program is None or (has_room and self._start(job, job.program)):
            return bool(self._waiting.count) or job.has_ended
        self._waiting.put_back(job)
        self._shells.give_way()
        self._loop.wake_by(time.monotonic() + _RETRY_SECONDS)
        return False

    def _start(self, job: Job, program: Program) -> bool:
        """Start a job in the quickest way that it cannot tell from the plain one."""
        if warm := job.may_use_shell and self._shells.take(program):
            self._ledger.spawned(job.number, warm[0].pid, warm[0].started_at)
        if not self._ledger.commit():
            job.refuse(
                f"runner cannot record the command's start, because {self._folder} is read-only"
            )
            if warm:
                close_all(warm[0].pipes)
        elif warm:
            job.tree.markers.append(spare_marker(self._folder, warm[0].started_at))
            job.start_in(*warm)
        elif job.fork_server and self._servers.ask(job, program):
            pass
        elif not job.start(program):
            return False
        elif job.pid:
            self._ledger.spawned(job.number, job.pid, time.time())
        if job.pid:
            self._loop.running.add(job.pid)
            self._loop.children[job.pid] = partial(self._exited, job, job.pid)
        return True

    def _follow_fork(self, job: Job) -> None:
        if job.pid:
            self._ledger.spawned(job.number, job.pid, job.forked_at)
        elif job.program:
            self._waiting.put_back(job)

    def _exited(self, job: Job, pid: int, status: int, cpu_time: float, max_rss: int) -> None:
        self._loop.running.discard(pid)
        job.exited(status, cpu_time, max_rss)
        if job.program:
            self._waiting.put_back(job)
        self._shells.hurry()

    def _hear(self, job: Job) -> None:
        """Pass on what a job has added to its transcript."""
        if job.has_ended:
            self._active.discard(job)
        if job.is_released:
            job.transcript.remove()
        elif not job.is_attached:
            job.transcript.spool()
        else:
            self._with_news[job] = None
            if job.has_ended:
                self._to_spool[job] = when = time.monotonic() + _SPOOL_AFTER
                self._loop.wake_by(when)

    def _release(self, job: Job) -> None:
        job.is_released, job.is_attached = True, False
        del self._held[job.number]
        self._with_news.pop(job, None)
        self._to_spool.pop(job, None)
        self._ledger.release(job.number)
        job.transcript.remove()
        self._loop.wake_by(time.monotonic() + _SPOOL_AFTER)

    def _watch_signals(self) -> None:
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        # A signal that is meant for all of runner ends the commands, and their exits must be kept.
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)

        def reap() -> None:
            os.read(reader, 4096)
            self._loop.reap()

        self._loop.selector.register(reader, selectors.EVENT_READ, reap)

    def _tick(self, now: float) -> None:
        self._loop.wake_at = math.inf
        self._loop.reap()
        due = [job for job in self._active if job.due <= now]
        for job in due:
            job.tick(now)
        if any(job.survey_at <= now for job in due):
            watched = [job for job in self._active if job.survey_at < math.inf]
            if now >= self._survey_at or any(job.is_stopping for job in watched):
                survey([job.tree for job in watched], spared=self._loop.running)
                self._survey_at = now + min(_SURVEY_REST * (time.monotonic() - now), _MAX_REST)
                self._loop.reap()
            for job in watched:
                if job.survey_at < math.inf:
                    job.surveyed(time.monotonic())
        for job in self._active:
            self._loop.wake_by(job.due)
        for job, when in list(self._to_spool.items()):
            if when > now:
                self._loop.wake_by(when)
                break
            del self._to_spool[job]
            job.transcript.spool()
        self._shells.tick(now)
        self._servers.tick(now)
        self._ledger.flush()

    # Exiting

    def _may_exit(self) -> bool:
        if self._active:
            return False
        if all(job.transcript.is_all_spooled for job in self._held.values()):
            return True
        now = time.monotonic()
        self._idle_since = min(self._idle_since, now)
        self._loop.wake_by(now + _IDLE_CHECK_SECONDS)
        return now > self._idle_since + _MAX_IDLE or not os.path.isdir(self._folder)

    def _leave_folder(self) -> None:
        with contextlib.suppress(OSError):
            if self._is_dismissed and not self._held:
                spool.remove(self._folder)
            else:
                for job in self._held.values():
                    job.transcript.sync()
                self._ledger.sync()
                os.unlink(os.path.join(self._folder, spool.SOCKET))
