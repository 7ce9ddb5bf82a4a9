"""The life of a process that runs chains: loading, signals, and the exit code."""

import asyncio
import contextlib
import logging
import os
import resource
import signal
import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, TypeVar

import uvloop

from runner.admin.actors import local_actor
from runner.admin.lookup import find_chain
from runner.app import systemd
from runner.app.collector import without_collection
from runner.app.console import Console
from runner.app.plugin_threads import PluginThreads
from runner.app.project import Opened
from runner.app.restart import Handover, Restarter, identity_of, replace_process
from runner.engine.firings import Firing, ManualRun, manual_firing
from runner.expressions.secrets import Secrets
from runner.node.node import Node
from runner.node.tasks import cancel
from runner.plan.model import Project
from runner.store.queries.nodes import Role

log = logging.getLogger("runner")

T = TypeVar("T")

_OPEN_FILES_WANTED = 65536
_LEAVE_TIMEOUT = 3.0
"""How long SIGUSR1 waits for the attempts that no keeper holds."""


class ConsoleOptions(NamedTuple):
    """How a process that runs chains prints."""

    as_json: bool = False
    verbose: bool = False


class Life:
    """How a node's process was started, and how it is to end."""

    def __init__(self, node: Node, received: Handover | None) -> None:
        self.received = received
        """What the code before has handed over, after a restart."""
        self.stopping = asyncio.Event()
        self.drains_on_signal = True
        """If False, the first signal only sets `stopping`, and the node goes on working."""
        _stop_on_signals(node, self)
        self._node = node
        self._restarter = Restarter(node, self.stopping)

    @property
    def handover(self) -> Handover | None:
        """What to hand to the next code, if the node is stopping in order to restart."""
        return self._restarter.handover

    async def serve(self) -> None:
        """Say that a daemon or a worker is ready, and wait until it is to stop."""
        tasks, restarter = self._node.tasks, self._restarter
        systemd.notify("READY=1", "STATUS=serving")
        if self.received:
            tasks.start("reporting the restart", restarter.report_done(self.received))
        watching = tasks.keep("waiting for a restart", restarter.watch)
        await self.stopping.wait()
        await cancel([watching])


def run_node(
    role: Role,
    open_project: Callable[[Secrets], Opened],
    console_options: ConsoleOptions,
    serve: Callable[[Node, Opened, Life], Awaitable[T]],
    *,
    groups: Sequence[str] = (),
    parallel: int | None = None,
) -> T:
    """Be a process that runs chains. It returns what `serve` does, unless it restarts."""
    received = Handover.receive()
    _prepare_process(role)
    secrets = Secrets()
    console = Console(secrets, as_json=console_options.as_json, verbose=console_options.verbose)
    console.install()
    with without_collection():
        opened = open_project(secrets)
    if received and received.is_trial:
        if identity_of(opened.store) != received.store:
            sys.exit(f"it would use another store, {opened.store.name}: stop and start runner")
        sys.exit()
    for warning in opened.project.warnings:
        log.warning("%s", warning, extra={"bare": True})

    async def main() -> tuple[T, Handover | None]:
        asyncio.get_running_loop().set_default_executor(PluginThreads())
        node = Node(opened.project, opened.store, role, groups=groups, parallel=parallel)
        # Each node of a cluster prints its own events, but a one-shot follows its runs anywhere.
        with (
            contextlib.closing(opened.store),
            node.events.listening(console.report, own_only=role != "one-shot"),
        ):
            life = Life(node, received)
            return await serve(node, opened, life), life.handover

    result, handover = uvloop.run(main())
    if handover:
        replace_process(handover)
    return result


def forced_firings(
    project: Project, chain_ids: Sequence[str], asked: ManualRun, pinned: str = ""
) -> list[Firing]:
    """The firings that `-f` asks for."""
    chains, who = [find_chain(project, one) for one in chain_ids], local_actor().name
    return [manual_firing(chain, asked, "forced", pinned, started_by=who) for chain in chains]


def _prepare_process(role: Role) -> None:
    if role != "one-shot":  # until it is ready to reload. A standby reloads when it takes over
        signal.signal(signal.SIGHUP, lambda *_: None)
    if os.getpid() == 1:
        _become_init()
    with contextlib.suppress(ValueError, OSError):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = (
            _OPEN_FILES_WANTED if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES_WANTED)
        )
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _become_init() -> None:
    """As PID 1, stay behind to reap orphans and pass signals on. Only the child returns."""
    forwarded = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1}
    signal.pthread_sigmask(signal.SIG_BLOCK, forwarded)
    child = os.fork()
    if child:
        for number in forwarded:
            signal.signal(number, lambda received, _: os.kill(child, received))
    else:
        os.setsid()  # or a terminal's Ctrl-C would arrive twice, which means "stop at once"
    signal.pthread_sigmask(signal.SIG_UNBLOCK, forwarded)
    while child:
        pid, status = os.wait()
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            sys.exit(code if code >= 0 else 128 - code)


def _stop_on_signals(node: Node, life: Life) -> None:
    """The first SIGTERM or SIGINT sets `stopping`. A second, or the timeout, ends what runs.

    SIGUSR1 sets it too, and leaves the running commands to the next node.
    """
    loop, stopping = asyncio.get_running_loop(), life.stopping

    def stop_at_once() -> None:
        if running := len(node.attempts):
            log.warning("ending %d running process(es) now", running)
        node.drain(at_once=True)

    def on_signal() -> None:
        if stopping.is_set():
            return stop_at_once()
        stopping.set()
        systemd.notify("STOPPING=1")
        if life.drains_on_signal:
            node.drain()
        if life.drains_on_signal and (running := len(node.attempts)):
            log.info(
                "stopping once %d running process(es) finish; signal again to end them", running
            )
        if (timeout := node.transactor.project.config.shutdown_timeout) is not None:
            loop.call_later(timeout, stop_at_once)
        return None

    def leave() -> None:
        log.info("stopping: running commands go on, for the next runner to adopt")
        stopping.set()
        node.drain(leaves=True)
        loop.call_later(_LEAVE_TIMEOUT, stop_at_once)

    loop.add_signal_handler(signal.SIGUSR1, leave)
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, on_signal)
