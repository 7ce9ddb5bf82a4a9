"""Dates and times in an iCalendar file, and the zones that it names or defines."""

import contextlib
import math
import re
from bisect import bisect_right
from collections.abc import Iterator
from datetime import datetime
from functools import cache, partial
from typing import NamedTuple

from icalendar import vUTCOffset

from runner.timing.calendars import Stamp
from runner.timing.ics_lines import CalendarError, Component, Property
from runner.timing.instants import parse_zone
from runner.timing.recurrence import Rule, parse_rule
from runner.timing.wall import DAY, Zone, instant_at, moment_of, reading_of
from runner.timing.zone_labels import zone_of_label

_STAMP = re.compile(
    r"(\d{4}-?\d\d-?\d\d)(?:[TZ]?|[T ](\d\d:?\d\d(?::?\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d(?::?\d\d)?)?))",
    re.ASCII,
)
_FIRST_YEAR = 1970
_MAX_OBSERVANCES = 500


def utc(reading: float) -> float:
    return reading


def parse_stamp(written: str, zone: Zone | None = None) -> Stamp:
    written = written.upper()
    with contextlib.suppress(ValueError):
        if match := _STAMP.fullmatch(written):
            date, time = match.groups()
            if not time:
                return Stamp(reading_of(datetime.fromisoformat(date)), is_date=True)
            ends_day = time.replace(":", "").startswith("2400")
            moment = datetime.fromisoformat(f"{date}T{'00' + time[2:] if ends_day else time}")
            if moment.tzinfo:
                return Stamp(moment.timestamp() + DAY * ends_day, utc)
            return Stamp(reading_of(moment) + DAY * ends_day, zone)
    raise ValueError(
        f"there is no date or time {written[:40]!r}: write 20300131 or 20300131T090000"
    )


class Zones:
    """The time zones that one VCALENDAR names or defines."""

    def __init__(self, calendar: Component) -> None:
        defined = (one for one in calendar.children if one.name == "VTIMEZONE")
        self._defined = {_plain(one.text("TZID")): one for one in defined}
        self._find = cache(self._look_up)

    def of(self, written: Property) -> Zone | None:
        name = written.parameter("TZID").strip(" '")
        return self._find(name) if name else None

    def _look_up(self, name: str) -> Zone:
        defined = self._defined.get(_plain(name))
        # A file's copy of an IANA zone is often cut to a few years, or older than our rules.
        if "/" in name or not defined:
            after_vendor = ("/".join(name.split("/")[-count:]) for count in (3, 2))
            for known in (name, *after_vendor):
                with contextlib.suppress(ValueError):
                    return partial(instant_at, parse_zone(known))
        failure = ValueError(f"unknown time zone {name!r}: use an IANA name, or add its VTIMEZONE")
        if defined:
            try:
                return _DefinedZone(defined)
            except CalendarError as error:
                failure = error
        if labelled := zone_of_label(name):
            return partial(instant_at, labelled)
        raise failure


def _plain(name: str) -> str:
    return "".join(name.split()).lower()


class _Observance(NamedTuple):
    offset_before: float
    offset: float
    onsets: list[float]
    rule: Rule | None
    last: float


class _DefinedZone:
    def __init__(self, component: Component) -> None:
        parts = [one for one in component.children if one.name in ("STANDARD", "DAYLIGHT")]
        if not 0 < len(parts) <= _MAX_OBSERVANCES:
            message = f"a VTIMEZONE needs 1 to {_MAX_OBSERVANCES} STANDARD or DAYLIGHT parts"
            raise CalendarError(message, component.line)
        self._observances = [_read_observance(one) for one in parts]
        self._initial = min(self._observances, key=lambda one: one.onsets[0]).offset_before
        self._changes_in = cache(self._changes)

    def __call__(self, reading: float) -> float:
        for year in range(max(moment_of(reading).year, _FIRST_YEAR), _FIRST_YEAR - 1, -1):
            changes = self._changes_in(year)
            if passed := bisect_right(changes, (reading, math.inf)):
                return reading - changes[passed - 1][1]
        return reading - self._initial

    def _changes(self, year: int) -> list[tuple[float, float]]:
        """The reading from which each offset holds. A skipped hour keeps the one before."""
        return sorted(
            (onset + max(0, one.offset - one.offset_before), one.offset)
            for one in self._observances
            for onset in _onsets(one, year)
        )


def _onsets(observance: _Observance, year: int) -> Iterator[float]:
    start = reading_of(datetime(year, 1, 1))
    end = reading_of(datetime(year + 1, 1, 1))
    yield from (o for o in observance.onsets if o < end and (o >= start or year == _FIRST_YEAR))
    if observance.rule:
        yield from observance.rule.between(start, min(end, observance.last + 1))


def _read_observance(part: Component) -> _Observance:
    def offset(name: str) -> float:
        with (written := part.required(name)).reporting_errors():
            return float(vUTCOffset.from_ical(written.value).total_seconds())  # type: ignore[no-untyped-call]

    onsets, rule, last = [], None, math.inf
    for written in (part.required("DTSTART"), *part.all("RDATE")):
        with written.reporting_errors():
            onsets += [parse_stamp(one).reading for one in written.values]
    if recurs := part.one("RRULE"):
        with recurs.reporting_errors():
            rule = parse_rule(recurs.value, onsets[0], all_day=False)
            if rule.frequency != "YEARLY" or rule.per_day > 1:
                raise ValueError("a zone's clock changes must be yearly")
            if rule.until:
                last = parse_stamp(rule.until).reading + DAY
            elif rule.count:
                last = onsets[0] + ((rule.count - 1) * rule.interval + 0.5) * 365.25 * DAY
    return _Observance(offset("TZOFFSETFROM"), offset("TZOFFSETTO"), onsets, rule, last)
