"""A cron expression in English.

The words come from the values that it was read as, not from its text, so they hold in every
dialect: `*/7` minutes is not "every 7 minutes", and `*/90` is "every hour".
"""

from collections.abc import Callable, Sequence
from itertools import groupby, product

from runner_trigger_schedule.cron import Cron
from runner_trigger_schedule.days import Days, DaysOfMonth, DaysOfWeek, MarkedDay
from runner_trigger_schedule.fields import MONTH_NAMES, WEEKDAY_NAMES

_MAX_CLOCK_TIMES = 6
_ORDINALS = {None: "last", 1: "first", 2: "second", 3: "third", 4: "fourth", 5: "fifth"}


def in_words(cron: Cron) -> str:
    times, days = _times(cron), _days(cron.days)
    is_clock_time = times.startswith("at ") and times[3].isdigit()
    parts = [f"{times} {days or 'every day'}" if days or is_clock_time else times]
    if len(cron.months) < 12:
        parts.append(f"only in {_listed(cron.months, lambda month: MONTH_NAMES[month - 1])}")
    if cron.years:
        parts.append(f"only in {_listed(cron.years)}")
    return ", ".join(parts)


def _times(cron: Cron) -> str:
    hours, minutes, seconds = cron.hours, cron.minutes, cron.seconds

    def clock(hour: int, minute: int) -> str:
        return f"{hour:02}:{minute:02}" + (f":{seconds[0]:02}" if seconds[0] else "")

    is_one_stretch = len(hours) == hours[-1] - hours[0] + 1 < 24
    if len(seconds) == 1 and len(hours) * len(minutes) <= _MAX_CLOCK_TIMES:
        return f"at {_joined([clock(*time) for time in product(hours, minutes)])}"
    if len(seconds) == len(minutes) == 1 and is_one_stretch:
        return f"every hour from {clock(hours[0], minutes[0])} to {clock(hours[-1], minutes[0])}"

    # From the finest unit that says anything, each one narrows the one before.
    units = [("second", seconds, 60), ("minute", minutes, 60), ("hour", hours, 24)]
    while units[0][1] == (0,) and len(units) > 1:
        del units[0]
    (unit, values, count), *coarser = units
    words = _every(unit, values, count) or f"at {_named(unit, values)}"
    repeats = words.startswith("every")
    for unit, values, count in coarser:
        if len(values) == count:
            words += "" if repeats else f" of every {unit}"
        elif unit == "hour" and is_one_stretch:
            words += f" from {hours[0]:02}:00 to {hours[-1]:02}:59"
        else:
            words += f" of {_named(unit, values)}"
        repeats = len(values) == count
    return words


def _every(unit: str, values: Sequence[int], count: int) -> str | None:
    """Return words such as "every 5 minutes" for evenly spaced values, or None.

    Only if the gap is the same across the end of the minute, hour or day too.
    """
    step = count // len(values)
    if len(values) == 1 or step * len(values) != count or list(values) != [*range(0, count, step)]:
        return None
    return f"every {unit}" if step == 1 else f"every {step} {unit}s"


def _days(days: Days) -> str:
    parts = []
    if days.of_month and len(days.of_month.plain) < 31:
        parts.append(_days_of_month(days.of_month))
    if days.of_week and len(days.of_week.plain) < 7:
        parts.append(_days_of_week(days.of_week))
    if days.of_month and days.of_week and len(parts) < 2 and not days.both:
        return ""  # Either field will do, and one of them takes every day.
    return (" when it falls " if days.both else " and also ").join(f"on {part}" for part in parts)


def _days_of_month(days: DaysOfMonth) -> str:
    plain = [_named("day", days.plain)] if days.plain else []
    return f"{_joined([*plain, *map(_marked_day, days.marked)])} of the month"


def _marked_day(day: MarkedDay) -> str:
    if day.from_end and not day.number:
        return "the last weekday" if day.nearest_weekday else "the last day"
    target = f"the last day but {day.number}" if day.from_end else f"day {day.number}"
    return f"the weekday nearest {target}" if day.nearest_weekday else target


def _days_of_week(days: DaysOfWeek) -> str:
    from_monday = sorted(weekday or 7 for weekday in days.plain)
    plain = [_listed(from_monday, lambda weekday: WEEKDAY_NAMES[weekday % 7])] if days.plain else []
    marked = [
        f"the {_ORDINALS[one.nth]} {WEEKDAY_NAMES[one.weekday]} of the month" for one in days.marked
    ]
    return _joined(plain + marked)


def _named(unit: str, values: Sequence[int]) -> str:
    return f"{unit}{'s' * (len(values) > 1)} {_listed(values)}"


def _listed(values: Sequence[int], name: Callable[[int], str] = str) -> str:
    """`1, 3 and 10 to 15`, or `1, 3, ..., 31`."""
    step = values[1] - values[0] if len(values) > 6 else 1
    if step > 1 and list(values) == [*range(values[0], values[-1] + 1, step)]:
        return f"{name(values[0])}, {name(values[1])}, ..., {name(values[-1])}"
    parts = []
    for _, pairs in groupby(enumerate(values), lambda pair: pair[1] - pair[0]):
        run = [name(value) for _, value in pairs]
        parts += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else run
    return _joined(parts)


def _joined(parts: Sequence[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else parts[0]
