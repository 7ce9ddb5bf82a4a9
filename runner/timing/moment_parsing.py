"""Moment's forgiving way to read a date: each token takes the next thing that fits it."""

import re
from datetime import date, datetime, time, timedelta, timezone, tzinfo

from runner.timing.moment import MAX_PATTERN_LENGTH, on_the_clock, tokens_of
from runner.timing.moment_languages import Language, language_named

_TWO_DIGITS = "[0-9]{1,2}"
_SHAPES = {
    **dict.fromkeys(("YYYY", "GGGG", "gggg", "Y"), "[0-9]{1,4}"),
    **dict.fromkeys(("DDD", "DDDD", "DDDo", "S", "SS", "SSS"), "[0-9]{1,3}"),
    **dict.fromkeys(("S" * length for length in range(4, 10)), "[0-9]+"),
    **dict.fromkeys(("Z", "ZZ"), "Z|[+-][0-9]{2}(?::?[0-9]{2})?"),
    **dict.fromkeys(("A", "a"), r"[ap]\.?m?\.?"),
    **dict.fromkeys(("z", "zz"), "[a-z]+"),
    "Q": "[0-9]",
    "X": r"[+-]?[0-9]+(?:\.[0-9]{1,3})?",
    "x": "[+-]?[0-9]+",
}
_FIELDS = {"DDD": "DDD", "DDDD": "DDD", "DDDo": "DDD", "a": "A", "k": "H", "kk": "H"}


def parse_moment(text: str, pattern: str, now: datetime, language: str = "en") -> datetime | None:
    """The date in `now`'s zone, or None. Leading fields that the text lacks are those of `now`."""
    spoken = language_named(language)
    fields = _read_fields(text[:MAX_PATTERN_LENGTH], pattern, spoken)
    try:
        return _assemble(fields, now, spoken) if fields else None
    except (ValueError, OverflowError, OSError):
        return None


def _read_fields(text: str, pattern: str, language: Language) -> dict[str, str]:
    """What each token found, by the token's first letter. Names come back as numbers."""
    fields: dict[str, str] = {}
    at = 0
    for token, literal in tokens_of(pattern, language):
        if not token:
            found_at = text.find(literal, at)
            at = at if found_at < 0 else found_at + len(literal)
            continue
        names = _numbers_by_name(token, language) if token in language.names else {}
        shape = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        match = re.compile(shape or _SHAPES.get(token, _TWO_DIGITS), re.IGNORECASE).search(text, at)
        if match:
            at = match.end()
            fields[_FIELDS.get(token, token[0])] = names.get(match[0].lower(), match[0])
            if token.endswith("o") and (suffix := re.compile(r"[^\W\d]*").match(text, at)):
                at = suffix.end()
        elif names and any(map(str.isalpha, text[at:])):
            return {}
    return fields


def _numbers_by_name(token: str, language: Language) -> dict[str, str]:
    first = 1 if token[0] == "M" else 0
    return {
        name.lower().rstrip("."): str(number)
        for table in (language.names, language.months_after_day)
        for spelling, names in table.items()
        if spelling[0] == token[0]
        for number, name in enumerate(names, first)
    }


def _assemble(fields: dict[str, str], now: datetime, language: Language) -> datetime:
    if "X" in fields or "x" in fields:
        seconds = float(fields["X"]) if "X" in fields else int(fields["x"]) / 1000
        return datetime.fromtimestamp(seconds, now.tzinfo)
    zone = _offset(fields["Z"]) if "Z" in fields else now.tzinfo
    day = _day(fields, now.astimezone(zone).date(), language)
    hour, minute, second = (
        int(fields.get(name, 0)) for name in ("h" if "h" in fields else "H", *"ms")
    )
    millisecond = int(fields.get("S", "0").ljust(3, "0")[:3])
    if "A" in fields and hour <= 12:
        hour = hour % 12 + (12 if fields["A"][0] in "pP" else 0)
    if (hour, minute, second, millisecond) == (24, 0, 0, 0):
        day, hour = day + timedelta(1), 0
    moment = datetime.combine(day, time(hour, minute, second, millisecond * 1000), zone)
    return on_the_clock(moment).astimezone(now.tzinfo)


def _offset(written: str) -> tzinfo:
    digits = written[1:].replace(":", "").ljust(4, "0")
    offset = timedelta(hours=int(digits[:2]), minutes=int(digits[2:]))
    return timezone(-offset if written[0] == "-" else offset)


def _year(fields: dict[str, str], name: str, default: int) -> int:
    written = fields.get(name) or fields.get("Y")
    if written is None:
        return default
    if len(written) < 2:
        raise ValueError("a year needs more than one digit")
    return int(written) + (0 if len(written) > 2 else 1900 if int(written) > 68 else 2000)


def _day(fields: dict[str, str], today: date, language: Language) -> date:
    year = _year(fields, "Y", today.year)
    if "DDD" in fields:
        day = date(year, 1, 1) + timedelta(int(fields["DDD"]) - 1)
        if day.year != year:
            raise ValueError("no such day in the year")
        return day
    if fields.keys().isdisjoint("MDQ") and not fields.keys().isdisjoint("GWEgwed"):
        return _day_by_week(fields, today, language)
    if "Q" in fields:
        fields = {"M": str(int(fields["Q"]) * 3 - 2)} | fields
    month = int(fields.get("M", 1 if "Y" in fields else today.month))
    day = date(
        year, month, int(fields.get("D", today.day if fields.keys().isdisjoint("YM") else 1))
    )
    if "d" in fields and int(fields["d"]) != day.isoweekday() % 7:
        raise ValueError("the weekday is not that of the date")
    return day


def _day_by_week(fields: dict[str, str], today: date, language: Language) -> date:
    if not fields.keys().isdisjoint("GWE"):
        year = _year(fields, "G", today.isocalendar().year)
        return date.fromisocalendar(year, int(fields.get("W", 1)), int(fields.get("E", 1)))
    this_year, this_week = language.week(today)
    year, week = _year(fields, "g", this_year), int(fields.get("w", this_week))
    into_week = int(fields.get("e", 0))
    if max(into_week, int(fields.get("d", 0))) > 6:
        raise ValueError("no such day in a week")
    if "d" in fields:
        into_week = (int(fields["d"]) - language.first_weekday) % 7
    day = language.start_of_week_year(year) + timedelta(weeks=week - 1, days=into_week)
    if language.week(day) != (year, week):
        raise ValueError("no such week in the year")
    return day
