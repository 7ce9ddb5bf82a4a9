"""From a schedule's instants and its calendars to what runs when.

The daemon, the forecast and backfills all ask `Timetable.slots`, so they cannot disagree.
"""

import heapq
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from runner.timing.gate import MAX_DAYS_MOVED, Gate
from runner.timing.wall import DAY, LATEST, reading_at

_STEPS = {"next": 1, "previous": -1}


class Slot(NamedTuple):
    """One instant of a schedule, and whether it runs."""

    at: float
    runs: bool = True
    reason: str | None = None
    """Why it does not run, or why it runs now."""
    moved_to: float | None = None
    moved_from: float | None = None


def just_after(instant: float) -> float:
    return math.nextafter(instant, math.inf)


@dataclass(frozen=True, slots=True)
class Timetable:
    """A schedule together with its calendars. Equal timetables have equal slots."""

    schedule: str
    """Stands for `occurrences`: it changes whenever they may."""
    occurrences: Callable[[float, float], Iterator[float]] = field(compare=False)
    gate: Gate | None = None
    on_blocked: str = "skip"

    def slots(self, start: float, end: float = math.inf) -> Iterator[Slot]:
        """Yield the slots from `start` up to but not including `end`, ascending, each once."""
        end = min(end, LATEST)
        if self.gate is None:
            return map(Slot, self.occurrences(start, end))
        if self.on_blocked not in _STEPS:
            return (_judged(self.gate, at) for at in self.occurrences(start, end))
        candidates = self._with_moves(self.gate, _STEPS[self.on_blocked], start, end)
        return (next(same) for _, same in groupby(candidates, lambda slot: slot.at))

    def next_run(self, start: float, end: float, tries: float = math.inf) -> float | None:
        """The first slot that runs. Blocked stretches are stepped over, however dense."""
        while tries and start < end and (slot := next(self.slots(start, end), None)):
            if slot.runs or self.gate is None:
                return slot.at
            start, tries = self.gate.opens_at(just_after(slot.at), end) or end, tries - 1
        return None

    def _with_moves(self, gate: Gate, step: int, start: float, end: float) -> Iterator[Slot]:
        """Yield the slots and where blocked ones move to, ascending.

        Of those at one instant, one that was not moved comes first.
        """
        first = gate.barrier(start // DAY, -1) if step > 0 else start
        last = gate.barrier(end // DAY + 1, 1) if step < 0 and end < LATEST else end
        waiting: list[tuple[float, float, Slot]] = []
        for at in self.occurrences(first, last):
            # Nothing from here on can land before this.
            settled = at if step > 0 else gate.barrier(at // DAY, -1)
            while waiting and waiting[0][0] < settled:
                yield heapq.heappop(waiting)[2]
            for slot in _placed(gate, at, step):
                if start <= slot.at < end:
                    heapq.heappush(waiting, (slot.at, slot.moved_from or -math.inf, slot))
        yield from (entry[2] for entry in sorted(waiting))


def _judged(gate: Gate, at: float) -> Slot:
    obstacle = gate.obstacle(at)
    return Slot(at, obstacle is None, obstacle)


def _placed(gate: Gate, at: float, step: int) -> list[Slot]:
    """An instant's own slot, and the one that it moves to if it is blocked."""
    own = _judged(gate, at)
    if own.runs:
        return [own]
    reading = reading_at(at, gate.zone)
    for days in range(step, step * (MAX_DAYS_MOVED + 1), step):
        if (target := gate.instant_if_open(reading + days * DAY)) is not None:
            return [
                Slot(at, False, f"{own.reason}: moved to {_day(gate, target)}", moved_to=target),
                Slot(target, True, f"moved from {_day(gate, at)}: {own.reason}", moved_from=at),
            ]
    return [Slot(at, False, f"{own.reason}, and no day within {MAX_DAYS_MOVED} allows this time")]


def _day(gate: Gate, instant: float) -> str:
    return datetime.fromtimestamp(instant, gate.zone).date().isoformat()
