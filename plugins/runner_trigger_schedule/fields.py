"""One field of a cron expression: its lists, ranges, steps and names, as numbers."""

import re
from dataclasses import dataclass
from functools import lru_cache

# Not from `calendar`, whose names follow the locale.
MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)
WEEKDAY_NAMES = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")

_TERM = re.compile(r"(?:\*|(\w{1,9})(?:-(\w{1,9}))?)?(?:/(\d{1,9}))?", re.ASCII)


class CronError(ValueError):
    """A cron expression is malformed, or can never fire."""


@dataclass(frozen=True, eq=False)
class Field:
    """One field of a cron expression: its name, and the values that it takes."""

    name: str
    low: int
    high: int
    names: tuple[str, ...] = ()
    """Of the values from `low` on."""
    legend: str = ""

    def number(self, written: str) -> int:
        if re.fullmatch("[0-9]{1,9}", written) and self.low <= int(written) <= self.high:
            return int(written)
        for number, name in enumerate(self.names, self.low):
            if len(written) >= 3 and name.upper().startswith(written):
                return number
        names = f" or a name such as {self.names[1][:3].upper()}" if self.names else ""
        raise CronError(
            f"{written!r} is not a valid {self.name}: "
            f"use {self.low}-{self.high}{self.legend}{names}"
        )


SECOND = Field("second", 0, 59)
MINUTE = Field("minute", 0, 59)
HOUR = Field("hour", 0, 23)
DAY = Field("day of month", 1, 31)
MONTH = Field("month", 1, 12, MONTH_NAMES)
WEEKDAY = Field("day of week", 0, 7, WEEKDAY_NAMES, " (0 and 7 are Sunday)")
QUARTZ_WEEKDAY = Field("day of week", 1, 7, WEEKDAY_NAMES, " (in Quartz, 1 is Sunday)")
YEAR = Field("year", 1970, 2199)


@lru_cache(maxsize=4096)
def numbers(field: Field, written: str, wraps: bool) -> tuple[int, ...]:
    """The values of a list of terms, ascending. With `wraps`, `22-2` runs past the field's end."""
    return tuple(sorted({n for term in written.split(",") for n in _term(field, term, wraps)}))


def _term(field: Field, written: str, wraps: bool) -> tuple[int, ...]:
    match = _TERM.fullmatch(written)
    if not written or not match:
        raise CronError(
            f"cannot read {written!r} in the {field.name} field: "
            "write *, a value, a range (1-5), a step (*/2) or a list of those (1,3)"
        )
    start, stop, step = match[1], match[2], int(match[3] or 1)
    if step == 0:
        raise CronError(f"{written!r} in the {field.name} field steps by 0: use 1 or more")
    first = field.number(start) if start else field.low
    last = field.number(stop) if stop else first if start and not match[3] else field.high
    if field is WEEKDAY and last == 0 < first:
        last = 7  # FRI-SUN
    if first <= last:
        return _span(field, first, last, step)
    if wraps and field is not YEAR:
        return (_span(field, first, field.high, 1) + _span(field, field.low, last, 1))[::step]
    mend = f"{last}-{first}" if field is YEAR else f"{first}-{field.high},{field.low}-{last}"
    raise CronError(f"the {field.name} range {written!r} runs backwards: write {mend}")


@lru_cache(maxsize=8192)
def _span(field: Field, first: int, last: int, step: int) -> tuple[int, ...]:
    # croniter reads `5-5` as the whole cycle, and its years end before Quartz's do.
    if first + step > last or field is YEAR or (first, last, step) == (field.low, field.high, 1):
        return tuple(range(first, last + 1, step))
    from croniter import croniter

    # Its minute field holds the values of every other one, and renumbers none of them.
    (minutes, *_), _ = croniter.expand(f"{first}-{last}/{step} * * * *")
    return tuple(int(minute) for minute in minutes)
