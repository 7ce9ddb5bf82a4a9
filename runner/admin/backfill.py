"""Running the instants of a past range."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from runner.admin import expiry
from runner.admin.errors import InvalidError
from runner.admin.finding import find_chain
from runner.admin.forecast import check_range, slots_of
from runner.engine.engine import Engine
from runner.engine.firing import offer
from runner.engine.ledger import Ledger
from runner.engine.ticking import timed_firing
from runner.expressions.values import Json
from runner.plan.model import Chain, TriggerEntry
from runner.plan.timetables import timed_entries
from runner.store import runs, tables, values
from runner.store.statements import update_of
from runner.timing.instants import iso
from runner.timing.slots import Slot, just_after

_BATCH = 200
_COUNTS = ("queued", "already_ran", "beyond_history", "blocked", "ignored")
_RUNS = tables.runs.c
_SET_KEY = update_of(tables.runs, "key")


async def backfill(
    engine: Engine,
    chain_id: str,
    start: float,
    end: float,
    progress: Callable[[dict[str, Json]], object] | None = None,
    *,
    again: bool = False,
    beyond_history: bool = False,
) -> dict[str, Json]:
    """Queue a run for each instant from `start` up to `end` or now, oldest first.

    One that has run is left out unless `again`, and one whose run may have been pruned unless
    `beyond_history`. Returns the `_COUNTS`, and `stopped_at` if the backlog filled up.
    """
    project = engine.project
    chain = find_chain(project, chain_id)
    check_range(start, end)
    if not timed_entries(project, chain_id):
        raise InvalidError(f"chain {chain_id} has no schedule to backfill")
    if start > time.time():
        raise InvalidError("the range is in the future: `runner forecast` lists what is to come")
    known_from = -math.inf
    if not (again or beyond_history):
        known_from = await engine.transact(partial(_history_begins, chain_id), chain_id)
    # A backfill that skipped or replaced its own runs would do nothing.
    order = _Order(replace(chain, overlap="queue"), known_from, again)

    slots = slots_of(project, chain_id, start, min(end, time.time()))
    result: dict[str, Json] = {"chain": chain_id, **dict.fromkeys(_COUNTS, 0), "stopped_at": None}
    while batch := await asyncio.to_thread(list, islice(slots, _BATCH)):
        counts, stopped_at = await engine.transact(partial(order.queue, batch), chain_id)
        result |= {name: result[name] + count for name, count in counts.items()}
        if stopped_at is not None:
            return result | {"stopped_at": iso(stopped_at, chain.zone)}
        if progress:
            progress(dict(result))
    return result


@dataclass(frozen=True)
class _Order:
    chain: Chain
    known_from: float
    again: bool

    def queue(
        self, batch: list[tuple[Slot, TriggerEntry]], ledger: Ledger
    ) -> tuple[Counter[str], float | None]:
        """What became of the slots, and the first that the backlog had no room for."""
        ledger.lock(self.chain.id)
        counts: Counter[str] = Counter()
        for slot, entry in batch:
            outcome = self._offer(ledger, slot, entry) if slot.runs else "blocked"
            if outcome == "refused":
                return counts, slot.at
            counts[outcome] += 1
        return counts, None

    def _offer(self, ledger: Ledger, slot: Slot, entry: TriggerEntry) -> str:
        firing = timed_firing(self.chain, entry, slot)
        firing.obeys_pause = False
        earlier = runs.by_key(ledger.tx, self.chain.id, entry.key, str(firing.key))
        if earlier is None and slot.at < self.known_from:
            return "beyond_history"
        if earlier:
            is_to_come = earlier.ended_at is None
            if is_to_come or not (self.again or earlier.started_at is None):
                return "already_ran"
            ledger.tx.run(_SET_KEY, {"seq": earlier.seq, "key": None})
        status = offer(ledger, entry, firing).status
        if earlier and status in ("refused", "ignored"):  # no new row has taken its place
            ledger.tx.run(_SET_KEY, {"seq": earlier.seq, "key": earlier.key})
        return {"accepted": "queued", "skipped": "blocked"}.get(status, status)


def _history_begins(chain_id: str, ledger: Ledger) -> float:
    """Before this, an instant may have had a run that is pruned by now."""
    until = values.recall(ledger.tx, expiry.PRUNED, chain_id).get("until")
    return -math.inf if until is None else just_after(until)
