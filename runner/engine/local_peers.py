"""The processes that share a SQLite store.

Each holds a named pipe open beside the database. A byte in it wakes its owner, and a pipe that has
no reader has a dead owner. A socket would do the same, but its path could not exceed 104 bytes.
"""

import asyncio
import contextlib
import errno
import fcntl
import os
import threading
from collections.abc import Callable
from pathlib import Path

from runner.engine.ledger import Ledger
from runner.store.nodes import NodeRow


class LocalPeers:
    def __init__(self, database: Path, node_id: str) -> None:
        self._folder = database.with_name(f"{database.name}-nodes")
        self._own = self._folder / node_id
        self._turn_file = database.with_name(f"{database.name}-daemon.lock")
        self._pipe: int | None = None
        self._turn: int | None = None

    async def join(self, on_wake: Callable[[], None]) -> None:
        def read() -> None:
            with contextlib.suppress(BlockingIOError):
                os.read(pipe, 4096)
            on_wake()

        self._folder.mkdir(mode=0o700, exist_ok=True)
        unseen = self._own.with_name(f".{self._own.name}")
        os.mkfifo(unseen, 0o600)
        pipe = self._pipe = os.open(unseen, os.O_RDWR | os.O_NONBLOCK)
        unseen.rename(self._own)  # only now, or another node could take it for a dead one's
        asyncio.get_running_loop().add_reader(pipe, read)

    async def leave(self) -> None:
        self.give_turn()
        if self._pipe is not None:
            asyncio.get_running_loop().remove_reader(self._pipe)
            self._own.unlink(missing_ok=True)
            os.close(self._pipe)
            self._pipe = None
            self._wake_others()

    def tell(self, ledger: Ledger) -> None:
        is_news = ledger.engine.node.role != "daemon" and any(
            e.kind == "run" for e in ledger.events
        )
        if ledger.wakes_peers or is_news:
            ledger.tx.after_commit.append(self._wake_others)

    async def living(self, nodes: list[NodeRow]) -> list[NodeRow]:
        return [node for node in nodes if _knock(self._folder / node.id, b"")]

    async def fence(self, node_id: str) -> None:
        """Only a process that has ended is taken for dead."""

    async def take_turn(self, on_standby: Callable[[], None]) -> None:
        turn = self._turn = os.open(self._turn_file, os.O_RDWR | os.O_CREAT, 0o600)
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

    def give_turn(self) -> None:
        if self._turn is not None:
            os.close(self._turn)
            self._turn = None

    def exclusively(self, name: str) -> contextlib.AbstractAsyncContextManager[None]:
        return contextlib.nullcontext()  # the daemon that has the turn is the only one

    def _wake_others(self) -> None:
        for pipe in self._folder.glob("[!.]*"):
            if pipe != self._own:
                _knock(pipe, b"!")


def _knock(path: Path, message: bytes) -> bool:
    """Whether the pipe may have a living owner. A dead one's is removed."""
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
