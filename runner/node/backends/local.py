"""The back end for one machine: the processes that share a SQLite store.

Each holds a named pipe open beside the database. A byte in it wakes its owner, and a pipe that has
no reader has a dead owner. A socket would do the same, but its path could not exceed 104 bytes.
"""

import asyncio
import contextlib
import errno
import fcntl
import math
import os
import threading
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from runner.engine.effects import Effects
from runner.keeper.process_tree import start_time
from runner.node.tasks import Supervisor, Task, cancel
from runner.node.transactor import Transactor
from runner.sdk.events import RunEvent
from runner.store.queries.nodes import NodeRow

MAX_TIMER = 60.0
"""Timers stand still while the machine sleeps; due times do not."""
_CHECK_PIPE_EVERY = 2.0
_LOCK_RETRY_SECONDS = 0.05


class LocalDelivery:
    """Opens a transaction when an attempt falls due. Any other transaction claims what is ready."""

    def __init__(self, transactor: Transactor, tasks: Supervisor) -> None:
        self._transactor = transactor
        self._tasks = tasks
        self._alarm_at = math.inf
        self._alarm: asyncio.TimerHandle | None = None

    async def start(self) -> None:
        return

    async def stop(self) -> None:
        if self._alarm:
            self._alarm.cancel()

    def committed(self, effects: Effects) -> None:
        if effects.dispatch_at < self._alarm_at:
            if self._alarm:
                self._alarm.cancel()
            self._alarm_at = effects.dispatch_at
            delay = min(max(0, self._alarm_at - time.time()), MAX_TIMER)
            self._alarm = asyncio.get_running_loop().call_later(delay, self._wake)

    def _wake(self) -> None:
        self._alarm_at, self._alarm = math.inf, None
        self._tasks.start("dispatching", self._transactor.persist(lambda _: None))


class LocalPeers:
    """The other processes on this machine, seen through their pipes."""

    def __init__(self, database: Path, node: NodeRow, tasks: Supervisor | None = None) -> None:
        """With `tasks`, a daemon makes its pipe anew if someone deletes it."""
        self._role, self._host = node.role, node.host
        self._tasks = tasks
        self._watching: list[Task] = []
        self._folder = database.with_name(f"{database.name}-nodes")
        self._own = self._folder / node.id
        self._turn_file = database.with_name(f"{database.name}-daemon.lock")
        self._pipe: int | None = None
        self._turn: int | None = None

    async def join(self, on_wake: Callable[[], None]) -> None:
        async def keep_pipe() -> None:
            while True:
                await asyncio.sleep(_CHECK_PIPE_EVERY)
                if not self._own.exists() and self._folder.parent.exists():
                    self._make_pipe(on_wake)
                    on_wake()

        self._make_pipe(on_wake)
        if self._tasks and self._role == "daemon":
            self._watching = [self._tasks.keep("watching the node's pipe", keep_pipe)]

    async def leave(self) -> None:
        await cancel(self._watching)
        self.give_turn()
        if self._pipe is not None:
            self._own.unlink(missing_ok=True)
            self._close_pipe()
            self._wake_others()

    def _make_pipe(self, on_wake: Callable[[], None]) -> None:
        def read() -> None:
            with contextlib.suppress(BlockingIOError):
                os.read(pipe, 4096)
            on_wake()

        self._close_pipe()
        self._folder.mkdir(mode=0o700, exist_ok=True)
        unseen = self._own.with_name(f".{self._own.name}")
        unseen.unlink(missing_ok=True)
        os.mkfifo(unseen, 0o600)
        pipe = self._pipe = os.open(unseen, os.O_RDWR | os.O_NONBLOCK)
        unseen.rename(self._own)  # only now, or another node could take it for a dead one's
        asyncio.get_running_loop().add_reader(pipe, read)

    def _close_pipe(self) -> None:
        if self._pipe is not None:
            asyncio.get_running_loop().remove_reader(self._pipe)
            os.close(self._pipe)
            self._pipe = None

    def committed(self, effects: Effects) -> None:
        # A daemon's listeners want to hear of the runs that others start and end.
        has_runs = self._role != "daemon" and any(isinstance(e, RunEvent) for e in effects.events)
        if effects.wakes_peers or has_runs:
            self._wake_others()

    async def living(self, nodes: list[NodeRow]) -> list[NodeRow]:
        return [one for one in nodes if _write_to(self._folder / one.id, b"") or self._runs(one)]

    def _runs(self, node: NodeRow) -> bool:
        """Whether the process of a node runs, as it may even if someone has deleted its pipe."""
        if node.host != self._host or node.pid == os.getpid():  # as after `runner restart`
            return False
        return (start_time(node.pid) or math.inf) <= node.started_at

    async def fence(self, node_id: str) -> None:
        """Do nothing: only a process that has ended is taken for dead."""

    async def take_turn(self, on_standby: Callable[[], None], kept: int | None = None) -> None:
        turn = self._turn = kept or os.open(self._turn_file, os.O_RDWR | os.O_CREAT, 0o600)
        os.set_inheritable(turn, False)
        try:
            fcntl.flock(turn, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            on_standby()
        loop, taken = asyncio.get_running_loop(), asyncio.Event()

        def wait() -> None:
            with contextlib.suppress(OSError, RuntimeError):  # if runner stopped meanwhile
                fcntl.flock(turn, fcntl.LOCK_EX)
                loop.call_soon_threadsafe(taken.set)

        # Not the loop's executor, whose threads would be waited for at exit.
        threading.Thread(target=wait, name="standby", daemon=True).start()
        await taken.wait()

    def keep_turn(self) -> int | None:
        assert self._turn is not None
        os.set_inheritable(kept := os.dup(self._turn), True)
        return kept

    def give_turn(self) -> None:
        if self._turn is not None:
            os.close(self._turn)
            self._turn = None

    def exclusively(self, name: str) -> contextlib.AbstractAsyncContextManager[None]:
        return contextlib.nullcontext()  # the daemon that has the turn is the only one

    @contextlib.asynccontextmanager
    async def recovering(self, node_id: str) -> AsyncIterator[None]:
        lock = os.open(self._folder, os.O_RDONLY)
        try:
            while True:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                await asyncio.sleep(_LOCK_RETRY_SECONDS)
            yield
        finally:
            os.close(lock)

    def _wake_others(self) -> None:
        for pipe in self._folder.glob("[!.]*"):
            if pipe != self._own:
                _write_to(pipe, b"!")


def _write_to(path: Path, message: bytes) -> bool:
    """Write to a node's pipe. False if its owner is dead, and the pipe is then removed."""
    try:
        pipe = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno == errno.ENXIO:
            path.unlink(missing_ok=True)
        return error.errno not in (errno.ENXIO, errno.ENOENT)
    with contextlib.suppress(BlockingIOError, BrokenPipeError):  # a full pipe wakes it as well
        os.write(pipe, message)
    os.close(pipe)
    return True
