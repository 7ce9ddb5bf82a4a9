"""Watching for chains that are overdue: a firing was due, and no run has succeeded since."""

import asyncio
import heapq
from functools import partial

from runner.engine.alerts import Watch, check_overdue, watch_of
from runner.node.events import EventBus
from runner.node.tasks import woken
from runner.node.transactor import Transactor
from runner.plan.model import Chain, Project
from runner.plan.timetables import next_firing
from runner.threads import in_thread

_BATCH = 200
_MAX_SLEEP = 60.0


async def watch_for_lateness(transactor: Transactor, events: EventBus) -> None:
    """Check each chain when it could first be overdue, and no sooner. Runs until cancelled."""
    project, checks = None, list[tuple[float, str]]()
    changed, now = asyncio.Event(), transactor.store.now
    with events.on_change(changed):
        while True:
            if transactor.project is not project:
                project = transactor.project
                checks = sorted(
                    (0, chain.id)
                    for chain in project.chains.values()
                    if chain.alerts and chain.alerts.overdue is not None
                )
            due = list[Chain]()
            while checks and checks[0][0] <= now() and len(due) < _BATCH:
                due.append(project.chains[heapq.heappop(checks)[1]])
            if due:
                for chain, at in zip(due, await _check(transactor, project, due), strict=True):
                    heapq.heappush(checks, (at, chain.id))
            await woken(changed, min(checks[0][0] - now(), _MAX_SLEEP) if checks else None)


async def _check(transactor: Transactor, project: Project, chains: list[Chain]) -> list[float]:
    """Report those that are overdue. Returns when to check each again."""

    def first_due(chain: Chain, watch: Watch | None) -> float | None:
        times = (next_firing(project, chain.id, watch.since), watch.accepted_at) if watch else ()
        return min(filter(None, times), default=None)

    persist = transactor.persist
    watches = await asyncio.gather(*(persist(partial(watch_of, chain=c), c.id) for c in chains))
    # Off the loop, as calendars may have to be expanded.
    due = await in_thread(list, map(first_due, chains, watches))
    return await asyncio.gather(
        *(
            persist(partial(check_overdue, chain=chain, watch=watch, due_at=due_at), chain.id)
            for chain, watch, due_at in zip(chains, watches, due, strict=True)
        )
    )
