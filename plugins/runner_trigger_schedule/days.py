"""The two day fields: which days of a month they pick."""

import re
from dataclasses import dataclass
from functools import lru_cache

from runner_trigger_schedule.fields import DAY, QUARTZ_WEEKDAY, WEEKDAY, CronError, numbers

SUNDAY, SATURDAY = 0, 6

_MARKED_DAY = re.compile(r"(?:L(?:-(?P<back>[0-9]{1,2}))?|(?P<day>[0-9]+)(?=W))(?P<near>W)?")
_MARKED_WEEKDAY = re.compile(r"(?P<weekday>\w+)(?:L|#(?P<nth>\w*))")


@dataclass(frozen=True, slots=True)
class Month:
    """All that a day rule needs to know of a month."""

    length: int
    first_weekday: int

    def weekday(self, day: int) -> int:
        return (self.first_weekday + day - 1) % 7


@dataclass(frozen=True, slots=True)
class MarkedDay:
    """A day of the month written as `L`, `L-3`, `15W`, `LW` or `L-3W`."""

    number: int
    from_end: bool
    nearest_weekday: bool

    def day_in(self, month: Month) -> int | None:
        day = month.length - self.number if self.from_end else self.number
        if not 1 <= day <= month.length:
            return None
        # The nearest weekday is never one of another month.
        if self.nearest_weekday and month.weekday(day) == SATURDAY:
            return day - 1 if day > 1 else day + 2
        if self.nearest_weekday and month.weekday(day) == SUNDAY:
            return day + 1 if day < month.length else day - 2
        return day


@dataclass(frozen=True, slots=True)
class MarkedWeekday:
    """The nth of a weekday in a month (`FRI#3`) or, without `nth`, the last one (`FRIL`)."""

    weekday: int
    nth: int | None

    def day_in(self, month: Month) -> int | None:
        days = range(1 + (self.weekday - month.first_weekday) % 7, month.length + 1, 7)
        if self.nth is None:
            return days[-1]
        return days[self.nth - 1] if self.nth <= len(days) else None


@dataclass(frozen=True, slots=True)
class DaysOfMonth:
    """The parsed day-of-month field."""

    plain: tuple[int, ...]
    marked: tuple[MarkedDay, ...]

    def days_in(self, month: Month) -> set[int]:
        plain = {day for day in self.plain if day <= month.length}
        return plain.union(filter(None, (one.day_in(month) for one in self.marked)))


@dataclass(frozen=True, slots=True)
class DaysOfWeek:
    """The parsed day-of-week field."""

    plain: tuple[int, ...]
    """0 is Sunday, in every dialect."""
    marked: tuple[MarkedWeekday, ...]

    def days_in(self, month: Month) -> set[int]:
        plain = {day for day in range(1, month.length + 1) if month.weekday(day) in self.plain}
        return plain.union(filter(None, (one.day_in(month) for one in self.marked)))


class Days:
    """Both day fields. One that is None says nothing."""

    def __init__(self, of_month: DaysOfMonth | None, of_week: DaysOfWeek | None, *, both: bool):
        self.of_month = of_month
        self.of_week = of_week
        self.both = both
        """Whether a day must match both fields, rather than either."""
        self._known: dict[Month, tuple[int, ...]] = {}

    def days_in(self, month: Month) -> tuple[int, ...]:
        if (days := self._known.get(month)) is None:
            picks = [rule.days_in(month) for rule in (self.of_month, self.of_week) if rule]
            join = set.intersection if self.both else set.union
            picked = join(*picks) if picks else range(1, month.length + 1)
            days = self._known[month] = tuple(sorted(picked))
        return days


@lru_cache(maxsize=4096)
def read_days(of_month: str, of_week: str, dialect: str) -> Days:
    return Days(
        None if of_month in ("*", "?") else _days_of_month(of_month, dialect),
        None if of_week in ("*", "?") else _days_of_week(of_week, dialect),
        both=dialect == "debian" and "*" in (of_month[0], of_week[0]),
    )


def _days_of_month(written: str, dialect: str) -> DaysOfMonth:
    plain: set[int] = set()
    marked = []
    for term in dict.fromkeys(written.split(",")):
        if match := _MARKED_DAY.fullmatch(term):
            number = DAY.number(match["day"]) if match["day"] else int(match["back"] or 0)
            marked.append(MarkedDay(number, not match["day"], bool(match["near"])))
        else:
            plain.update(numbers(DAY, term, dialect == "quartz"))
    return DaysOfMonth(tuple(sorted(plain)), tuple(marked))


def _days_of_week(written: str, dialect: str) -> DaysOfWeek:
    is_quartz = dialect == "quartz"
    field = QUARTZ_WEEKDAY if is_quartz else WEEKDAY
    plain: set[int] = set()
    marked = []
    for term in dict.fromkeys(written.split(",")):
        if is_quartz and term == "L":
            plain.add(SATURDAY)
        elif term.startswith("L"):
            raise CronError(
                f"cannot read {term!r} in the day of week field: the last Friday is FRIL"
            )
        elif match := _MARKED_WEEKDAY.fullmatch(term):
            if match["nth"] not in (None, "1", "2", "3", "4", "5"):
                raise CronError(f"no month has the day of week {term!r}: use #1 to #5")
            weekday = (field.number(match["weekday"]) - field.low) % 7
            marked.append(MarkedWeekday(weekday, int(match["nth"]) if match["nth"] else None))
        else:
            if dialect == "cronexpr":
                term = re.sub(r"^([1-6]|[A-Z]+)/", r"\1-6/", term)  # Its steps end on Saturday.
            plain.update((number - field.low) % 7 for number in numbers(field, term, is_quartz))
    return DaysOfWeek(tuple(sorted(plain)), tuple(marked))
