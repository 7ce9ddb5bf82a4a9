"""The dates and times that operators type: a run's business date, and a time to come."""

import contextlib
import re
from datetime import date, datetime, time, timedelta, tzinfo

from runner.plan.model import Chain, Project
from runner.plan.timetables import timed_entries, timetable_of
from runner.timing.durations import parse_duration
from runner.timing.instants import iso, iso_millis, parse_instant

_NEAR_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_TIME_OF_DAY = re.compile(r"(\d\d?):(\d\d)(?::(\d\d))?")
_FIRST_YEAR, _LAST_YEAR = 1900, 9000


def day_of(written: str, zone: tzinfo, now: float) -> date | None:
    """Return the day that a text names, or None if it is not a date alone."""
    if (days := _NEAR_DAYS.get(written.strip().lower())) is not None:
        return datetime.fromtimestamp(now, zone).date() + timedelta(days)
    with contextlib.suppress(ValueError):
        return date.fromisoformat(written.strip())
    return None


def instant_for(project: Project, chain: Chain, written: str, now: float) -> float:
    """Return the `SCHEDULED_AT` of a chain's run for a date or time. Raises `ValueError`.

    For a date, it is what the scheduled run had: the day's first instant. Or else it is midnight.
    """
    day = day_of(written, chain.zone, now)
    start = _instant(str(day or written), chain.zone)
    if day is None:
        return start
    end = _instant(str(day + timedelta(1)), chain.zone)
    timetables = (timetable_of(project, entry) for entry in timed_entries(project, chain.id))
    slots = [slot for timetable in timetables for slot in timetable.slots(start, end)]
    return min(((not slot.runs, slot.at) for slot in slots), default=(True, start))[1]


def time_to_come(written: str, zone: tzinfo, now: float) -> float:
    """Read an ISO time, the next such time of day, or a duration from now. Raises `ValueError`."""
    text = written.strip()
    if clock := _TIME_OF_DAY.fullmatch(text):
        hour, minute, second = (int(part or 0) for part in clock.groups())
        today = datetime.fromtimestamp(now, zone).date()
        moments = (
            datetime.combine(today + timedelta(n), time(hour, minute, second), zone) for n in (0, 1)
        )
        return next(instant for instant in map(datetime.timestamp, moments) if instant > now)
    if text[:1].isdigit() and text[-1:].isalpha() and "-" not in text and ":" not in text:
        text = iso_millis(now + min(parse_duration(text), 1e11))
    try:
        instant = _instant(str(day_of(text, zone, now) or text), zone)
    except ValueError:
        examples = '"2030-01-31T09:00", "09:00" or "2h"'
        raise ValueError(f"{written!r} is not a time, such as {examples}") from None
    if instant <= now:
        raise ValueError(f"{iso(instant, zone)} has passed")
    return instant


def _instant(written: str, zone: tzinfo) -> float:
    instant = parse_instant(written, zone)
    if not _FIRST_YEAR <= datetime.fromisoformat(written.strip().upper()).year <= _LAST_YEAR:
        raise ValueError(f"{written!r} is not between the years {_FIRST_YEAR} and {_LAST_YEAR}")
    return instant
