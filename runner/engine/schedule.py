"""Schedules in the store: each has a cursor, and a tick turns the slots that are due into runs."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from datetime import tzinfo
from operator import attrgetter
from typing import NamedTuple

from runner.engine import pause
from runner.engine.admit import PAUSED, is_busy, offer, skip
from runner.engine.firings import Firing, trigger_firing
from runner.engine.notify import notify_without_run
from runner.engine.unit_of_work import UnitOfWork
from runner.engine.values.event_values import EventValues
from runner.plan.model import Chain, TriggerEntry
from runner.rules.catch_up import CatchUp
from runner.store.queries import cursors
from runner.store.queries.cursors import Cursor
from runner.timing.instants import iso, iso_millis
from runner.timing.slots import Slot, Timetable

MAX_SET_BACK = 60.0
"""A cursor further ahead was written by a wrong clock. Left there, it would stop the schedule."""


class Tick(NamedTuple):
    """Where a schedule's cursor is after a tick, and whether a full backlog stopped it short."""

    cursor: Cursor
    was_refused: bool = False


def starting_cursor(
    uow: UnitOfWork, entry: TriggerEntry, timetable: Timetable, known: Cursor | None
) -> Cursor:
    """Where a schedule goes on from. A new or changed one starts now: it has missed nothing."""
    schedule, now = timetable.schedule, uow.now
    if known is None:
        cursor = Cursor(now, schedule)
        cursors.create(uow.tx, entry.chain, entry.key, cursor)
        return cursor
    if known.schedule == schedule and known.at <= now + MAX_SET_BACK:
        return known
    uow.lock(entry.chain)
    stored = cursors.read(uow.tx, entry.chain, entry.key) or known
    if stored.at > now + MAX_SET_BACK:
        stored = Cursor(now, schedule)
    elif stored.schedule != schedule:
        stored = Cursor(max(stored.at, now), schedule)
    cursors.write(uow.tx, entry.chain, entry.key, stored)
    return stored


def timed_firing(chain: Chain, entry: TriggerEntry, slot: Slot) -> Firing:
    """The firing for a slot. Its key is its instant, so the store refuses to run one twice."""
    firing = trigger_firing(chain, entry)
    firing.key, firing.scheduled_at = iso_millis(slot.at), slot.at
    firing.blocked = None if slot.runs else slot.reason
    return firing


def tick(
    uow: UnitOfWork,
    entry: TriggerEntry,
    known: Cursor,
    found: CatchUp,
    screened: Mapping[Slot, Firing],
) -> Tick:
    """Offer the due slots and record the others. What another daemon did is behind the cursor."""
    chain = uow.project.chains.get(entry.chain)
    if chain is None or all(one.key != entry.key for one in uow.project.triggers[chain.id]):
        return Tick(known, was_refused=True)
    counts = pause.current(uow, chain.id)
    stored = cursors.read(uow.tx, chain.id, entry.key) or known
    if stored.at >= found.through:
        return Tick(stored._replace(schedule=known.schedule))

    # Only the end of a finished pause is known, so all before it counts as paused.
    unpaused = max(stored.at, counts.unpaused_at or -math.inf)
    paused = math.inf if counts.paused_at is None else max(unpaused, counts.paused_at)
    due = _within(found.due, unpaused, math.inf) if counts.paused_at is None else []
    not_offered = found.due[: len(found.due) - len(due)]
    passed = found.missed + [slot for slot in not_offered if slot.runs]
    recorder = _Recorder(uow, chain, entry, found.has_more)
    recorder.paused(_within(passed, stored.at, unpaused) + _within(passed, paused, math.inf))
    recorder.missed(_within(passed, unpaused, paused))

    through, was_refused = found.through, False
    # A run that has lasted through a restart would have turned these slots away on time too.
    take_turns = found.is_caught_up and not (found.spans_restart and is_busy(uow, chain))
    for slot in due:
        firing = screened.get(slot) or timed_firing(chain, entry, slot)
        if take_turns:
            firing.overlap = "queue"
        if offer(uow, entry, firing).status == "refused":
            through, was_refused = math.nextafter(slot.at, -math.inf), True
            break
    recorder.blocked(_within(found.blocked, stored.at, through))
    cursor = Cursor(through, known.schedule)
    cursors.write(uow.tx, chain.id, entry.key, cursor)
    return Tick(cursor, was_refused)


def _within(slots: list[Slot], after: float, through: float) -> list[Slot]:
    at = attrgetter("at")
    return slots[bisect_right(slots, after, key=at) : bisect_right(slots, through, key=at)]


class _Recorder(NamedTuple):
    """Writes one row for all the slots that passed for one reason."""

    uow: UnitOfWork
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
        values = {
            "ERROR": reason,
            "TRIGGER_ID": self.entry.id,
            "SCHEDULED_AT": iso(slots[-1].at, zone),
            "MISSED_COUNT": len(slots),
            "MISSED_FROM": iso(slots[0].at, zone),
        }
        notify_without_run(self.uow, self.chain.id, "on_missed", EventValues(values))

    def _record(self, slots: list[Slot], cause: str) -> str:
        reason = cause + self._extent(slots, self.chain.zone)
        firing = Firing(self.chain, self.entry.key, scheduled_at=slots[-1].at)
        skip(self.uow, firing, reason, count=len(slots))
        return reason

    def _extent(self, slots: list[Slot], zone: tzinfo) -> str:
        first, last = iso(slots[0].at, zone), iso(slots[-1].at, zone)
        if self.has_more:
            return f": at least {len(slots)} times from {first} on"
        return f": {len(slots)} times from {first} to {last}" if slots[1:] else ""
