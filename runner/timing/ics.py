"""Reading the events of an iCalendar file. A doubt about a coming day refuses the file."""

import math
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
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
    replaces_later_ones: bool
    sequence: int
    event: Event | None
    """None if it is cancelled."""


def read_events(raw: bytes, slips: list[CalendarError] | None = None) -> list[Event]:
    """Return the events of an iCalendar file. Raises `CalendarError`.

    What is wrong with an event that is over goes to `slips`, and the event is left out.
    """
    if len(raw) > MAX_BYTES:
        raise CalendarError(f"larger than {MAX_BYTES >> 20} MB: export fewer years")
    per_page, counting = _Budget(_MAX_READINGS_PER_PAGE), _Budget(_MAX_READINGS_FOR_COUNTS)
    slips = [] if slips is None else slips
    readers = (_Reader(one, per_page, counting, slips) for one in read_components(raw))
    return list(_reconciled([entry for reader in readers for entry in reader.entries()]))


def _reconciled(entries: list[_Entry]) -> Iterator[Event]:
    """Apply revisions, cancellations and changes to instances."""
    newest: dict[tuple[str, Stamp | None], int] = {}
    for one in entries:
        newest[one.uid, one.replaces] = max(one.sequence, newest.get((one.uid, one.replaces), 0))
    entries = [e for e in entries if not e.uid or e.sequence == newest[e.uid, e.replaces]]
    masters = {e.uid: e for e in entries if e.uid and not e.replaces}
    last_parts = {uid: master.event for uid, master in masters.items()}
    deleted = {
        uid: set(map(_instant_of, master.event.left_out))
        for uid, master in masters.items()
        if master.event
    }
    for one in sorted(entries, key=lambda entry: entry.replaces.reading if entry.replaces else 0):
        if one.replaces and one.uid in masters:
            if (series := last_parts[one.uid]) is None:
                continue
            replaced = _for_event(one.replaces, series.start)
            series.left_out.append(replaced)
            if one.replaces_later_ones:
                last_parts[one.uid] = rest = _split(series, replaced, one.event)
                yield from [rest] if one.event else ()
            if (
                _instant_of(replaced) in deleted[one.uid]
                and one.sequence < masters[one.uid].sequence
            ):
                continue  # it was moved, and deleted later
        if one.event:
            yield one.event


def _split(series: Event, at: Stamp, changed: Event | None) -> Event:
    """End a series before an instance, and return the rest of it, changed as that instance was."""
    rest = replace(series, after=at)
    series.before = at
    if changed:
        rest.summary, rest.description = changed.summary, changed.description
        rest.categories, rest.length = changed.categories, changed.length
        rest.shift = _distance(at, changed.start)
    return rest


def _instant_of(stamp: Stamp) -> float:
    return (stamp.zone or utc)(stamp.reading)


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
    def __init__(
        self, calendar: Component, per_page: _Budget, counting: _Budget, slips: list[CalendarError]
    ) -> None:
        self._calendar = calendar
        self._zones = Zones(calendar)
        self._per_page = per_page
        self._counting = counting
        self._slips = slips

    def entries(self) -> Iterator[_Entry]:
        for one in self._calendar.children:
            if one.name == "VEVENT":
                with self._forgiving(partial(self._latest_of_event, one)):
                    yield self._entry(one)

    @contextmanager
    def _forgiving(self, latest: Callable[[], float]) -> Iterator[None]:
        """Pass over a mistake in the block if the latest reading that it may bear on is past."""
        try:
            yield
        except CalendarError as error:
            if latest() + 2 * DAY > time.time():
                raise
            self._slips.append(error)

    def _latest_of_event(self, component: Component) -> float:
        """Return a reading by which an event with a mistake is over, whatever was meant."""
        try:
            readings = [
                self._latest(written, part)
                for name in ("DTSTART", "DTEND", "RDATE", "RECURRENCE-ID")
                for written in component.all(name)
                for value in written.values
                for part in value.split("/")
            ]
            if not readings or _replaces_later_ones(component):
                return math.inf
            length = max(readings) - min(readings) if component.all("RRULE") else 0
            length += sum(
                sum(_duration(one.value.lstrip("-"))) for one in component.all("DURATION")
            )
            lasts = [self._last_of_rule(one, max(readings)) for one in component.all("RRULE")]
        except (ValueError, OverflowError):
            return math.inf
        return max((*readings, *lasts)) + length

    def _last_of_rule(self, written: Property, first: float) -> float:
        if until := re.search(r"UNTIL=([^;]+)", written.value.upper()):
            return parse_stamp(until[1]).reading
        rule = parse_rule(written.value, first, all_day=False)
        return self._last_counted(rule, rule.count) if rule.count else math.inf

    def _latest(self, written: Property, value: str) -> float:
        """Of a date that cannot be read only the year is believed, and that give or take one."""
        try:
            return self._stamp(written, value).reading
        except CalendarError:
            year = re.match(r"(19|20)\d\d", value)
            return reading_of(datetime(int(year[0]) + 2, 1, 1)) if year else math.inf

    def _entry(self, component: Component) -> _Entry:
        if rule := component.one("EXRULE"):
            raise CalendarError("EXRULE is not supported: list the days in EXDATE", rule.line)
        instance, sequence = component.one("RECURRENCE-ID"), component.text("SEQUENCE")[:9]
        if instance and instance.parameter("RANGE") and not _replaces_later_ones(component):
            raise CalendarError("the only RANGE is THISANDFUTURE", instance.line)
        is_cancelled = component.text("STATUS").upper() == "CANCELLED"
        return _Entry(
            uid=component.text("UID"),
            replaces=self._stamp(instance) if instance else None,
            replaces_later_ones=_replaces_later_ones(component),
            sequence=int(sequence) if sequence.isdecimal() else 0,
            event=None if is_cancelled else self._event(component),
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
            for value in written.values:
                with self._forgiving(partial(self._latest, written, value)):
                    event.left_out.append(_for_event(self._stamp(written, value), start))
        return event

    def _stamp(self, written: Property, value: str | None = None) -> Stamp:
        with written.reporting_errors():
            value = written.value if value is None else value
            stamp = parse_stamp(value)
            is_said_to_be_date = written.parameter("VALUE").upper() == "DATE"
            if stamp.is_date or (is_said_to_be_date and not stamp.reading % DAY):
                return Stamp(stamp.reading, is_date=True)
            return stamp if stamp.zone else stamp._replace(zone=self._zones.of(written))

    def _length(self, component: Component, start: Stamp) -> Length:
        length = Length(0)
        if written := component.one("DTEND"):
            with written.reporting_errors():
                end = _for_event(self._stamp(written), start)
                if end.is_date and start.reading // DAY == end.reading // DAY:
                    end = end._replace(reading=end.reading + DAY)
                length = _between(start, end)
        elif written := component.one("DURATION"):
            with written.reporting_errors():
                length = _duration(written.value)
        return Length(max(math.ceil(sum(length) / DAY), 1) * DAY) if start.is_date else length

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


def _replaces_later_ones(component: Component) -> bool:
    ranges = (one.parameter("RANGE").upper() for one in component.all("RECURRENCE-ID"))
    return "THISANDFUTURE" in ranges


def _distance(start: Stamp, end: Stamp) -> Length:
    if start.zone and end.zone and start.zone is not end.zone:
        return Length(0, end.zone(end.reading) - start.zone(start.reading))
    return Length(end.reading - start.reading)


def _between(start: Stamp, end: Stamp) -> Length:
    if sum(length := _distance(start, end)) < 0:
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
