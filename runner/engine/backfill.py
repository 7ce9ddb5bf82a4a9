"""Queueing runs for the past instants of a schedule."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from runner.engine.admit import offer
from runner.engine.firings import Firing
from runner.engine.schedule import timed_firing
from runner.engine.unit_of_work import UnitOfWork
from runner.plan.model import Chain, TriggerEntry
from runner.store.queries import rule_state, runs
from runner.timing.slots import Slot, just_after


@dataclass(frozen=True)
class Backfill:
    """One backfill of a chain. Its slots are queued in batches, each in its own transaction."""

    chain: Chain
    known_from: float
    """Earlier slots may have had a run that is pruned by now, and are left out."""
    again: bool
    """Whether slots that have run are repeated."""
    started_by: str | None = None

    def firing(self, slot: Slot, entry: TriggerEntry) -> Firing:
        firing = timed_firing(self.chain, entry, slot)
        firing.obeys_pause, firing.is_backfill = False, True
        firing.started_by = self.started_by
        return firing

    def queue(
        self, uow: UnitOfWork, firings: Iterable[tuple[Firing, TriggerEntry]]
    ) -> tuple[Counter[str], float | None]:
        """Returns what became of the slots, and the first that the backlog had no room for."""
        uow.lock(self.chain.id)
        counts: Counter[str] = Counter()
        for firing, entry in firings:
            outcome = "blocked" if firing.blocked else self._offer(uow, firing, entry)
            if outcome == "refused":
                return counts, firing.scheduled_at
            counts[outcome] += 1
        return counts, None

    def _offer(self, uow: UnitOfWork, firing: Firing, entry: TriggerEntry) -> str:
        assert firing.scheduled_at is not None
        earlier = runs.by_key(uow.tx, self.chain.id, entry.key, str(firing.key))
        if earlier is None and firing.scheduled_at < self.known_from:
            return "beyond_history"
        if earlier:
            is_to_come = earlier.ended_at is None
            if is_to_come or not (self.again or earlier.started_at is None):
                return "already_ran"
            runs.set_key(uow.tx, earlier.seq, None)
        status = offer(uow, entry, firing).status
        if earlier and status in ("refused", "ignored"):  # no new row has taken its place
            runs.set_key(uow.tx, earlier.seq, earlier.key)
        return {"accepted": "queued", "skipped": "blocked"}.get(status, status)


def history_begins(uow: UnitOfWork, chain_id: str) -> float:
    """The instant from which a chain's runs are all still in the store."""
    until = rule_state.load(uow.tx, "pruned", chain_id).get("until")
    return -math.inf if until is None else just_after(until)
