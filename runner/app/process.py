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

from runner.admin.lookup import find_chain
from runner.app.collector import without_collection
from runner.app.console import Console
from runner.app.project import Opened
from runner.engine.admit import Firing, ManualRun, manual_firing
from runner.expressions.secrets import Secrets
from runner.node.node import Node
from runner.plan.model import Project
from runner.store.queries.nodes import Role

log = logging.getLogger("runner")

T = TypeVar("T")

_OPEN_FILES_WANTED = 65536


class ConsoleOptions(NamedTuple):
    """How a process that runs chains prints."""

    as_json: bool = False
    verbose: bool = False


def run_node(
    role: Role,
    open_project: Callable[[Secrets], Opened],
    console_options: ConsoleOptions,
    serve: Callable[[Node, Opened, asyncio.Event], Awaitable[T]],
    *,
    groups: Sequence[str] = (),
    parallel: int | None = None,
) -> T:
    """Be a process that runs chains. `serve` gets the node, and an event that asks it to stop."""
    _prepare_process()
    secrets = Secrets()
    console = Console(secrets, as_json=console_options.as_json, verbose=console_options.verbose)
    console.install()
    with without_collection():
        opened = open_project(secrets)
    for warning in opened.project.warnings:
        log.warning("%s", warning, extra={"bare": True})

    async def main() -> T:
        node = Node(opened.project, opened.store, role, groups=groups, parallel=parallel)
        # Each node of a cluster prints its own events, but a one-shot follows its runs anywhere.
        with (
            contextlib.closing(opened.store),
            node.events.listening(console.report, own_only=role != "one-shot"),
        ):
            return await serve(node, opened, _stop_on_signals(node))

    return uvloop.run(main())


def forced_firings(
    project: Project, chain_ids: Sequence[str], asked: ManualRun, pinned: str = ""
) -> list[Firing]:
    """The firings that `-f` asks for."""
    return [manual_firing(find_chain(project, one), asked, "forced", pinned) for one in chain_ids]


def _prepare_process() -> None:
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
    forwarded = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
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


def _stop_on_signals(node: Node) -> asyncio.Event:
    """The first SIGTERM or SIGINT sets the event. A second, or the timeout, ends what runs."""
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()

    def stop_at_once() -> None:
        log.warning("ending %d running process(es) now", len(node.attempts))
        node.drain(at_once=True)

    def on_signal() -> None:
        if stopping.is_set():
            return stop_at_once()
        stopping.set()
        node.drain()
        if running := len(node.attempts):
            log.info(
                "stopping once %d running process(es) finish; signal again to end them", running
            )
        if (timeout := node.transactor.project.config.shutdown_timeout) is not None:
            loop.call_later(timeout, stop_at_once)
        return None

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, on_signal)
    return stopping
