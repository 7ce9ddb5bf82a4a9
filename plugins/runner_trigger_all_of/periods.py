"""Business dates: hours, days or months, each named as the wall clock shows it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

FORMATS = {"hour": "%Y-%m-%dT%H", "day": "%Y-%m-%d", "month": "%Y-%m"}
_AGAIN = " again"
"""Ends the name of the hour that the clock shows a second time."""


@dataclass(frozen=True, slots=True)
class Period:
    """One hour, day or month."""

    per: str
    name: str

    @classmethod
    def of(cls, per: str, moment: datetime) -> "Period":
        is_repeated = per == "hour" and moment.fold
        return cls(per, moment.strftime(FORMATS[per]) + (_AGAIN if is_repeated else ""))

    @classmethod
    def at(cls, per: str, instant: float, zone: tzinfo) -> "Period":
        return cls.of(per, datetime.fromtimestamp(instant, zone))

    @property
    def start(self) -> datetime:
        """On the wall clock."""
        name = self.name.removesuffix(_AGAIN)
        start = datetime.fromisoformat(f"{name}-01" if self.per == "month" else name)
        return start.replace(fold=int(name != self.name))

    def bounds(self, zone: tzinfo) -> tuple[float, float]:
        """Return its first instant in a zone, and the first after it."""
        start = self.start.replace(tzinfo=zone)
        if self.per == "hour":
            return start.timestamp(), start.timestamp() + 3600
        end = start + timedelta(days=1)
        if self.per == "month":
            end = (start + timedelta(days=31)).replace(day=1)
        return start.timestamp(), end.timestamp()

    def days(self) -> Iterator["Period"]:
        """Yield the days of a month."""
        every = (self.start + timedelta(days=count) for count in range(31))
        return (Period.of("day", day) for day in every if day.month == self.start.month)
