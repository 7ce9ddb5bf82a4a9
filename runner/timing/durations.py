"""Durations and sizes as plans spell them."""

import math
import re

_QUANTITY = re.compile(r"(\d+(?:\.\d*)?|\.\d+) ?([a-z]*)", re.ASCII)

_SECONDS = {
    name: seconds
    for seconds, names in {
        0.001: ("", "ms", "msec", "msecs", "millisecond", "milliseconds"),
        1: ("s", "sec", "secs", "second", "seconds"),
        60: ("m", "min", "mins", "minute", "minutes"),
        3600: ("h", "hr", "hrs", "hour", "hours"),
        86400: ("d", "day", "days"),
        7 * 86400: ("w", "wk", "wks", "week", "weeks"),
        365.25 * 86400: ("y", "yr", "yrs", "year", "years"),
    }.items()
    for name in names
}
_BYTES = {"": 1.0, "b": 1.0} | {
    prefix + ending: 1024.0**power
    for power, prefix in enumerate("kmgt", 1)
    for ending in ("b", "", "i", "ib")
}
_MAX_SECONDS = 1000 * _SECONDS["y"]


def _quantity(written: object, units: dict[str, float]) -> float:
    """The amount in base units, or NaN."""
    if type(written) in (int, float):
        written = f"{written:f}" if isinstance(written, float) else str(written)
    match = _QUANTITY.fullmatch(written.strip().lower()) if isinstance(written, str) else None
    return float(match[1]) * units.get(match[2], math.nan) if match else math.nan


def parse_duration(written: object) -> float:
    """Seconds in `"90s"`, `"1.5 h"` or a bare number of milliseconds."""
    seconds = _quantity(written, _SECONDS)
    if not seconds <= _MAX_SECONDS:
        raise ValueError(
            f'{written!r} is not a duration: write one number and a unit, such as "90s" or "1.5h"'
        )
    return seconds


def parse_size(written: object) -> int:
    """Bytes in `"100kb"` or a bare number."""
    size = _quantity(written, _BYTES)
    if not math.isfinite(size):
        raise ValueError(f'{written!r} is not a size: write a number and a unit, such as "100kb"')
    return int(size)


def brief(seconds: float) -> str:
    """A duration for tables and console lines: `44ms`, `2.5s`, `3m 20s`."""
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.1f}s".replace(".0s", "s")
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "m"), (rest, "s")]
    first = next(index for index, (amount, _) in enumerate(parts) if amount)
    return " ".join(f"{amount}{unit}" for amount, unit in parts[first : first + 2] if amount)


def humanized(seconds: float) -> str:
    """A duration in Moment's words and thresholds, as `*_DURATION_HUMANIZED` holds it."""
    if seconds < 44.5:
        return "a few seconds"
    for unit, length, limit in (
        ("minute", 60, 45),
        ("hour", 3600, 22),
        ("day", 86400, 26),
        ("month", 30.436875 * 86400, 11),
        ("year", 365.2425 * 86400, math.inf),
    ):
        count = math.floor(seconds / length + 0.5)
        if count <= 1:
            return "an hour" if unit == "hour" else f"a {unit}"
        if count < limit:
            break
    return f"{count} {unit}s"
