"""What the schedules will do, or would have done. It needs the plan alone."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import tzinfo
from itertools import islice, repeat

from runner.admin.lookup import find_chain
from runner.admin.results import OPTIONAL
from runner.plan.model import Project, TriggerEntry
from runner.plan.timetables import gate_of, gate_of_run, timed_entries, timetable_of
from runner.sdk.api import IsoTime
from runner.sdk.errors import InvalidError
from runner.timing.gate import Stretch
from runner.timing.instants import iso
from runner.timing.slots import Slot
from runner.timing.wall import DAY, EARLIEST, LATEST, moment_of, reading_at

MAX_ROWS = 1_000_000
_MAX_DAYS = 3660


@dataclass
class FiringInfo:
    """An instant of a schedule, and whether the calendars let it run, skip it or move it."""

    chain: str
    at: IsoTime
    runs: bool
    reason: str | None
    trigger: str
    moved_to: IsoTime | None = field(default=None, metadata=OPTIONAL)
    moved_from: IsoTime | None = field(default=None, metadata=OPTIONAL)


@dataclass
class BlockedDay:
    """A day on which the calendars stop a chain, for all of the day or a part."""

    date: str
    reason: str | None
    whole_day: bool


def forecast(
    project: Project, chain_id: str | None, start: float, end: float, limit: int | None
) -> list[FiringInfo]:
    """Return the firings from `start` until before `end` by time, at most `limit` of a chain."""
    check_range(start, end)
    found: list[tuple[Slot, TriggerEntry]] = []
    for one in project.chains if chain_id is None else [find_chain(project, chain_id).id]:
        room = MAX_ROWS + 1 - len(found)
        found += islice(
            slots_of(project, one, start, end), room if limit is None else min(room, limit)
        )
        if len(found) > MAX_ROWS:
            raise InvalidError(f"more than {MAX_ROWS:,} firings: shorten the range or set a limit")
    if chain_id is None:  # one chain's slots come in order
        found.sort(key=lambda pair: pair[0].at)

    return [describe_slot(entry.chain, slot, entry.key, entry.zone) for slot, entry in found]


def describe_slot(chain_id: str, slot: Slot, trigger: str, zone: tzinfo) -> FiringInfo:
    return FiringInfo(
        chain_id,
        iso(slot.at, zone),
        slot.runs,
        slot.reason,
        trigger,
        None if slot.moved_to is None else iso(slot.moved_to, zone),
        None if slot.moved_from is None else iso(slot.moved_from, zone),
    )


def slots_of(
    project: Project, chain_id: str, start: float, end: float
) -> Iterator[tuple[Slot, TriggerEntry]]:
    """Return the slots of all the chain's schedules, by time."""
    each = (
        zip(timetable_of(project, entry).slots(start, end), repeat(entry))
        for entry in timed_entries(project, chain_id)
    )
    return heapq.merge(*each, key=lambda pair: pair[0].at)


def blocked_days(project: Project, chain_id: str, start: float, end: float) -> list[BlockedDay]:
    """Return the days on which the calendars stop all the chain's triggers, for some time."""
    check_range(start, end)
    if end - start > _MAX_DAYS * DAY:
        raise InvalidError(f"the range is longer than {_MAX_DAYS} days")
    chain = find_chain(project, chain_id)
    obeying = [one for one in project.triggers.get(chain_id, ()) if one.trigger.obeys_calendars]
    wanted = [gate_of(project, one) for one in obeying] or [gate_of_run(project, chain, "")]
    gates = list(dict.fromkeys(filter(None, wanted)))
    if None in wanted or chain.causes:  # no calendar stops a chain that follows another
        return []
    days, zone = [], gates[0].zone
    for day in range(int(reading_at(start, zone) // DAY), math.ceil(reading_at(end, zone) / DAY)):
        each = [list(gate.day(day * DAY)) for gate in gates]
        if all(any(one.obstacle for one in stretches) for stretches in each):
            date = moment_of(day * DAY).date().isoformat()
            whole_day = all(one.obstacle for stretches in each for one in stretches)
            days.append(BlockedDay(date, _main_obstacle(each[0]), whole_day))
    return days


def _main_obstacle(stretches: list[Stretch]) -> str | None:
    blocked = (one for one in stretches if one.obstacle)
    return max(blocked, key=lambda one: one.end - one.start).obstacle


def schedule_zone(project: Project, chain_id: str | None) -> tzinfo:
    """Return the zone in which to read a time with no offset: that of the chain's schedule."""
    chain = project.chains.get(chain_id or "")
    if chain is None:
        return project.zone
    return next((entry.zone for entry in timed_entries(project, chain.id)), chain.zone)


def check_range(start: float, end: float) -> None:
    if not EARLIEST <= start < LATEST:
        raise InvalidError("the range must start within the years 2 to 9997")
    if not start <= end:
        raise InvalidError("the range ends before it starts")
