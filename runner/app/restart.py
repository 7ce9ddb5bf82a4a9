"""Restarting in place: this process becomes the runner that is installed now, and keeps its pid."""

import asyncio
import contextlib
import json
import logging
import os
import signal
import subprocess
import sys
import threading
from dataclasses import asdict, dataclass, field, fields
from functools import partial
from typing import NoReturn

from runner.node.node import Node
from runner.node.tasks import woken
from runner.store.queries import restarts
from runner.store.queries.restarts import Progress
from runner.store.store import Store
from runner.threads import in_thread

log = logging.getLogger("runner")

_VARIABLE = "RUNNER_HANDOVER"
_CHECK_TIMEOUT = 120.0
_MAX_REPORT_LENGTH = 4000
_MAX_HOLD = 2.0
"""How long new attempts are held back for those that are running inside the node."""


@dataclass
class Handover:
    """What a process passes to the code that replaces it. Fields are only ever added."""

    is_trial: bool = False
    """The new code is only to show that it can load the project."""
    store: str = ""
    """For a trial: the store that it has to find."""
    node_id: str = ""
    stopped_at: float | None = None
    sockets: dict[str, int] = field(default_factory=dict)
    """The descriptor that listens on each address."""
    turn: int | None = None
    """The descriptor of the lock that keeps a standby waiting."""

    @classmethod
    def receive(cls) -> "Handover | None":
        """Return what this process was handed, if it has been restarted."""
        if not (text := os.environ.pop(_VARIABLE, None)):
            return None
        known = {one.name for one in fields(cls)}
        handover = cls(**{key: value for key, value in json.loads(text).items() if key in known})
        if not handover.is_trial:
            _reap_earlier_children()
        return handover

    def environment(self) -> dict[str, str]:
        """The variables for the new code: those of the first start, so `.env` is read again."""
        import psutil

        return {**psutil.Process().environ(), _VARIABLE: json.dumps(asdict(self))}


def _reap_earlier_children() -> None:
    """The keepers of the code before are still this process's children."""
    import psutil

    def reap(pid: int) -> None:
        with contextlib.suppress(OSError):
            os.waitpid(pid, 0)

    for child in psutil.Process().children():
        threading.Thread(target=reap, args=[child.pid], name="keeper", daemon=True).start()


def _starting_folder() -> str:
    """The working directory by the path that it was entered by, which may lead elsewhere later."""
    with contextlib.suppress(KeyError, OSError):
        if os.path.isabs(path := os.environ["PWD"]) and os.path.samefile(path, "."):
            return path
    with contextlib.suppress(OSError):
        return os.getcwd()
    return "."


_FOLDER = _starting_folder()


def identity_of(store: Store) -> str:
    return os.path.realpath(store.file) if store.file else store.name


def _command() -> list[str]:
    """The script by its path, if there is one, since a symlink in it may lead to a new install."""
    is_script = os.access(sys.argv[0], os.X_OK) and not sys.argv[0].endswith(".py")
    return sys.argv if is_script else [sys.executable, *sys.orig_argv[1:]]


def replace_process(handover: Handover) -> NoReturn:
    command, environment = _command(), handover.environment()
    os.chdir(_FOLDER)
    logging.shutdown()
    sys.stdout.flush()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until the new code has a handler
    os.execve(command[0], command, environment)


class Restarter:
    """Waits for `runner restart`, and stops the node once that would interrupt nothing."""

    def __init__(self, node: Node, stopping: asyncio.Event) -> None:
        self.handover: Handover | None = None
        """Set once the node is stopping in order to restart."""
        self._node = node
        self._stopping = stopping

    async def watch(self) -> None:
        node, changed = self._node, asyncio.Event()
        read = partial(restarts.read, node_id=node.state.row.id)
        with node.events.on_change(changed):
            while not self._stopping.is_set():
                progress = await node.transactor.store.read(read)
                if progress and progress.stage != "failed":
                    await self._restart()
                await woken(changed, None)

    async def report_done(self, received: Handover) -> None:
        """Tell the command that asked the code before."""
        await self._node.transactor.persist(lambda uow: restarts.delete(uow.tx, received.node_id))

    async def _restart(self) -> None:
        node = self._node
        await self._report("checking")
        store = identity_of(node.transactor.store)
        problem = await _try_new_code(store)
        if not problem and await self._wait_until_free():
            self._take_work()
            problem = await _try_new_code(store)  # much may have changed during the wait
            if not problem:
                await self._wait_until_free()
        if self._stopping.is_set():
            return
        if problem:
            log.error("not restarting, because %s", problem)
            await self._report("failed", node.transactor.project.secrets.mask(problem))
            return
        log.info("restarting")
        self.handover = Handover(node_id=node.state.row.id, stopped_at=node.transactor.store.now())
        node.drain(leaves=True)
        self._stopping.set()

    async def _wait_until_free(self) -> bool:
        """Wait until the keeper has all running work, and take no more. True if that took long.

        The node serves as usual while it waits for a long attempt.
        """
        node, took_long = self._node, False
        while not self._stopping.is_set():
            node.state.is_working = False
            await node.transactor.persist(lambda _: None)  # after which no claim is on its way
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_MAX_HOLD):
                    while node.attempts.needing_node():  # noqa: ASYNC110
                        await asyncio.sleep(0.01)
            if not (waiting := node.attempts.needing_node()):
                break
            self._take_work()
            took_long, names = True, ", ".join(sorted(set(waiting.values()))[:5])
            detail = f"{len(waiting)} attempt(s) that a restart would cut short: {names}"
            log.info("restarting after %s", detail)
            await self._report("waiting", detail)
            await asyncio.wait(waiting)
        return took_long

    def _take_work(self) -> None:
        self._node.state.is_working = self._node.state.row.state == "serving"
        self._node.review()

    async def _report(self, stage: str, detail: str = "") -> None:
        node_id, progress = self._node.state.row.id, Progress(stage, detail)
        await self._node.transactor.persist(lambda uow: restarts.save(uow.tx, node_id, progress))


async def _try_new_code(store: str) -> str | None:
    """Have the installed code load the project in another process. Returns why it cannot."""

    def run() -> "subprocess.CompletedProcess[bytes]":
        return subprocess.run(
            _command(),
            env=Handover(is_trial=True, store=store).environment(),
            cwd=_FOLDER,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_CHECK_TIMEOUT,
        )

    try:
        done = await in_thread(run)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"the installed runner does not start: {error}"
    said = done.stderr.decode(errors="replace").strip()[-_MAX_REPORT_LENGTH:]
    return f"the installed runner cannot load the project:\n{said}" if done.returncode else None
