"""Dates, written with Moment's tokens."""

from calendar import monthrange
from datetime import datetime

from runner.expressions.function import function
from runner.expressions.scope import Scope
from runner.expressions.values import Json, as_number, show
from runner.timing.moment import format_moment, shift
from runner.timing.moment_parsing import parse_moment

_DEFAULT_FORMAT = "YYYYMMDD"
_INVALID = "Invalid date"


def _now(scope: Scope) -> datetime:
    return datetime.fromtimestamp(scope.now, scope.zone)


def _read(scope: Scope, date: Json, pattern: Json, language: Json) -> datetime | None:
    if show(date) == "":
        return _now(scope)
    return parse_moment(show(date), show(pattern) or _DEFAULT_FORMAT, _now(scope), show(language))


def _shifted(moment: datetime, unit: Json, amount: Json) -> datetime:
    if show(unit) == "":
        return moment
    number = 1 if show(amount) == "" else as_number(amount)
    if number is None:
        raise ValueError(f"the amount must be a number, not {show(amount)[:40]!r}")
    return shift(moment, show(unit), number)


def _write(moment: datetime, pattern: Json, language: Json, upper: Json) -> str:
    text = format_moment(moment, show(pattern), show(language))
    return text if show(upper) in ("", "false") else text.upper()


@function("GETDATE")
def current_date(
    scope: Scope,
    format: Json = "",
    language: Json = "",
    unit: Json = "",
    amount: Json = "",
    upper: Json = "",
) -> str:
    return _write(_shifted(_now(scope), unit, amount), format, language, upper)


@function("DATEFORMAT")
def reformat_date(
    scope: Scope,
    date: Json,
    input_format: Json = "",
    format: Json = "",
    language: Json = "",
    unit: Json = "",
    amount: Json = "",
    upper: Json = "",
) -> str:
    moment = _read(scope, date, input_format, language)
    if moment is None:
        return _INVALID
    pattern = format or input_format or _DEFAULT_FORMAT
    return _write(_shifted(moment, unit, amount), pattern, language, upper)


@function("LASTDAY")
def end_of_month(
    scope: Scope,
    date: Json = "",
    input_format: Json = "",
    format: Json = "",
    language: Json = "",
    upper: Json = "",
) -> str:
    moment = _read(scope, date, input_format, language)
    if moment is None:
        return _INVALID
    _, last_day = monthrange(moment.year, moment.month)
    end = moment.replace(day=last_day, hour=23, minute=59, second=59, microsecond=999_000)
    return _write(end, format or input_format or _DEFAULT_FORMAT, language, upper)
