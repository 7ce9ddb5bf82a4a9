"""The transaction of one tick: a schedule's due slots become runs, and its cursor moves on."""

import math
from bisect import bisect_right
from datetime import tzinfo
from operator import attrgetter
from typing import NamedTuple

from runner.engine.admission import PAUSED, Firing, skip
from runner.engine.facts import Facts
from runner.engine.firing import firing_of, offer
from runner.engine.ledger import Ledger
from runner.engine.notices import notify_without_run
from runner.plan.model import Chain, TriggerEntry
from runner.rules.catching_up import Arrears
from runner.store import cursors
from runner.store.cursors import Cursor
from runner.timing.instants import iso, iso_millis
from runner.timing.slots import Slot


class Tick(NamedTuple):
    cursor: Cursor
    was_refused: bool = False


def timed_firing(chain: Chain, entry: TriggerEntry, slot: Slot) -> Firing:
    """Its key is its instant, so the store refuses to run one twice."""
    firing = firing_of(chain, entry)
    firing.key, firing.scheduled_at = iso_millis(slot.at), slot.at
    firing.blocked = None if slot.runs else slot.reason
    return firing


def tick(ledger: Ledger, entry: TriggerEntry, known: Cursor, arrears: Arrears) -> Tick:
    """Any daemon may do this: what another has dealt with is behind the stored cursor."""
    chain = ledger.project.chains.get(entry.chain)
    if chain is None:
        return Tick(known, was_refused=True)
    state = ledger.chains[chain.id]
    stored = cursors.read(ledger.tx, chain.id, entry.key) or known
    if stored.at >= arrears.through:
        return Tick(stored._replace(schedule=known.schedule))

    # Only the end of a finished pause is known, so all before it counts as paused.
    unpaused = max(stored.at, state.unpaused_at or -math.inf)
    paused = math.inf if state.paused_at is None else max(unpaused, state.paused_at)
    due = _within(arrears.due, unpaused, math.inf) if state.paused_at is None else []
    not_offered = arrears.due[: len(arrears.due) - len(due)]
    passed = arrears.missed + [slot for slot in not_offered if slot.runs]
    recorder = _Recorder(ledger, chain, entry, arrears.has_more)
    recorder.paused(_within(passed, stored.at, unpaused) + _within(passed, paused, math.inf))
    recorder.missed(_within(passed, unpaused, paused))

    through, was_refused = arrears.through, False
    for slot in due:
        firing = timed_firing(chain, entry, slot)
        if arrears.is_caught_up:
            firing.overlap = "queue"
        if offer(ledger, entry, firing).status == "refused":
            through, was_refused = math.nextafter(slot.at, -math.inf), True
            break
    recorder.blocked(_within(arrears.blocked, stored.at, through))
    cursor = Cursor(through, known.schedule)
    cursors.write(ledger.tx, chain.id, entry.key, cursor)
    return Tick(cursor, was_refused)


def _within(slots: list[Slot], after: float, through: float) -> list[Slot]:
    at = attrgetter("at")
    return slots[bisect_right(slots, after, key=at) : bisect_right(slots, through, key=at)]


class _Recorder(NamedTuple):
    """Writes one row for all the slots that passed for one reason."""

    ledger: Ledger
    chain: Chain
    entry: TriggerEntry
    has_more: bool

    def blocked(self, slots: list[Slot]) -> None:
        if slots:
            self._record(slots, str(slots[0].reason))

    def paused(self, slots: list[Slot]) -> None:
        if slots:
            self._record(slots, PAUSED)

    def missed(self, slots: list[Slot]) -> None:
        if not slots:
            return
        zone = self.chain.zone
        cause = "missed" if slots[1:] else f"missed {iso(slots[0].at, zone)}"
        # A calendar that changes late may move a run to a time that has passed.
        why = slots[0].reason if len(slots) == 1 else None
        reason = self._record(slots, f"{cause}, {why or 'as runner was down, asleep or behind'}")
        facts = {
            "ERROR": reason,
            "TRIGGER_ID": self.entry.id,
            "SCHEDULED_AT": iso(slots[-1].at, zone),
            "MISSED_COUNT": len(slots),
            "MISSED_FROM": iso(slots[0].at, zone),
        }
        notify_without_run(self.ledger, self.chain.id, "on_missed", Facts(facts))

    def _record(self, slots: list[Slot], cause: str) -> str:
        reason = cause + self._extent(slots, self.chain.zone)
        firing = Firing(self.chain, self.entry.key, scheduled_at=slots[-1].at)
        skip(self.ledger, firing, reason, count=len(slots))
        return reason

    def _extent(self, slots: list[Slot], zone: tzinfo) -> str:
        first, last = iso(slots[0].at, zone), iso(slots[-1].at, zone)
        if self.has_more:
            return f": at least {len(slots)} times from {first} on"
        return f": {len(slots)} times from {first} to {last}" if slots[1:] else ""
