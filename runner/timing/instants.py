"""Time zones, and instants as ISO text."""

from datetime import UTC, datetime, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones


@cache
def machine_zone() -> tzinfo:
    from tzlocal import get_localzone

    return get_localzone()


@cache
def parse_zone(name: str) -> tzinfo:
    """The IANA zone of that name, in any case."""
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError, RecursionError):  # each part is tried as a package
        spelt = {known.lower(): known for known in available_timezones()}.get(name.lower())
        if spelt is None:
            raise ValueError(
                f'unknown time zone {name!r}: use an IANA name such as "Europe/Madrid"'
            ) from None
        return ZoneInfo(spelt)


def parse_instant(written: str, zone: tzinfo) -> float:
    """Parse an ISO date or time. One without an offset is read in `zone`."""
    try:
        moment = datetime.fromisoformat(written.strip().upper())
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
    except (ValueError, OverflowError):
        raise ValueError(
            f'{written!r} is not an ISO date or time, such as "2030-01-31" or "2030-01-31T09:00"'
        ) from None


def iso(instant: float, zone: tzinfo = UTC) -> str:
    """Format an instant as `2024-03-05T15:07:09+01:00`."""
    return datetime.fromtimestamp(instant, zone).isoformat(timespec="seconds")


def iso_millis(instant: float) -> str:
    """Format an instant as `2024-03-05T14:07:09.045Z`."""
    return datetime.fromtimestamp(instant, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"
