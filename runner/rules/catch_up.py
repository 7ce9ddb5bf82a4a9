"""What becomes of a schedule's slots once their time has come, however long ago."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from runner.expressions.values import Json
from runner.timing.durations import parse_duration
from runner.timing.slots import Slot, Timetable, just_after

MERELY_LATE = 60.0
"""A daemon that was up runs the latest slot this late, whatever `catch_up` says."""
_MAX_DUE_SLOTS = 500


class Policy(NamedTuple):
    """A trigger's `catch_up` and `catch_up_window`."""

    mode: str = "last"
    window: float = MERELY_LATE

    @classmethod
    def of(cls, parameters: Mapping[str, Json]) -> "Policy":
        """Read a trigger's policy. With `catch_up` and no window, there is no limit."""
        window = math.inf if "catch_up" in parameters else MERELY_LATE
        if "catch_up_window" in parameters:
            window = parse_duration(parameters["catch_up_window"])
        return cls(parameters.get("catch_up", "last"), window)


@dataclass(frozen=True)
class CatchUp:
    """The slots of a schedule whose time has come, sorted by what becomes of them."""

    through: float
    """The cursor, once these are dealt with."""
    due: list[Slot]
    """To offer one by one."""
    missed: list[Slot] = field(default_factory=list)
    """They come before all that are due."""
    blocked: list[Slot] = field(default_factory=list)
    has_more: bool = False
    """More were missed or blocked than are listed."""
    is_caught_up: bool = False
    spans_restart: bool = False
    """They fell due while the daemon replaced its code."""


def catch_up(
    timetable: Timetable, policy: Policy, cursor: float, now: float, up_since: float, limit: int
) -> CatchUp:
    """The slots after `cursor`, up to `now`. Of those not due, it lists only `limit`."""
    start, end = just_after(cursor), just_after(now)
    live_from = max(start, up_since, now - MERELY_LATE)
    late_from = end if policy.mode == "none" else max(start, now - policy.window)
    runs_from, through = min(live_from, late_from), now
    if policy.mode == "all":
        due = list(islice(timetable.slots(runs_from, end), _MAX_DUE_SLOTS))
        if len(due) == _MAX_DUE_SLOTS:
            through = due[-1].at
    else:
        due = _latest_to_run(timetable, runs_from, end)
    taken = {slot.at for slot in due}
    others = (s for s in timetable.slots(start, just_after(through)) if s.at not in taken)
    passed = list(islice(others, limit + 1))
    is_caught_up = len(due) > 1 or any(slot.at < live_from for slot in due)
    missed = [slot for slot in passed[:limit] if slot.runs]
    blocked = [slot for slot in passed[:limit] if not slot.runs]
    return CatchUp(through, due, missed, blocked, len(passed) > limit, is_caught_up)


def _latest_to_run(timetable: Timetable, start: float, end: float) -> list[Slot]:
    """Find the last slot that runs, in ever wider windows, as schedules only go forwards."""
    width = 4.0
    while start < end:
        begin = max(start, end - width)
        if (first := timetable.next_run(begin, end)) is not None:
            return [[slot for slot in timetable.slots(first, end) if slot.runs][-1]]
        end, width = begin, 8 * width
    return []
