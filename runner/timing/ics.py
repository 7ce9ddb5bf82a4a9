"""Reading the events of an iCalendar file. What cannot be read for certain refuses the file."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from icalendar import vDuration

from runner.timing.calendars import PAGE, Event, Length, Series, Stamp
from runner.timing.ics_lines import CalendarError, Component, Property, read_components
from runner.timing.ics_zones import Zones, parse_stamp, utc
from runner.timing.recurrence import Rule, parse_rule
from runner.timing.wall import DAY, reading_of

MAX_BYTES = 16 * 2**20

_MAX_READINGS_PER_PAGE = 500_000
_MAX_READINGS_FOR_COUNTS = 2_000_000
"""Readings that a file's rules may consider: for one page, and to reach their COUNTs."""
_COUNTED_UNTIL = reading_of(datetime(2200, 1, 1))
"""A COUNT that lasts longer is as good as none."""


class _Entry(NamedTuple):
    uid: str
    replaces: Stamp | None
    sequence: int
    event: Event | None
    """None if it is cancelled."""


def read_events(raw: bytes) -> list[Event]:
    """Return the events of an iCalendar file. Raises `CalendarError`."""
    if len(raw) > MAX_BYTES:
        raise CalendarError(f"larger than {MAX_BYTES >> 20} MB: export fewer years")
    per_page, counting = _Budget(_MAX_READINGS_PER_PAGE), _Budget(_MAX_READINGS_FOR_COUNTS)
    readers = (_Reader(calendar, per_page, counting) for calendar in read_components(raw))
    return list(_reconciled([entry for reader in readers for entry in reader.entries()]))


def _reconciled(entries: list[_Entry]) -> Iterator[Event]:
    """Apply revisions, cancellations and changes to single instances."""
    newest: dict[tuple[str, Stamp | None], int] = {}
    for one in entries:
        newest[one.uid, one.replaces] = max(one.sequence, newest.get((one.uid, one.replaces), 0))
    entries = [e for e in entries if not e.uid or e.sequence == newest[e.uid, e.replaces]]
    masters = {e.uid: e.event for e in entries if e.uid and not e.replaces}
    for one in entries:
        if one.replaces and one.uid in masters:
            if (master := masters[one.uid]) is None:
                continue
            master.left_out.append(_for_event(one.replaces, master.start))
        if one.event:
            yield one.event


def _for_event(stamp: Stamp, start: Stamp) -> Stamp:
    """Return a stamp as the event would spell it.

    Some exporters name an all-day instance by its local midnight, in UTC.
    """
    if start.is_date and stamp.zone is utc:
        return Stamp(math.ceil(stamp.reading / DAY - 0.5) * DAY, is_date=True)
    return stamp


class _Budget:
    def __init__(self, readings: float) -> None:
        self._left = readings

    def spend(self, rule: Rule, seconds: float) -> None:
        self._left -= rule.per_day * seconds / DAY
        if self._left < 0:
            raise ValueError("the file's rules repeat too often: use fewer or longer events")


class _Reader:
    def __init__(self, calendar: Component, per_page: _Budget, counting: _Budget) -> None:
        self._calendar = calendar
        self._zones = Zones(calendar)
        self._per_page = per_page
        self._counting = counting

    def entries(self) -> Iterator[_Entry]:
        for one in self._calendar.children:
            if one.name != "VEVENT":
                continue
            if rule := one.one("EXRULE"):
                raise CalendarError("EXRULE is not supported: list the days in EXDATE", rule.line)
            if (instance := one.one("RECURRENCE-ID")) and instance.parameter("RANGE"):
                raise CalendarError("RANGE is not supported: split the series", instance.line)
            sequence = one.text("SEQUENCE")[:9]
            yield _Entry(
                uid=one.text("UID"),
                replaces=self._stamp(instance) if instance else None,
                sequence=int(sequence) if sequence.isdecimal() else 0,
                event=None if one.text("STATUS").upper() == "CANCELLED" else self._event(one),
            )

    def _event(self, component: Component) -> Event:
        start = self._stamp(component.required("DTSTART"))
        event = Event(
            summary=component.text("SUMMARY"),
            description=component.text("DESCRIPTION"),
            categories=tuple(name for one in component.all("CATEGORIES") for name in one.values),
            start=start,
            length=self._length(component, start),
        )
        if "RECURRENCE-ID" not in component.properties:
            event.series = [self._series(one, event) for one in component.all("RRULE")]
        for written in component.all("RDATE"):
            event.extra += [self._extra(written, one, event) for one in written.values]
        for written in component.all("EXDATE"):
            event.left_out += [_for_event(self._stamp(written, v), start) for v in written.values]
        return event

    def _stamp(self, written: Property, value: str | None = None) -> Stamp:
        with written.reporting_errors():
            value = written.value if value is None else value
            return parse_stamp(value, self._zones.of(written) if "T" in value.upper() else None)

    def _length(self, component: Component, start: Stamp) -> Length:
        length = Length(0)
        if written := component.one("DTEND"):
            with written.reporting_errors():
                length = _between(start, self._stamp(written))
        elif written := component.one("DURATION"):
            with written.reporting_errors():
                length = _duration(written.value)
        return Length(sum(length) or DAY) if start.is_date else length

    def _extra(self, written: Property, value: str, event: Event) -> tuple[Stamp, Length]:
        begins, _, ends = value.partition("/")
        start = self._stamp(written, begins)
        with written.reporting_errors():
            if "P" in ends.upper():
                return start, _duration(ends)
            if ends:
                return start, _between(start, self._stamp(written, ends))
        if start.is_date:
            start = event.start._replace(reading=start.reading + event.start.reading % DAY)
        return _for_event(start, event.start), event.length

    def _series(self, written: Property, event: Event) -> Series:
        with written.reporting_errors():
            rule = parse_rule(written.value, event.start.reading, all_day=event.start.is_date)
            self._per_page.spend(rule, PAGE + sum(event.length) + 2 * rule.margin)
            last = self._last_counted(rule, rule.count) if rule.count else math.inf
            if rule.until is None:
                return Series(rule, last)
            until = parse_stamp(rule.until)
        if until.zone:
            return Series(rule, min(last, until.reading + DAY), until.reading)
        return Series(rule, min(last, until.reading + (DAY - 1) * until.is_date))

    def _last_counted(self, rule: Rule, count: int) -> float:
        last, start, step, left = rule.first, rule.first, DAY, count - 1
        while left and start < _COUNTED_UNTIL:
            self._counting.spend(rule, step + 2 * rule.margin)
            found = list(rule.between(start, start + step))[:left]
            last, left = max(found, default=last), left - len(found)
            start, step = start + step, min(2 * step, 366 * DAY)
        return math.inf if left else last


def _between(start: Stamp, end: Stamp) -> Length:
    if start.zone and end.zone and start.zone is not end.zone:
        length = Length(0, end.zone(end.reading) - start.zone(start.reading))
    else:
        length = Length(end.reading - start.reading)
    if sum(length) < 0:
        raise ValueError("the event ends before it starts")
    return length


def _duration(written: str) -> Length:
    """Parse a DURATION. Days and weeks are on the clock; hours and less are elapsed time."""
    whole, days = (
        vDuration.from_ical(part).total_seconds()  # type: ignore[no-untyped-call]
        for part in (written.upper(), written.upper().partition("T")[0])
    )
    if whole < 0:
        raise ValueError("the event ends before it starts")
    return Length(days, whole - days)
