"""A worker: an engine with nothing in front of it."""

import logging

import click
import uvloop

from runner import __version__
from runner.cli.cluster import NEEDS_POSTGRES
from runner.cli.console import Console
from runner.cli.discovery import discover
from runner.cli.opening import Opened, load_with_store, without_collection
from runner.cli.reloading import Reloader
from runner.cli.serving import prepare_process, stop_signals
from runner.engine.engine import Engine
from runner.expressions.secrets import Secrets
from runner.plan.loader import Loader, LoadOptions
from runner.store.store import Store

log = logging.getLogger("runner")


def work(
    options: LoadOptions, groups: list[str], parallel: int | None, *, json_log: bool, verbose: bool
) -> None:
    prepare_process()
    secrets = Secrets()
    console = Console(secrets, as_json=json_log, verbose=verbose)
    console.install()
    opened = _open(options, secrets)

    async def main() -> None:
        engine = Engine(opened.project, opened.store, "worker", groups=groups, parallel=parallel)
        with engine.events.listening(console.report), stop_signals(engine) as stopping:
            async with engine.working(), Reloader(engine, options, opened).watching():
                log.info(
                    "runner %s is ready: worker %s for %s, %d at once, store %s",
                    *(__version__, engine.node.id, ", ".join(groups)),
                    *(parallel or engine.project.config.max_parallel_processes, engine.store.name),
                )
                await stopping.wait()

    try:
        uvloop.run(main())
    finally:
        opened.store.close()


def _open(options: LoadOptions, secrets: Secrets) -> Opened:
    with without_collection():
        loader = Loader(options, discover(), secrets)
        url = loader.settings().config.store_url
        if url.startswith("sqlite:"):
            raise click.UsageError(f"a worker {NEEDS_POSTGRES}")
        opened = load_with_store(loader, Store(url))
    for warning in opened.project.warnings:
        log.warning("%s", warning, extra={"bare": True})
    return opened
