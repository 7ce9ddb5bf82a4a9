"""The time zone that a calendar means by a name that is not IANA's."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from icalendar.timezone.windows_to_olson import WINDOWS_TO_OLSON

_OFFSET = re.compile(r"\(?(?:UTC|GMT)(?: ?([+-])([01]?\d)(?:[:.]?([0-5]\d))?)?(?:\)|$)", re.I)
_FILLER = re.compile(r"\b(standard|daylight|summer|time)\b|(?<=time) \d+$|[^a-z0-9+]")
_OTHER_NAMES = {
    "Coordinated Universal Time": "UTC",
    "tzone://Microsoft/Utc": "UTC",
    "Z": "UTC",
    "Greenwich Mean Time": "Europe/London",
    "CEST": "Europe/Berlin",
    "EEST": "Europe/Athens",
    "EDT": "America/New_York",
    "CDT": "America/Chicago",
    "MDT": "America/Denver",
    "PDT": "America/Los_Angeles",
    "PST": "America/Los_Angeles",
}


def zone_of_label(label: str) -> tzinfo | None:
    """Return the zone of a Windows name, `GMT+0100`, or Outlook's `(UTC+01:00) Amsterdam, Berlin`.

    None if it is in doubt: an offset beside an unknown place says nothing of summer time.
    """
    written = _OFFSET.match(label)
    if not written:
        name = _names().get(_key(label)) or _names().get(_key(label.partition("(")[0]))
        return ZoneInfo(name) if name else None
    size = timedelta(hours=int(written[2] or 0), minutes=int(written[3] or 0))
    offset, places = -size if written[1] == "-" else size, label[written.end() :]
    if not places.strip():
        return timezone(offset)
    keys = map(_key, re.split(r"[,/():;]", places))
    names = (name for key in keys for name in (_names().get(key), *_cities().get(key, ())) if name)
    return next((zone for zone in map(ZoneInfo, names) if _winter_offset(zone) == offset), None)


def _key(name: str) -> str:
    return _FILLER.sub("", name.lower().strip())


@cache
def _names() -> dict[str, str]:
    regional = {name: name for name in available_timezones() if re.fullmatch(r"\D+/\D+", name)}
    windows = {name: zone for name, zone in WINDOWS_TO_OLSON.items() if not _OFFSET.match(name)}
    return {_key(name): zone for name, zone in (regional | windows | _OTHER_NAMES).items()}


@cache
def _cities() -> dict[str, list[str]]:
    cities: dict[str, list[str]] = {}
    for name in sorted(available_timezones()):
        cities.setdefault(_key(name.rpartition("/")[2]), []).append(name)
    return cities


def _winter_offset(zone: tzinfo) -> timedelta:
    year = datetime.now(UTC).year
    return min(zone.utcoffset(datetime(year, month, 1)) or timedelta() for month in (1, 7))
