"""Retention: deleting old runs with their journals, attempts and logs, a little at a time."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial
from itertools import groupby, islice
from typing import TypeVar

from runner.engine.events import ChangedEvent
from runner.node.events import EventBus
from runner.node.tasks import woken
from runner.node.transactor import Transactor
from runner.plan.values.sharing import passing_names
from runner.store import disk_space
from runner.store.db.connect import StoreError
from runner.store.db.transaction import Transaction
from runner.store.queries import shared_values
from runner.store.queries.retention import Expired, Removed, delete_some, find_expired
from runner.store.store import Store
from runner.threads import in_thread

log = logging.getLogger("runner")

T = TypeVar("T")

_SECONDS_PER_TRANSACTION = 0.02
_MAX_RUNS_PER_TRANSACTION = 500
_TRIES_ON_A_FULL_DISK = 4
_FIRST_PASS_AFTER_SECONDS = 2.0
_MIN_REST, _MAX_REST = 1.0, 3600.0


async def prune(
    transactor: Transactor,
    events: EventBus,
    *,
    older_than: float | None = None,
    progress: Callable[[dict[str, int]], object] | None = None,
) -> dict[str, int]:
    """Delete expired runs, and return `{runs, attempts, log_bytes, freed_bytes}`.

    `progress` gets the counts so far. `older_than`, in seconds, stands in for every retention.
    `freed_bytes` is by how much SQLite's files shrank; PostgreSQL keeps the room for reuse.
    """
    store, total, now = transactor.store, Removed(), transactor.store.now()
    pace, size_before = _Pace(store), disk_space.size_of(store)
    while True:
        parents_before = total.parents
        expired = find_expired(store, transactor.project, now, older_than)
        while batch := await in_thread(list, islice(expired, pace.runs)):
            # In a cluster one lock at a time, or nodes could deadlock.
            for lock, runs in groupby(batch, lambda run: "" if store.file else run.root_chain):
                await _delete(pace, list(runs), lock, total)
            if progress:
                progress(total.counts())
        if total.parents == parents_before:  # or else their children are due now
            break
    await _prune_shared_values(pace, transactor, now)
    if store.file is not None and await store.read(disk_space.free_pages) > 0:
        while await pace.write(disk_space.release_pages):
            pass
        await store.read(disk_space.empty_journal)
    if total.runs:
        events.publish(ChangedEvent())
    return total.counts() | {"freed_bytes": max(0, size_before - disk_space.size_of(store))}


async def _prune_shared_values(pace: "_Pace", transactor: Transactor, now: float) -> None:
    """Delete the old shared values whose names were made for one run. A cursor always stays."""
    project = transactor.project
    old = await transactor.store.read(
        partial(shared_values.set_before, instant=now - project.config.retention)
    )
    if old:
        is_passing = await in_thread(passing_names, project)
        expired = (value for value in old if is_passing(value[0]))
        while batch := await in_thread(list, islice(expired, _MAX_RUNS_PER_TRANSACTION)):
            await pace.write(partial(shared_values.remove, values=batch))


async def keep_pruning(transactor: Transactor, events: EventBus) -> None:
    """Prune soon after the start, then often enough that no run stays much past its retention."""
    await asyncio.sleep(_FIRST_PASS_AFTER_SECONDS)
    while True:
        began = time.monotonic()
        pruned = await prune(transactor, events)
        await in_thread(disk_space.keep_reserve, transactor.store)
        if pruned["runs"]:
            log.debug("pruned %d run(s)", pruned["runs"])
        await _rest(transactor, events, time.monotonic() - began)


async def _rest(transactor: Transactor, events: EventBus, worked: float) -> None:
    """Sleep until the next pass, which a reload with a shorter retention brings forward."""
    since, changed, project, rest = time.monotonic(), asyncio.Event(), None, 0.0
    with events.on_change(changed):
        while True:
            if project is not transactor.project:
                project = transactor.project
                own = (c.retention for c in project.chains.values() if c.retention is not None)
                shortest = min((project.config.retention, *own))
                rest = min(max(shortest / 4, worked, _MIN_REST), _MAX_REST)
            if (left := since + rest - time.monotonic()) <= 0 or not await woken(changed, left):
                return


async def _delete(pace: "_Pace", runs: list[Expired], lock: str, total: Removed) -> None:
    while runs:
        removed, runs = await pace.write(lambda tx: delete_some(tx, runs, pace.runs), lock)  # noqa: B023
        total.add(removed)


class _Pace:
    """Keeps each transaction short, and leaves the store to others for as long in between."""

    def __init__(self, store: Store) -> None:
        self.runs = 8
        """How many to delete in one transaction."""
        self._store = store

    async def write(self, work: Callable[[Transaction], T], lock: str = "") -> T:
        tries_left = _TRIES_ON_A_FULL_DISK
        while True:
            try:
                result, seconds = await self._store.write(partial(_timed, work), lock)
                break
            except StoreError:
                tries_left -= 1
                if not (tries_left and await in_thread(disk_space.make_room, self._store)):
                    raise
                self.runs = max(1, self.runs // 8)
        wanted = self.runs * 2 if seconds < _SECONDS_PER_TRANSACTION else self.runs // 2
        self.runs = max(1, min(wanted, _MAX_RUNS_PER_TRANSACTION))
        await asyncio.sleep(seconds)
        return result


def _timed(work: Callable[[Transaction], T], tx: Transaction) -> tuple[T, float]:
    began = time.monotonic()
    return work(tx), time.monotonic() - began
