"""Dates counted from the instant at which the run was due, however late it runs."""

from collections.abc import Callable
from datetime import datetime, timedelta

from runner.expressions.function import function
from runner.expressions.scope import Scope
from runner.expressions.values import Json, show
from runner.timing.moment import format_moment, on_the_clock, shift

_DATE = "YYYY-MM-DD"
_MAX_STEPS = 3660
_MAX_GAP_DAYS = 400
_SATURDAY, _SUNDAY = 5, 6
_WEEKS_IN_A_ROW = 26
"""A day that is blocked this often is no holiday or shutdown, but part of the week."""


@function("RUNDATE")
def run_date(scope: Scope, format: Json = "", unit: Json = "", amount: Json = "") -> str:
    moment = datetime.fromtimestamp(scope.scheduled_at, scope.zone)
    if show(amount) or show(unit):
        moment = shift(moment, show(unit), _whole(amount))
    return format_moment(moment, show(format) or _DATE)


@function("BUSINESSDAY")
def business_day(scope: Scope, steps: Json = 0, format: Json = "") -> str:
    allows, count = scope.calendar(), _whole(steps)
    if abs(count) > _MAX_STEPS:
        raise ValueError(f"the step may be at most {_MAX_STEPS} days")

    def is_allowed(day: datetime) -> bool:
        # Noon as well, so that a start by hand outside office hours counts the same days.
        times = day, day.replace(hour=12, minute=0)
        return allows is None or any(allows(time.timestamp()) for time in times)

    day = datetime.fromtimestamp(scope.scheduled_at, scope.zone)
    has_own_week = scope.has_enable_calendar() or _blocks_a_weekend_day(is_allowed, day)

    def is_business_day(day: datetime) -> bool:
        return (has_own_week or day.weekday() < _SATURDAY) and is_allowed(day)

    def following(day: datetime, step: int) -> datetime:
        days = (day + timedelta(step * distance) for distance in range(1, _MAX_GAP_DAYS))
        if found := next(filter(is_business_day, days), None):
            return found
        raise ValueError(f"the calendars allow no day within {_MAX_GAP_DAYS} of {day.date()}")

    if not count and not is_business_day(day):
        count = -1
    for _ in range(abs(count)):
        day = following(day, 1 if count > 0 else -1)
    return format_moment(on_the_clock(day), show(format) or _DATE)


def _blocks_a_weekend_day(is_allowed: Callable[[datetime], bool], near: datetime) -> bool:
    """Whether every Saturday or every Sunday is blocked, before a day or after it."""
    days = (near + timedelta(weekday - near.weekday()) for weekday in (_SATURDAY, _SUNDAY))
    return any(
        not any(is_allowed(day + timedelta(weeks=n * step)) for n in range(_WEEKS_IN_A_ROW))
        for day in days
        for step in (1, -1)
    )


def _whole(written: Json) -> int:
    try:
        return int(show(written))
    except ValueError:
        raise ValueError(f"expected a whole number, not {show(written)[:20]!r}") from None
