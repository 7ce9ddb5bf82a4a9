"""Running the instants of a past range."""

import math
import time
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Annotated

from runner.admin.audit import record
from runner.admin.context import Context
from runner.admin.forecast import check_range, slots_of
from runner.admin.lookup import find_chain
from runner.engine.backfill import Backfill, history_begins
from runner.engine.firings import Firing, needs_screening, screen
from runner.engine.unit_of_work import UnitOfWork
from runner.engine.values.latest import LatestInStore
from runner.plan.model import TriggerEntry
from runner.plan.timetables import timed_entries
from runner.sdk.api import IsoTime
from runner.sdk.errors import InvalidError
from runner.threads import in_thread
from runner.timing.instants import iso

_BATCH = 200


@dataclass
class BackfillResult:
    """How many instants of the range were queued, and how many were left out for each reason."""

    chain: str
    queued: int = 0
    already_ran: int = 0
    beyond_history: int = 0
    blocked: int = 0
    ignored: int = 0
    stopped_at: Annotated[IsoTime, "Where the backlog was full."] | None = None


async def backfill(
    context: Context,
    chain_id: str,
    start: float,
    end: float,
    *,
    again: bool = False,
    beyond_history: bool = False,
) -> BackfillResult:
    """Queue a run for each instant from `start` up to `end` or now, oldest first.

    One that has run is left out unless `again`, and one whose run may have been pruned unless
    `beyond_history`.
    """
    project = context.project
    chain = find_chain(project, chain_id)
    check_range(start, end)
    if not timed_entries(project, chain_id):
        raise InvalidError(f"chain {chain_id} has no schedule to backfill")
    if start > time.time():
        raise InvalidError("the range is in the future: `runner forecast` lists what is to come")
    known_from = -math.inf
    if not (again or beyond_history):
        known_from = await context.transact(partial(history_begins, chain_id=chain_id), chain_id)
    asked = Backfill(chain, known_from, again, context.actor.name)

    slots = slots_of(project, chain_id, start, min(end, time.time()))

    def next_batch() -> list[tuple[Firing, TriggerEntry]]:
        batch = [(asked.firing(slot, entry), entry) for slot, entry in islice(slots, _BATCH)]
        shared = LatestInStore(context.store.read_now)
        for firing, entry in batch:
            if not firing.blocked and needs_screening(chain, entry):
                screen(project, entry, firing, shared, time.time())
                if firing.fault and not firing.is_ignored:
                    when = iso(firing.scheduled_at or 0, chain.zone)
                    raise InvalidError(
                        f"{when}: {firing.fault} ({total['queued']} queued before it)"
                    )
        return batch

    def queue(
        uow: UnitOfWork, batch: list[tuple[Firing, TriggerEntry]]
    ) -> tuple[Counter[str], float | None]:
        counts, stopped_at = asked.queue(uow, batch)
        if counts["queued"] and not total["queued"]:
            span = f"from {iso(start, chain.zone)} to {iso(min(end, uow.now), chain.zone)}"
            record(uow, context, "backfill", chain_id, note=span)
        return counts, stopped_at

    total: Counter[str] = Counter()
    stopped_at = None
    while stopped_at is None and (batch := await in_thread(next_batch)):
        counts, stopped_at = await context.transact(partial(queue, batch=batch), chain_id)
        total += counts
    stopped = None if stopped_at is None else iso(stopped_at, chain.zone)
    return BackfillResult(chain_id, **total, stopped_at=stopped)
