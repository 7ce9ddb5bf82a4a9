"""Retention: deleting old runs with their steps, attempts and logs, a little at a time."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from functools import partial
from itertools import groupby, islice
from typing import TypeVar

from runner.admin import disk_space
from runner.admin.expiry import Expired, Removed, delete_some, find_expired
from runner.engine.engine import Engine
from runner.engine.events import Event
from runner.store.connecting import StoreError
from runner.store.store import Store
from runner.store.transaction import Transaction

log = logging.getLogger("runner")

T = TypeVar("T")

_SECONDS_PER_TRANSACTION = 0.02
_MOST_RUNS_PER_TRANSACTION = 500
_TRIES_ON_A_FULL_DISK = 4
_FIRST_PASS_AFTER_SECONDS = 2.0
_SECONDS_AFTER_A_FAILURE = 60.0
_SHORTEST_REST, _LONGEST_REST = 1.0, 3600.0


async def prune(
    engine: Engine,
    *,
    older_than: float | None = None,
    progress: Callable[[dict[str, int]], object] | None = None,
) -> dict[str, int]:
    """`{runs, attempts, log_bytes, freed_bytes}`. `progress` gets the counts so far.

    `older_than`, in seconds, stands in for every retention. `freed_bytes` is by how much SQLite's
    files shrank; PostgreSQL reuses the room without giving it back.
    """
    store, total, now = engine.store, Removed(), engine.store.now()
    pace, size_before = _Pace(store), disk_space.size_of(store)
    while True:
        parents_before = total.parents
        expired = find_expired(store, engine.project, now, older_than)
        while batch := await asyncio.to_thread(list, islice(expired, pace.runs)):
            # In a cluster one lock at a time, or nodes could deadlock.
            for lock, runs in groupby(batch, lambda run: "" if store.file else run.family):
                await _delete(pace, list(runs), lock, total)
            if progress:
                progress(total.counts())
        if total.parents == parents_before:  # or else their children are due now
            break
    if store.file is not None and await store.read(disk_space.free_pages) > 0:
        while await pace.write(disk_space.release_pages):
            pass
        await store.read(disk_space.empty_journal)
    if total.runs:
        engine.events.publish(Event("changed"))
    return total.counts() | {"freed_bytes": max(0, size_before - disk_space.size_of(store))}


async def keep_pruning(engine: Engine) -> None:
    """Soon after the start, then often enough that no run stays much past its retention."""
    await asyncio.sleep(_FIRST_PASS_AFTER_SECONDS)
    while True:
        began, longest = time.monotonic(), _LONGEST_REST
        try:
            pruned = await prune(engine)
            await asyncio.to_thread(disk_space.keep_reserve, engine.store)
            if pruned["runs"]:
                log.debug("pruned %d run(s)", pruned["runs"])
        except Exception as error:
            is_fault = not isinstance(error, StoreError)
            log.error("cannot prune: %s", error, exc_info=is_fault, extra={"once": True})
            longest = _SECONDS_AFTER_A_FAILURE
        await _rest(engine, time.monotonic() - began, longest)


async def _rest(engine: Engine, worked: float, longest: float) -> None:
    """A reload may bring a shorter retention, so each one is looked at."""
    since, changed, project, rest = time.monotonic(), asyncio.Event(), None, 0.0

    def hear(event: Event) -> None:
        if event.kind == "changed":
            changed.set()

    with engine.events.listening(hear), contextlib.suppress(TimeoutError):
        while True:
            if project is not engine.project:
                project = engine.project
                own = (c.retention for c in project.chains.values() if c.retention is not None)
                shortest = min((project.config.retention, *own))
                rest = min(max(shortest / 4, worked, _SHORTEST_REST), longest)
            async with asyncio.timeout(since + rest - time.monotonic()):
                await changed.wait()
            changed.clear()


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
                if not (tries_left and await asyncio.to_thread(disk_space.make_room, self._store)):
                    raise
                self.runs = max(1, self.runs // 8)
        wanted = self.runs * 2 if seconds < _SECONDS_PER_TRANSACTION else self.runs // 2
        self.runs = max(1, min(wanted, _MOST_RUNS_PER_TRANSACTION))
        await asyncio.sleep(seconds)
        return result


def _timed(work: Callable[[Transaction], T], tx: Transaction) -> tuple[T, float]:
    began = time.monotonic()
    return work(tx), time.monotonic() - began
