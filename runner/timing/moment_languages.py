"""What Moment's tokens spell in each language. All but English come from Babel."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from typing import Any


@dataclass(frozen=True, slots=True, eq=False)
class Language:
    """The names, formats and week rules of one language."""

    names: Mapping[str, Sequence[str]]
    """By token: months from January, weekdays from Sunday."""
    months_after_day: Mapping[str, Sequence[str]]
    """Some languages inflect a month that follows its day."""
    formats: Mapping[str, str]
    ordinal: Callable[[int], str]
    first_weekday: int
    """Sunday is 0."""
    january_day_in_first_week: int

    def weekday(self, day: date) -> int:
        """Days since this language's week began."""
        return (day.isoweekday() - self.first_weekday) % 7

    def start_of_week_year(self, year: int) -> date:
        anchor = date(year, 1, self.january_day_in_first_week)
        return anchor - timedelta(self.weekday(anchor))

    def week(self, day: date) -> tuple[int, int]:
        """The year that a day's week belongs to, and the week's number in it."""
        deciding = day + timedelta(7 - self.january_day_in_first_week - self.weekday(day))
        return deciding.year, (deciding.timetuple().tm_yday - 1) // 7 + 1


def _english_ordinal(number: int) -> str:
    suffix = "th" if number % 100 // 10 == 1 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"


_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_WEEKDAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
ENGLISH = Language(
    names={
        "MMMM": _MONTHS,
        "MMM": [month[:3] for month in _MONTHS],
        "dddd": _WEEKDAYS,
        "ddd": [day[:3] for day in _WEEKDAYS],
        "dd": [day[:2] for day in _WEEKDAYS],
    },
    months_after_day={},
    formats={
        "LT": "h:mm A",
        "LTS": "h:mm:ss A",
        "L": "MM/DD/YYYY",
        "LL": "MMMM D, YYYY",
        "LLL": "MMMM D, YYYY h:mm A",
        "LLLL": "dddd, MMMM D, YYYY h:mm A",
    },
    ordinal=_english_ordinal,
    first_weekday=0,
    january_day_in_first_week=1,
)

# Babel has no ordinal suffixes.
_ORDINALS: dict[str, Callable[[int], str]] = {
    "en": _english_ordinal,
    "fr": lambda number: "1er" if number == 1 else str(number),
    **dict.fromkeys(("es", "gl", "it", "pt"), "{}º".format),
    **dict.fromkeys(("cs", "da", "de", "eu", "fi", "hu", "nb", "pl", "sk", "sl"), "{}.".format),
}
_CODE = re.compile(r"[a-z]{2,3}(?:_[a-z0-9]{2,4}){0,2}")
_CLDR_FIELD = re.compile(r"'([^']*)'|([A-Za-z])\2*")
_CLDR_TOKENS = {"y": "YYYY", "d": "D", "dd": "DD", "EEEE": "dddd", "a": "A", "B": "A", "K": "h"}
_CLDR_PADDED = {"y": "YYYY", "yy": "YYYY", "M": "MM", "d": "DD", "dd": "DD"}


def language_named(code: str) -> Language:
    """Return the language for a code such as `es` or `pt-BR`. An empty code is English."""
    code = code.lower().replace("-", "_")
    return ENGLISH if code in ("", "en", "en_us") else _from_babel(code)


@lru_cache(maxsize=32)
def _from_babel(code: str) -> Language:
    from babel import Locale, UnknownLocaleError
    from babel.core import get_global

    try:
        if not _CODE.fullmatch(code):
            raise UnknownLocaleError(code)
        locale = Locale.parse(code)
    except (UnknownLocaleError, ValueError):
        raise ValueError(f'unknown language {code[:20]!r}: use a code such as "es"') from None
    # Weeks are a matter of the country, so a bare language takes its likeliest one.
    weeks = Locale.parse(get_global("likely_subtags").get(str(locale), locale))
    is_english = locale.language == "en"
    return Language(
        names=ENGLISH.names if is_english else _months(locale, "stand-alone") | _weekdays(locale),
        months_after_day={} if is_english else _months(locale, "format"),
        formats=_formats(locale),
        ordinal=_ORDINALS.get(locale.language, str),
        first_weekday=(weeks.first_week_day + 1) % 7,
        january_day_in_first_week=weeks.min_week_days,
    )


def _months(locale: Any, context: str) -> dict[str, list[str]]:
    wide, short = (
        [locale.months[context][width][month] for month in range(1, 13)]
        for width in ("wide", "abbreviated")
    )
    return {"MMMM": wide, "MMM": _abbreviations(locale, short)}


def _weekdays(locale: Any) -> dict[str, list[str]]:
    wide, short, shortest = (
        [locale.days["format"][width][(day - 1) % 7] for day in range(7)]
        for width in ("wide", "abbreviated", "short")
    )
    if locale.language in ("de", "es", "fr", "it"):
        shortest = [name[:2] for name in wide]
    return {"dddd": wide, "ddd": _abbreviations(locale, short), "dd": shortest}


def _abbreviations(locale: Any, names: list[str]) -> list[str]:
    # Moment writes "sep." where Babel has "sept".
    return [f"{name[:3]}." for name in names] if locale.language == "es" else names


def _formats(locale: Any) -> dict[str, str]:
    def translate(cldr: Any, tokens: Mapping[str, str] = _CLDR_TOKENS) -> str:
        return _CLDR_FIELD.sub(
            lambda field: tokens.get(field[0], field[0]) if field[2] else f"[{field[1]}]",
            cldr.pattern.replace("\u202f", " "),
        )

    time, long_date = (
        translate(locale.time_formats["short"]),
        translate(locale.date_formats["long"]),
    )
    return {
        "LT": time,
        "LTS": translate(locale.time_formats["medium"]),
        "L": translate(locale.date_formats["short"], _CLDR_PADDED),
        "LL": long_date,
        "LLL": f"{long_date} {time}",
        "LLLL": f"{translate(locale.date_formats['full'])} {time}",
    }
