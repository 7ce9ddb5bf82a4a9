"""Whether a chain's calendars allow an instant, and if not, why."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from datetime import tzinfo
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from runner.timing.calendars import PAGE, Calendar, Span
from runner.timing.wall import DAY, instant_at, reading_at

MAX_DAYS_MOVED = 60
_MAX_STRETCHES = 50_000
_MAX_SUMMARY_LENGTH = 100


class Stretch(NamedTuple):
    """A range of instants, and why the calendars block it, or None if they allow it."""

    start: float
    end: float
    obstacle: str | None


class Gate:
    """The calendars of a chain, which allow or block each instant.

    Open during the events of any `enable` calendar, unless a `disable` calendar has one.
    """

    def __init__(
        self, enable: tuple[Calendar, ...], disable: tuple[Calendar, ...], zone: tzinfo
    ) -> None:
        self.zone = zone
        self._enable = enable
        self._disable = disable
        self._hash = hash(self._identity)
        self._page = lru_cache(maxsize=256)(self._compute_page)
        self.instant_if_open = lru_cache(maxsize=2**15)(self._instant_if_open)
        self.barrier = lru_cache(maxsize=2**12)(self._barrier)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Gate) and self._identity == other._identity

    def __hash__(self) -> int:
        return self._hash

    @property
    def _identity(self) -> object:
        return self._enable, self._disable, self.zone

    def obstacle(self, instant: float) -> str | None:
        edges, obstacles = self._page(int(instant // PAGE))
        return obstacles[bisect_right(edges, instant) - 1]

    def allows(self, instant: float) -> bool:
        return self.obstacle(instant) is None

    def stretches(self, start: float, end: float) -> Iterator[Stretch]:
        """The range, cut wherever the answer may change."""
        while start < end:
            edges, obstacles = self._page(int(start // PAGE))
            index = bisect_right(edges, start)
            yield Stretch(start, min(edges[index], end), obstacles[index - 1])
            start = edges[index]

    def opens_at(self, start: float, end: float) -> float | None:
        """The first allowed instant in a range. It gives up behind a vast number of events."""
        stretches = islice(self.stretches(start, end), _MAX_STRETCHES)
        return next((one.start for one in stretches if one.obstacle is None), None)

    def day(self, midnight: float) -> Iterator[Stretch]:
        """The stretches of the day that begins at a reading."""
        return self.stretches(
            instant_at(self.zone, midnight), instant_at(self.zone, midnight + DAY)
        )

    def _barrier(self, utc_day: float, direction: int) -> float:
        """The far end of the nearest wholly allowed day in a direction. No move crosses it."""
        midnight = reading_at(utc_day * DAY, self.zone) // DAY * DAY
        for _ in range(MAX_DAYS_MOVED + 1):
            midnight += direction * DAY
            if not any(one.obstacle for one in self.day(midnight)):
                break
        return instant_at(self.zone, midnight + DAY * (direction > 0))

    def _instant_if_open(self, reading: float) -> float | None:
        instant = instant_at(self.zone, reading)
        return instant if self.allows(instant) else None

    def _compute_page(self, number: int) -> tuple[list[float], list[str | None]]:
        """The edges of a page's stretches, with its end, and the obstacle in each."""
        start, end = number * PAGE, (number + 1) * PAGE
        spans = {one: one.page(number, self.zone) for one in (*self._enable, *self._disable)}
        inner = {edge for some in spans.values() for s in some for edge in s[:2] if edge < end}
        edges = sorted({float(start), *inner})
        return [*edges, end], [self._judge(edge, spans) for edge in edges]

    def _judge(self, instant: float, spans: Mapping[Calendar, list[Span]]) -> str | None:
        for calendar in self._disable:
            if span := _covering(spans[calendar], instant):
                event = " ".join(span.summary.split())[:_MAX_SUMMARY_LENGTH] or "an unnamed event"
                return f"blocked by calendar {calendar.name} ({event})"
        if self._enable and not any(_covering(spans[one], instant) for one in self._enable):
            return f"outside calendar {' and '.join(one.name for one in self._enable)}"
        return None


def _covering(spans: list[Span], instant: float) -> Span | None:
    index = bisect_right(spans, instant, key=lambda span: span.start)
    return spans[index - 1] if index and instant < spans[index - 1].end else None


class Calendars(dict[str, Calendar]):
    """A project's calendars by name. Chains that name the same ones share their expansion."""

    def __init__(self) -> None:
        self.gate = lru_cache(maxsize=None)(self._gate)

    def _gate(self, enable: tuple[str, ...], disable: tuple[str, ...], zone: tzinfo) -> Gate | None:
        if missing := next((name for name in (*enable, *disable) if name not in self), None):
            raise ValueError(f"the plan no longer has the calendar {missing!r}")
        if not (enable or disable):
            return None
        return Gate(tuple(self[n] for n in enable), tuple(self[n] for n in disable), zone)
