"""A cron expression in any dialect, and the wall-clock times that it names.

A wall time is what a clock shows, as seconds since it showed 1970-01-01 00:00. It has no zone.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from runner_trigger_schedule.days import Days, Month, read_days
from runner_trigger_schedule.fields import HOUR, MINUTE, MONTH, SECOND, YEAR, CronError, numbers

SECONDS_A_DAY = 86400
# The weekdays of these years go through every arrangement, so what fires at all fires in them.
EVERY_KIND_OF_YEAR = range(2040, 2068)

_EPOCH = date(1970, 1, 1).toordinal()
_MAX_EXPRESSION_LENGTH = 2000
_FIVE = ("minute", "hour", "day", "month", "weekday")
_LAYOUTS: dict[str, tuple[tuple[str, ...], ...]] = {
    "standard": (_FIVE, ("second", *_FIVE)),
    "quartz": (("second", *_FIVE), ("second", *_FIVE, "year")),
    "cronexpr": (_FIVE, (*_FIVE, "year"), ("second", *_FIVE, "year")),
    "debian": (_FIVE,),
}
DIALECTS = tuple(_LAYOUTS)
_ALIASES = {
    "@YEARLY": "0 0 1 1 *",
    "@ANNUALLY": "0 0 1 1 *",
    "@MONTHLY": "0 0 1 * *",
    "@WEEKLY": "0 0 * * 0",
    "@DAILY": "0 0 * * *",
    "@MIDNIGHT": "0 0 * * *",
    "@HOURLY": "0 * * * *",
}


class Cron(NamedTuple):
    """A parsed cron expression: the values of each of its fields."""

    seconds: tuple[int, ...]
    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    days: Days
    months: tuple[int, ...]
    years: tuple[int, ...] | None
    is_fixed_time: bool
    """Neither the minute nor the hour starts with `*`. Such a job is owed once a day, whatever
    the clocks do."""

    def wall_times(self, start: int, end: int) -> Iterator[int]:
        """Yield its wall times from `start` up to but not including `end`, ascending."""
        for midnight in self._midnights(start, end):
            for time in self._times_of_day(start - midnight):
                if midnight + time >= end:
                    return
                yield midnight + time

    def _midnights(self, start: int, end: int) -> Iterator[int]:
        first = date.fromordinal(_EPOCH + start // SECONDS_A_DAY)
        last = date.fromordinal(_EPOCH + end // SECONDS_A_DAY)
        for year in range(first.year, last.year + 1):
            if self.years and year not in self.years:
                continue
            skipped = bisect_left(self.months, first.month) if year == first.year else 0
            for month in self.months[skipped:]:
                begins, shape = _month(year, month)
                days = self.days.days_in(shape)
                for day in days[bisect_left(days, (start - begins) // SECONDS_A_DAY + 1) :]:
                    yield begins + (day - 1) * SECONDS_A_DAY

    def _times_of_day(self, earliest: int) -> Iterator[int]:
        for hour in self.hours[bisect_left(self.hours, earliest // 3600) :]:
            for minute in self.minutes[bisect_left(self.minutes, earliest // 60 - hour * 60) :]:
                whole = hour * 3600 + minute * 60
                for second in self.seconds[bisect_left(self.seconds, earliest - whole) :]:
                    yield whole + second


def year_begins(year: int) -> int:
    return _month(year, 1)[0]


@lru_cache(maxsize=4096)
def _month(year: int, month: int) -> tuple[int, Month]:
    """The wall time at which it begins, and its shape."""
    first = date(year, month, 1)
    length = (date(year + month // 12, month % 12 + 1, 1) - first).days
    return (first.toordinal() - _EPOCH) * SECONDS_A_DAY, Month(length, first.isoweekday() % 7)


@lru_cache(maxsize=1024)
def parse(written: str, dialect: str | None = None) -> Cron:
    """Parse an expression. Raises `CronError`, also for one whose days never come."""
    if len(written) > _MAX_EXPRESSION_LENGTH:
        raise CronError(
            f"it is over {_MAX_EXPRESSION_LENGTH} characters long: use ranges and steps"
        )
    texts = written.upper().split()
    if len(texts) == 1 and texts[0].startswith("@"):
        texts, dialect = _unalias(texts[0]).split(), "standard"
    dialect = dialect or _dialect_of(texts)
    fields = _name_fields(texts, dialect)
    wraps = dialect == "quartz"
    if wraps and (fields["day"] == "?") == (fields["weekday"] == "?"):
        raise CronError("Quartz wants ? in exactly one of day of month and day of week")
    cron = Cron(
        seconds=numbers(SECOND, fields["second"], wraps),
        minutes=numbers(MINUTE, fields["minute"], wraps),
        hours=numbers(HOUR, fields["hour"], wraps),
        days=read_days(fields["day"], fields["weekday"], dialect),
        months=numbers(MONTH, fields["month"], wraps),
        years=None if fields["year"] == "*" else numbers(YEAR, fields["year"], wraps),
        is_fixed_time="*" not in (fields["minute"][0], fields["hour"][0]),
    )
    if not _ever_comes(cron.days, cron.months, cron.years or EVERY_KIND_OF_YEAR):
        raise CronError(
            "it can never fire, as none of its months has such a day: "
            "choose another day or month (L is a month's last day)"
        )
    return cron


@lru_cache(maxsize=1024)
def _ever_comes(days: Days, months: tuple[int, ...], years: Sequence[int]) -> bool:
    return any(days.days_in(_month(year, month)[1]) for year in years for month in months)


def _unalias(alias: str) -> str:
    if alias == "@REBOOT":
        raise CronError('it names no time: to run at start-up, use a trigger of type "immediate"')
    if alias not in _ALIASES:
        raise CronError(f"unknown alias: use one of {', '.join(_ALIASES).lower()}")
    return _ALIASES[alias]


def _dialect_of(texts: list[str]) -> str:
    if not 5 <= len(texts) <= 7:
        raise CronError(
            f"expected 5 to 7 fields, not {len(texts)}: write minute, hour, day of month, month "
            'and day of week, as in "30 2 * * *"'
        )
    if len(texts) > 5 and "?" in (texts[3], texts[5]):
        return "quartz"
    return "cronexpr" if len(texts) == 7 else "standard"


def _name_fields(texts: list[str], dialect: str) -> dict[str, str]:
    for layout in _LAYOUTS[dialect]:
        if len(layout) == len(texts):
            return {"second": "0", "year": "*"} | dict(zip(layout, texts, strict=True))
    layouts = " or ".join(f"{len(one)} ({' '.join(one)})" for one in _LAYOUTS[dialect])
    raise CronError(f"it has {len(texts)} fields, and the {dialect} dialect takes {layouts}")
