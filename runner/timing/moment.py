"""Formatting and shifting dates as Moment does."""

import math
import re
from calendar import monthrange
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from runner.timing.moment_languages import Language, language_named

DEFAULT_PATTERN = "YYYY-MM-DDTHH:mm:ssZ"
MAX_PATTERN_LENGTH = 1000

_ESCAPED = r"\[[^\[]*\]|\\"
_LONG_FORMAT = re.compile(rf"{_ESCAPED}(?:LTS|LT|L+|l+)|LTS|LT|L{{1,4}}|l{{1,4}}")
_FIELD = (
    r"[MDdQWw]o|M{1,4}|DDDo|D{1,4}|d{1,4}|Q|ww?|WW?|YYYY|YY?|gggg|gg|GGGG|GG"
    r"|[eEaAxX]|hh?|HH?|kk?|mm?|ss?|S{1,9}|ZZ?|zz?"
)
_TOKEN = re.compile(rf"{_ESCAPED}(?:{_FIELD}|.)?|({_FIELD})|.", re.DOTALL)
_MONTH_AFTER_DAY = re.compile("D[oD]? +MMM")

_NUMBERS: dict[str, Callable[[datetime, Language], int]] = {
    "Y": lambda moment, _: moment.year,
    "Q": lambda moment, _: (moment.month + 2) // 3,
    "M": lambda moment, _: moment.month,
    "D": lambda moment, _: moment.day,
    "DDD": lambda moment, _: moment.timetuple().tm_yday,
    "d": lambda moment, _: moment.isoweekday() % 7,
    "E": lambda moment, _: moment.isoweekday(),
    "e": lambda moment, language: language.weekday(moment),
    "G": lambda moment, _: moment.isocalendar().year,
    "W": lambda moment, _: moment.isocalendar().week,
    "g": lambda moment, language: language.week(moment.date())[0],
    "w": lambda moment, language: language.week(moment.date())[1],
    "H": lambda moment, _: moment.hour,
    "h": lambda moment, _: moment.hour % 12 or 12,
    "k": lambda moment, _: moment.hour or 24,
    "m": lambda moment, _: moment.minute,
    "s": lambda moment, _: moment.second,
    "X": lambda moment, _: math.floor(moment.timestamp()),
    "x": lambda moment, _: round(moment.timestamp() * 1_000_000) // 1000,
}

_MONTHS_IN = {"year": 12, "quarter": 3, "month": 1}
_DAYS_IN = {"week": 7, "day": 1}
_SECONDS_IN = {"hour": 3600, "minute": 60, "second": 1, "millisecond": 0.001}
_UNITS = (*_MONTHS_IN, *_DAYS_IN, *_SECONDS_IN)
_SHORT_UNITS = dict(zip(("y", "q", "M", "w", "d", "h", "m", "s", "ms"), _UNITS, strict=True))


@lru_cache(maxsize=512)
def tokens_of(pattern: str, language: Language) -> tuple[tuple[str, str], ...]:
    """A pattern as pairs of a token and literal text, one of which is empty."""
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise ValueError(f"a date format may have at most {MAX_PATTERN_LENGTH} characters")

    def expand(match: re.Match[str]) -> str:
        token = match[0]
        if token.startswith("l"):
            return re.sub("MMMM|MM|DD|dddd", lambda long: long[0][1:], expansions[token.upper()])
        return expansions.get(token, token)

    def literal(text: str) -> str:
        return text[1:-1] if len(text) > 1 and text[0] == "[" else text.removeprefix("\\")

    expansions = language.formats
    return tuple(
        (match[1], "") if match[1] else ("", literal(match[0]))
        for match in _TOKEN.finditer(_LONG_FORMAT.sub(expand, pattern))
    )


def format_moment(moment: datetime, pattern: str, language: str = "en") -> str:
    """Write an aware datetime. An empty pattern is ISO with the offset."""
    spoken = language_named(language)
    tokens = tokens_of(pattern or DEFAULT_PATTERN, spoken)
    inflects = bool(spoken.months_after_day) and _has_month_after_day(tokens)
    return "".join(
        _spell(token, moment, spoken, inflects) if token else text for token, text in tokens
    )


def _has_month_after_day(tokens: tuple[tuple[str, str], ...]) -> bool:
    return _MONTH_AFTER_DAY.search("".join(token or " " for token, _ in tokens)) is not None


def _spell(token: str, moment: datetime, language: Language, inflects: bool) -> str:
    match token:
        case "MMM" | "MMMM":
            names = language.months_after_day if inflects else language.names
            return names[token][moment.month - 1]
        case "dd" | "ddd" | "dddd":
            return language.names[token][moment.isoweekday() % 7]
        case "A" | "a":
            half = "AM" if moment.hour < 12 else "PM"
            return half if token == "A" else half.lower()
        case "Z" | "ZZ":
            offset = moment.strftime("%z")
            return f"{offset[:3]}:{offset[3:5]}" if token == "Z" else offset[:5]
        case "z" | "zz":
            return moment.tzname() or ""
        case "DDD" | "DDDD":
            return str(_NUMBERS["DDD"](moment, language)).zfill(3 if token == "DDDD" else 1)
        case "YY" | "GG" | "gg":
            return f"{_NUMBERS[token[0]](moment, language) % 100:02}"
    if token[0] == "S":
        return f"{moment.microsecond // 1000:03}".ljust(len(token), "0")[: len(token)]
    if token[-1] == "o":
        return language.ordinal(_NUMBERS[token[:-1]](moment, language))
    return str(_NUMBERS[token[0]](moment, language)).zfill(len(token))


def shift(moment: datetime, unit: str, amount: float) -> datetime:
    """Add an amount of a unit to a date.

    Days and longer units keep the time on the clock; hours and shorter ones are elapsed time.
    """
    name = (
        _SHORT_UNITS.get(unit) or _SHORT_UNITS.get(unit.lower()) or unit.lower().removesuffix("s")
    )
    if name not in _UNITS:
        raise ValueError(f"unknown unit {unit[:20]!r}: use one of {'s, '.join(_UNITS)}s")
    try:
        if name in _SECONDS_IN:
            elapsed = timedelta(seconds=amount * _SECONDS_IN[name])
            return (moment.astimezone(UTC) + elapsed).astimezone(moment.tzinfo)
        if name in _DAYS_IN:
            days = _rounded(amount * _DAYS_IN[name])
            return on_the_clock(moment + timedelta(days)) if days else moment
        months = _rounded(amount * _MONTHS_IN[name])
        year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
        day = min(moment.day, monthrange(year, month + 1)[1])
        return on_the_clock(moment.replace(year, month + 1, day)) if months else moment
    except (OverflowError, ValueError):
        raise ValueError("the shifted date is outside the years 1 to 9999") from None


def _rounded(amount: float) -> int:
    return int(math.copysign(math.floor(abs(amount) + 0.5), amount))


def on_the_clock(moment: datetime) -> datetime:
    """Move a time that a clock change skips forward by the length of the gap."""
    return moment.astimezone(UTC).astimezone(moment.tzinfo)
