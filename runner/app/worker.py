"""A worker: a node of a cluster that runs attempts, and hosts no trigger."""

import logging
from functools import partial

from runner import __version__
from runner.app.discovery import discover
from runner.app.process import ConsoleOptions, Life, run_node
from runner.app.project import NEEDS_POSTGRES, Opened, load_with_store
from runner.app.reload import Reloader
from runner.expressions.secrets import Secrets
from runner.node.node import Node
from runner.plan.load import Loader, LoadOptions
from runner.sdk.errors import InvalidError
from runner.store.store import Store

log = logging.getLogger("runner")


def run_worker(
    options: LoadOptions, console: ConsoleOptions, groups: list[str], parallel: int | None
) -> None:
    """Serve these worker groups until a signal comes."""

    async def serve(node: Node, opened: Opened, life: Life) -> None:
        reloader = Reloader(node.transactor, node.events, node.tasks, options, opened, node.review)
        async with node.working(), reloader.watching():
            limit = parallel or opened.project.config.max_parallel_processes
            log.info(
                "runner %s is ready: worker %s for %s, %d at once, store %s",
                *(__version__, node.state.row.id, ", ".join(groups), limit, opened.store.name),
            )
            await life.serve()

    run_node("worker", partial(_open, options), console, serve, groups=groups, parallel=parallel)


def _open(options: LoadOptions, secrets: Secrets) -> Opened:
    loader = Loader(options, discover(), secrets)
    url = loader.settings().config.store_url
    if url.startswith("sqlite:"):
        raise InvalidError(f"a worker {NEEDS_POSTGRES}")
    return load_with_store(loader, Store(url))
