"""Dates counted from the instant at which the run was due, however late it runs."""

from datetime import datetime, timedelta

from runner.expressions.function import function
from runner.expressions.scope import Scope
from runner.expressions.values import Json, show
from runner.timing.moment import format_moment, on_the_clock, shift

_DATE = "YYYY-MM-DD"
_MAX_STEPS = 3660
_MAX_GAP_DAYS = 400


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
        raise ValueError(f"it steps at most {_MAX_STEPS} days")

    def is_business_day(day: datetime) -> bool:
        if allows is None:
            return day.weekday() < 5
        # Noon as well, so that a start by hand outside office hours counts the same days.
        return allows(day.timestamp()) or allows(day.replace(hour=12, minute=0).timestamp())

    def following(day: datetime, step: int) -> datetime:
        days = (day + timedelta(step * distance) for distance in range(1, _MAX_GAP_DAYS))
        if found := next(filter(is_business_day, days), None):
            return found
        raise ValueError(f"the calendars allow no day within {_MAX_GAP_DAYS} of {day.date()}")

    day = datetime.fromtimestamp(scope.scheduled_at, scope.zone)
    if not count and not is_business_day(day):
        count = -1
    for _ in range(abs(count)):
        day = following(day, 1 if count > 0 else -1)
    return format_moment(on_the_clock(day), show(format) or _DATE)


def _whole(written: Json) -> int:
    try:
        return int(show(written))
    except ValueError:
        raise ValueError(f"expected a whole number, not {show(written)[:20]!r}") from None
