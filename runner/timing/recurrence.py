"""iCalendar's RRULE, over wall-clock readings.

dateutil walks a rule from its first instance, and one that never matches up to the year 9999. So
it only picks the days of one year here, which lets any window be expanded at the same small cost.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import groupby
from typing import NamedTuple

from dateutil import rrule

from runner.timing.wall import DAY, moment_of, reading_of

_WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")
_WEEKDAY = re.compile(rf"([+-]?\d{{1,2}})?({'|'.join(_WEEKDAYS)})")
_SECONDS_IN = {"WEEKLY": 7 * DAY, "DAILY": DAY, "HOURLY": 3600, "MINUTELY": 60}
_MAX_PERIOD_SECONDS = {"YEARLY": 366 * DAY, "MONTHLY": 31 * DAY, **_SECONDS_IN}
_RANGES = {
    "BYSECOND": (0, 60),
    "BYMINUTE": (0, 59),
    "BYHOUR": (0, 23),
    "BYMONTH": (1, 12),
    "BYMONTHDAY": (-31, 31),
    "BYYEARDAY": (-366, 366),
    "BYWEEKNO": (-53, 53),
    "BYSETPOS": (-366, 366),
    "INTERVAL": (1, 10**9),
    "COUNT": (1, 10**12),
}
_FIRST_MONDAY = 4 * DAY


class _Days(NamedTuple):
    months: tuple[int, ...]
    month_days: tuple[int, ...]
    year_days: tuple[int, ...]
    weeks: tuple[int, ...]
    weekdays: tuple[tuple[int, int], ...]
    """Each with its position in the month or year, or 0 for all."""
    week_start: int


@dataclass(frozen=True)
class Rule:
    """A parsed RRULE, with the defaults that its event's start supplies."""

    first: float
    frequency: str
    interval: int
    days: _Days
    hours: tuple[int, ...]
    minutes: tuple[int, ...]
    seconds: tuple[int, ...]
    positions: tuple[int, ...]
    count: int | None = field(compare=False)
    until: str | None = field(compare=False)
    """As written. The caller, who knows the zone, turns it and `count` into a last reading."""

    @property
    def per_day(self) -> int:
        """How many readings it considers on a day."""
        return len(self.hours) * len(self.minutes) * len(self.seconds)

    @property
    def margin(self) -> int:
        """The seconds by which to widen a window, since BYSETPOS picks from whole periods."""
        return _MAX_PERIOD_SECONDS[self.frequency] if self.positions else 0

    def between(self, start: float, end: float) -> Iterator[float]:
        """The readings after `first`, from `start` up to but not including `end`, ascending."""
        start, origin = max(start, self.first + 1), self._period(self.first)
        candidates = self._candidates(start - self.margin, end + self.margin) if start < end else ()
        for period, group in groupby(candidates, self._period):
            if (period - origin) % self.interval == 0:
                found = list(group)
                if self.positions:
                    held = (p for p in self.positions if abs(p) <= len(found))
                    found = sorted({found[p - (p > 0)] for p in held})
                yield from (reading for reading in found if start <= reading < end)

    @cached_property
    def _times(self) -> list[int]:
        return [
            3600 * h + 60 * m + s for h in self.hours for m in self.minutes for s in self.seconds
        ]

    def _candidates(self, start: float, end: float) -> Iterator[float]:
        for year in range(moment_of(start).year, moment_of(end).year + 1):
            for day in _days_of(self.days, year):
                if start - DAY < day < end:
                    yield from (day + time for time in self._times)

    def _period(self, reading: float) -> int:
        if length := _SECONDS_IN.get(self.frequency):
            return math.floor((reading - _FIRST_MONDAY - self.days.week_start * DAY) / length)
        moment = moment_of(reading)
        if self.frequency == "MONTHLY":
            return 12 * moment.year + moment.month
        return moment.year


@lru_cache(maxsize=2048)
def _days_of(days: _Days, year: int) -> list[float]:
    # dateutil would intersect plain and numbered weekdays, where the RFC unites them.
    plain = [rrule.weekday(day) for day, position in days.weekdays if not position]
    numbered = [rrule.weekday(day, position) for day, position in days.weekdays if position]
    found = {
        reading_of(day)
        for weekdays in filter(None, (plain, numbered))
        for day in rrule.rrule(
            rrule.YEARLY,
            datetime(year, 1, 1),
            interval=10_000,
            wkst=days.week_start,
            bymonth=days.months or None,
            bymonthday=days.month_days or None,
            byyearday=days.year_days or None,
            byweekno=days.weeks or None,
            byweekday=weekdays,
        )
    }
    return sorted(found)


def parse_rule(written: str, first: float, *, all_day: bool) -> Rule:
    """Parse an RRULE. `first` is the event's start, which supplies what the rule leaves out."""
    parts = _parts(written)
    frequency, start = parts.get("FREQ", ""), moment_of(first)
    if frequency not in _MAX_PERIOD_SECONDS:
        raise ValueError(f"FREQ must be one of {', '.join(_MAX_PERIOD_SECONDS)}, not {frequency!r}")
    if parts.get("WKST", "MO") not in _WEEKDAYS:
        raise ValueError(f"WKST={parts['WKST']} is not a weekday")
    numbers = {name: _numbers(name, parts.get(name)) for name in _RANGES}

    def times(name: str, own: int, unit: int, limit: int) -> tuple[int, ...]:
        if all_day:
            return (0,)
        steps_through = _MAX_PERIOD_SECONDS[frequency] <= unit
        return numbers[name] or (tuple(range(limit)) if steps_through else (own,))

    return Rule(
        first=first,
        frequency=frequency,
        interval=max(numbers["INTERVAL"], default=1),
        days=_select_days(frequency, parts, numbers, start),
        hours=times("BYHOUR", start.hour, 3600, 24),
        minutes=times("BYMINUTE", start.minute, 60, 60),
        seconds=times("BYSECOND", start.second, 1, 60),
        positions=numbers["BYSETPOS"],
        count=max(numbers["COUNT"], default=None),
        until=parts.get("UNTIL"),
    )


def _parts(written: str) -> dict[str, str]:
    parts: dict[str, str] = {}
    for part in filter(None, "".join(written.upper().split()).removeprefix("RRULE:").split(";")):
        name, _, value = part.partition("=")
        if name.startswith("X-") or part in ("RSCALE=GREGORIAN", "SKIP=OMIT", f"{name}="):
            continue
        if (
            name not in (*_RANGES, "FREQ", "UNTIL", "BYDAY", "WKST")
            or parts.get(name, value) != value
            or not value
        ):
            raise ValueError(f"{part[:40]!r} is unknown or given twice")
        parts[name] = value
    return parts


def _numbers(name: str, written: str | None) -> tuple[int, ...]:
    low, high = _RANGES[name]
    found = set()
    for one in written.split(",") if written else ():
        number = int(one) if re.fullmatch(r"[+-]?\d{1,13}", one) else math.inf
        if not low <= number <= high or (low < 0 and number == 0):
            raise ValueError(f"{name} cannot be {one[:20]!r}")
        found.add(int(number))
    return tuple(sorted(found))


def _select_days(
    frequency: str, parts: dict[str, str], numbers: dict[str, tuple[int, ...]], start: datetime
) -> _Days:
    months, month_days = numbers["BYMONTH"], numbers["BYMONTHDAY"]
    if frequency == "MONTHLY":
        months = months or tuple(range(1, 13))  # which makes `2TU` count within the month
    last_position = {"MONTHLY": 5, "YEARLY": 5 if months else 53}.get(frequency, 0)
    weekdays = {_weekday(one, last_position) for one in parts.get("BYDAY", "").split(",") if one}
    if not (weekdays or month_days or numbers["BYYEARDAY"]):
        if frequency == "WEEKLY" or numbers["BYWEEKNO"]:
            weekdays = {(start.weekday(), 0)}
        elif frequency in ("YEARLY", "MONTHLY"):
            months, month_days = months or (start.month,), (start.day,)
    return _Days(
        months,
        month_days,
        numbers["BYYEARDAY"],
        numbers["BYWEEKNO"],
        tuple(sorted(weekdays or ((day, 0) for day in range(7)))),
        _WEEKDAYS.index(parts.get("WKST", "MO")),
    )


def _weekday(written: str, last_position: int) -> tuple[int, int]:
    match = _WEEKDAY.fullmatch(written)
    if not match or (match[1] and not 0 < abs(int(match[1])) <= last_position):
        raise ValueError(f"BYDAY cannot be {written[:20]!r} in this rule")
    return _WEEKDAYS.index(match[2]), int(match[1] or 0)
