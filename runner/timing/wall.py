"""Readings of a wall clock, as seconds since its 1970-01-01 00:00. Every day has 86,400."""

from collections.abc import Callable
from datetime import datetime, timedelta, tzinfo
from typing import TypeAlias

DAY = 86400
_EPOCH = datetime(1970, 1, 1)

EARLIEST = (datetime(2, 1, 1) - _EPOCH).total_seconds()
LATEST = (datetime(9998, 1, 1) - _EPOCH).total_seconds()
"""With room to spare inside what `datetime` can hold."""

Zone: TypeAlias = Callable[[float], float]
"""The instant at which the clock shows a reading."""


def reading_of(moment: datetime) -> float:
    return (moment.replace(tzinfo=None) - _EPOCH).total_seconds()


def moment_of(reading: float) -> datetime:
    return _EPOCH + timedelta(seconds=min(max(reading, EARLIEST), LATEST))


def reading_at(instant: float, zone: tzinfo) -> float:
    return reading_of(datetime.fromtimestamp(instant, zone))


def instant_at(zone: tzinfo, reading: float) -> float:
    """Return the instant at which a zone's clocks show a reading.

    As in RFC 5545: the first of a repeated time, and a skipped one by the offset before it.
    """
    return moment_of(reading).replace(tzinfo=zone).timestamp()
