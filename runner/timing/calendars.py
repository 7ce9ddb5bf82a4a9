"""A calendar's events, and the stretches of time that they cover."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

from runner.timing.wall import DAY, Zone, instant_at

if TYPE_CHECKING:
    from runner.timing.ics_lines import CalendarError
    from runner.timing.recurrence import Rule

PAGE = 32 * DAY
"""Calendars are expanded this much at a time. Page `n` begins at the instant `n * PAGE`."""


class Stamp(NamedTuple):
    """A date or time as a calendar writes it."""

    reading: float
    zone: Zone | None = None
    """None for one that is read in the chain's zone."""
    is_date: bool = False


class Length(NamedTuple):
    """How long an event lasts: a part on the wall clock, and a part in elapsed seconds."""

    on_the_clock: float
    """Stretches and shrinks with a clock change."""
    elapsed: float = 0


class Span(NamedTuple):
    """The instants that one instance of an event covers."""

    start: float
    end: float
    summary: str


@dataclass(frozen=True)
class Series:
    """A recurrence rule, and where it ends."""

    rule: "Rule"
    last: float = math.inf
    """The latest reading at which an instance may start."""
    last_instant: float = math.inf
    """For a limit in UTC, which `last` can only come within a day of."""


@dataclass
class Event:
    """A calendar event with its recurrences and its exceptions."""

    summary: str
    description: str
    categories: tuple[str, ...]
    start: Stamp
    length: Length
    series: list[Series] = field(default_factory=list)
    extra: list[tuple[Stamp, Length]] = field(default_factory=list)
    left_out: list[Stamp] = field(default_factory=list)
    after: Stamp | None = None
    before: Stamp | None = None
    """Between these two lie the instances that count, when a series was changed midway."""
    shift: Length = field(default=Length(0))
    """How far that change moved them."""

    @property
    def ends_by(self) -> float:
        """The reading at which its last instance ends, or a later one."""
        own = (self.start.reading, *(series.last for series in self.series))
        others = (stamp.reading + sum(length) for stamp, length in self.extra)
        last = max((max(own) + sum(self.length), *others))
        limit = self.before.reading + sum(self.length) if self.before else math.inf
        return min(last, limit) + sum(self.shift)

    def spans(self, start: float, end: float, local: Zone) -> Iterator[Span]:
        """The instances that overlap a range of instants."""
        own = self.start.zone or local
        days, instants = self._exceptions(own)
        after = (self.after.zone or own)(self.after.reading) if self.after else -math.inf
        before = (self.before.zone or own)(self.before.reading) if self.before else math.inf
        shift, moved = self.shift, sum(self.shift)
        # No zone is a whole day from UTC, so readings tell roughly what can overlap.
        for reading, zone, length in self._instances(start - moved - DAY, end - moved + DAY, own):
            planned = zone(reading)
            if planned in instants or reading // DAY in days or not after < planned < before:
                continue
            reading += shift.on_the_clock
            begins = (zone(reading) if shift.on_the_clock else planned) + shift.elapsed
            ends = zone(reading + length.on_the_clock) + length.elapsed + shift.elapsed
            if max(begins, start) < min(ends, end):
                yield Span(begins, ends, self.summary)

    def _instances(
        self, start: float, end: float, own: Zone
    ) -> Iterator[tuple[float, Zone, Length]]:
        for stamp, length in ((self.start, self.length), *self.extra):
            if start - sum(length) < stamp.reading < end:
                yield stamp.reading, stamp.zone or own, length
        for series in self.series:
            for reading in series.rule.between(start - sum(self.length), min(end, series.last + 1)):
                if reading < series.last_instant - DAY or own(reading) <= series.last_instant:
                    yield reading, own, self.length

    def _exceptions(self, own: Zone) -> tuple[set[float], set[float]]:
        """The days and the instants on which no instance starts."""
        by_day = [s for s in self.left_out if s.is_date or self.start.is_date]
        by_instant = [s for s in self.left_out if not (s.is_date or self.start.is_date)]
        return (
            {stamp.reading // DAY for stamp in by_day},
            {(stamp.zone or own)(stamp.reading) for stamp in by_instant},
        )


class Calendar:
    """A named set of events, expanded a page at a time."""

    def __init__(
        self, name: str, events: Sequence[Event], slips: Sequence["CalendarError"] = ()
    ) -> None:
        self.name = name
        self.slips = slips
        """What was wrong with the past events that it does without."""
        self.events = events
        self.page = lru_cache(maxsize=256)(self._page)

    @cached_property
    def ends_by(self) -> float:
        """Roughly when its last event ends. Infinite if one repeats for ever."""
        return max((event.ends_by for event in self.events), default=-math.inf)

    def _page(self, number: int, zone: tzinfo) -> list[Span]:
        """What is covered of a page, as sorted spans that do not overlap."""
        start, end, local = number * PAGE, (number + 1) * PAGE, partial(instant_at, zone)
        if start - DAY > self.ends_by:
            return []
        found = sorted(span for event in self.events for span in event.spans(start, end, local))
        spans: list[Span] = []
        reached: float = start
        for span in found:
            if span.end > reached:
                spans.append(Span(max(span.start, reached), span.end, span.summary))
                reached = span.end
        return spans
