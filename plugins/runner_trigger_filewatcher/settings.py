"""A watcher's parameters, read and checked."""

import os
import re
from dataclasses import dataclass

from runner.sdk import ParameterError, Parameters, parse_duration
from runner.sdk.helpers.dated import DATE, DatedPattern
from runner.sdk.helpers.files import DEFAULT_SETTLE
from runner.sdk.helpers.globs import Glob, ignoring

CONDITIONS = ("add", "change", "unlink", "addDir", "unlinkDir")
DEFAULT_POLL = 2.0
_MIN_POLL = 0.05
_LIKE_A_DATE = re.compile(r"\{ *(date\b[^{},]*|[ymd_-]{4,}) *\}", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Settings:
    """The parameters of one `file-watcher` trigger."""

    file_name: str
    conditions: tuple[str, ...]
    ignore: tuple[Glob, ...] | None
    settle: float
    poll: float | None
    marker: str
    initial: bool
    shared: bool
    dated: DatedPattern | None
    """If `file_name` was written with `{date}`."""


def read_settings(parameters: Parameters) -> Settings:
    file_name = str(parameters["file_name"])
    if not file_name.strip() or "\0" in file_name:
        raise ParameterError("it must name a file, a folder or a pattern", "file_name")
    dated = None
    if DATE in file_name:
        dated = DatedPattern(file_name, parameters.get("date_format", "YYYYMMDD"))
        file_name = dated.glob
    elif found := _LIKE_A_DATE.search(file_name):
        message = f"{found[0]} would be taken literally: write {DATE}, and set date_format"
        raise ParameterError(message, "file_name")
    elif "date_format" in parameters:
        raise ParameterError(f"it has no effect, as file_name has no {DATE}", "date_format")
    Glob(file_name)
    ignore = parameters.get("ignore")
    return Settings(
        file_name=os.path.normpath(file_name),
        conditions=_conditions(parameters.get("condition", "add")),
        ignore=None if ignore is None else tuple(map(ignoring, _listed(ignore))),
        settle=parse_duration(parameters.get("settle", DEFAULT_SETTLE)),
        poll=_poll(parameters.get("poll", False)),
        marker=_marker(parameters.get("marker", "")),
        initial=parameters.get("initial", False),
        shared=parameters.get("shared", True),
        dated=dated,
    )


def _listed(written: str | list[str]) -> list[str]:
    return [written] if isinstance(written, str) else written


def _conditions(written: str | list[str]) -> tuple[str, ...]:
    spellings = {condition.lower(): condition for condition in CONDITIONS}
    asked = {one.lower() for one in _listed(written)}
    if not asked or not asked <= spellings.keys():
        raise ParameterError(f"{written!r} is not one of {', '.join(CONDITIONS)}", "condition")
    return tuple(spelt for lower, spelt in spellings.items() if lower in asked)


def _poll(written: bool | str | float) -> float | None:
    if written in ("true", "false") or isinstance(written, bool):
        return DEFAULT_POLL if written in (True, "true") else None
    try:
        seconds = parse_duration(written)
    except ValueError as error:
        raise ParameterError(str(error), "poll") from None
    if seconds < _MIN_POLL:
        raise ParameterError('it is under 50 ms: write a unit, as in "5s"', "poll")
    return seconds


def _marker(suffix: str) -> str:
    if not set(suffix).isdisjoint("/*?\0"):
        raise ParameterError('write the ending of the marker file, such as ".done"', "marker")
    return f".{suffix}" if suffix[:1].isalnum() else suffix
