"""A one-shot run: `runner -f CHAIN --end`."""

import asyncio
import logging
from collections.abc import Iterable, Sequence
from functools import partial

from runner.app.process import ConsoleOptions, Life, forced_firings, run_node
from runner.app.project import Opened, open_project
from runner.engine.admit import admit
from runner.engine.events import ChangedEvent, Event
from runner.engine.firings import ManualRun
from runner.engine.kill import kill_own_runs
from runner.engine.unit_of_work import UnitOfWork
from runner.node.node import Node
from runner.node.tasks import woken
from runner.plan.load import LoadOptions
from runner.plan.model import Cause, Chain, Project
from runner.sdk.events import RunEvent
from runner.store.queries import runs

log = logging.getLogger("runner")

_SECOND_SIGNAL_SEEN_WITHIN = 0.2


def run_once(
    options: LoadOptions, console: ConsoleOptions, chain_ids: Sequence[str], asked: ManualRun
) -> bool:
    """Run these chains and what they cause. True if all succeeded, children included."""
    serve = partial(_serve, chain_ids, asked)
    return run_node("one-shot", partial(open_project, options), console, serve)


async def _serve(
    chain_ids: Sequence[str], asked: ManualRun, node: Node, opened: Opened, life: Life
) -> bool:
    node_id, transactor, stopping = node.state.row.id, node.transactor, life.stopping
    firings = forced_firings(opened.project, chain_ids, asked, pinned=node_id)
    # With no daemon to finish an interrupted run, its `finally` has to run here.
    life.drains_on_signal = not _cleans_up(
        opened.project, (one.chain for one in firings), asked.chain_dependents
    )
    wake, own_runs = asyncio.Event(), list[str | None]()

    def hear(event: Event) -> None:
        if isinstance(event, RunEvent) and not event.is_child and event.pinned == node_id:
            if event.trigger == "dependency" and event.status in ("queued", "running", "skipped"):
                own_runs.append(event.run_id)
            if event.status != "running":
                node.review()  # its next run may stand behind some that no daemon will start
            wake.set()
        elif isinstance(event, ChangedEvent):
            wake.set()

    def is_busy(uow: UnitOfWork) -> bool:
        return runs.any_pinned(uow.tx, node_id)

    def all_succeeded(uow: UnitOfWork) -> bool:
        rows = (run_id and runs.by_id(uow.tx, run_id) for run_id in own_runs)
        return all(
            row
            and row.status == "success"
            and not (row.reason and uow.run(row.seq, row).has_failed_children)
            for row in rows
        )

    async def wake_on_stop() -> None:
        await stopping.wait()
        wake.set()

    with node.events.listening(hear):
        async with node.working():
            node.tasks.start("waiting for a signal", wake_on_stop())
            outcomes = await transactor.transact(lambda uow: [admit(uow, one) for one in firings])
            own_runs += [outcome.run_id for outcome in outcomes]
            while not stopping.is_set() and await transactor.persist(is_busy):
                await woken(wake, None)
            if stopping.is_set() and node.state.is_working:
                log.info("killing the run and running its finally; signal again to stop at once")
                await transactor.persist(partial(kill_own_runs, reason="runner was interrupted"))
                while await transactor.persist(is_busy) and node.state.row.state == "serving":
                    await woken(wake, _SECOND_SIGNAL_SEEN_WITHIN)
    return await transactor.transact(all_succeeded)


def _cleans_up(project: Project, forced: Iterable[Chain], with_dependents: bool) -> bool:
    chains = dict.fromkeys(forced)
    pending = list(chains) if with_dependents else []
    while pending:
        new = [
            one for one in project.followers.get(Cause(pending.pop().id), ()) if one not in chains
        ]
        chains |= dict.fromkeys(new)
        pending += new
    return any(chain.cleans_up for chain in chains)
