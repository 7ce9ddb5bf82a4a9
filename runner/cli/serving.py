"""The life of a process that runs chains: loading, signals, and the exit code."""

import asyncio
import contextlib
import logging
import os
import resource
import signal
import sys
from collections.abc import Iterator

import click
import uvloop

from runner.cli.console import Console
from runner.cli.opening import open_project, without_collection
from runner.engine.admission import Firing
from runner.engine.engine import Engine
from runner.engine.forcing import Order, forced_firing
from runner.expressions.secrets import Secrets
from runner.plan.loader import LoadOptions
from runner.plan.problems import unknown

log = logging.getLogger("runner")

_OPEN_FILES_WANTED = 65536


def serve(
    options: LoadOptions,
    forced: tuple[str, ...],
    order: Order,
    *,
    end: bool,
    json_log: bool,
    verbose: bool,
) -> int:
    prepare_process()
    secrets = Secrets()
    console = Console(secrets, as_json=json_log, verbose=verbose)
    console.install()
    with without_collection():
        opened = open_project(options, secrets)
    for warning in opened.project.warnings:
        log.warning("%s", warning, extra={"bare": True})

    async def main() -> int:
        engine = Engine(opened.project, opened.store, "one-shot" if end else "daemon")
        firings = _firings(engine, forced, order)
        try:
            with engine.events.listening(console.report), stop_signals(engine) as stopping:
                if end:
                    from runner.cli.one_shot import run_once

                    return await run_once(engine, firings, stopping)
                from runner.cli.daemon import Daemon

                return await Daemon(engine, options, opened, firings).run(stopping)
        finally:
            opened.store.close()

    return uvloop.run(main())


def prepare_process() -> None:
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


@contextlib.contextmanager
def stop_signals(engine: Engine) -> Iterator[asyncio.Event]:
    """The first SIGTERM or SIGINT sets the event. A second, or the timeout, ends what runs."""
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()

    def stop_at_once() -> None:
        log.warning("ending %d running process(es) now", len(engine.performer))
        engine.drain(at_once=True)

    def on_signal() -> None:
        if stopping.is_set():
            return stop_at_once()
        stopping.set()
        engine.drain()
        if running := len(engine.performer):
            log.info(
                "stopping once %d running process(es) finish; signal again to end them", running
            )
        if (timeout := engine.project.config.shutdown_timeout) is not None:
            loop.call_later(timeout, stop_at_once)
        return None

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, on_signal)
    yield stopping


def _firings(engine: Engine, chain_ids: tuple[str, ...], order: Order) -> list[Firing]:
    chains, pinned = engine.project.chains, engine.node.id if engine.node.role == "one-shot" else ""
    try:
        for chain_id in chain_ids:
            if chain_id not in chains:
                raise ValueError(unknown("chain", chain_id, chains))
        return [forced_firing(chains[chain_id], order, "forced", pinned) for chain_id in chain_ids]
    except ValueError as error:
        raise click.UsageError(str(error)) from None
