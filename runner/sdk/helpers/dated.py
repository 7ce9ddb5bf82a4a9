"""Patterns of paths that hold a date: `inbox/bank-{date}.csv`."""

import os
import re
from datetime import datetime
from functools import lru_cache

from runner.sdk import schema
from runner.sdk.helpers.globs import Glob, escape
from runner.sdk.plugin import ParameterError

DATE = "{date}"
DATE_FORMAT = schema.text(
    "How {date} is written, in YYYY, YY, MM, DD, HH, mm, ss. Default: YYYYMMDD."
)

_TOKENS = {"YYYY": "%Y", "YY": "%y", "MM": "%m", "DD": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}
_UNITS = ("YY", "MM", "DD", "HH", "mm", "ss")
_PARTS = re.compile(r"(YYYY|YY|MM|DD|HH|mm|ss)|([^A-Za-z%*?\[\]{}]|T)")


class DatedPattern:
    """A pattern with `{date}` in it. Its dates are times on the wall, with no zone."""

    def __init__(self, written: str, date_format: str = "YYYYMMDD") -> None:
        parts = _PARTS.findall(date_format)
        self.units = sorted((token[-2:] for token, _ in parts if token), key=_UNITS.index)
        """The tokens that the format has, from `YY` down."""
        is_whole = len(self.units) > 1 and tuple(self.units) == _UNITS[: len(self.units)]
        if not is_whole or "".join(map("".join, parts)) != date_format:
            raise ParameterError(
                "write it with YYYY or YY, MM, and optionally DD, HH, mm and ss,"
                f" each once and with no unit skipped, as in YYYY-MM-DD, not {date_format!r}",
                "date_format",
            )
        self._written = os.path.normpath(written)
        self._format = "".join(_TOKENS.get(token, literal) for token, literal in parts)
        digits = "".join(r"[0-9]" * len(token) or re.escape(literal) for token, literal in parts)
        self._spelling = re.compile(f"(?=({digits}))")
        self.glob = self._written.replace(
            DATE, "".join("?" * len(t) or other for t, other in parts)
        )
        """An ordinary pattern that matches these paths, and some that hold no date."""
        self.date_of = lru_cache(maxsize=2**16)(self._date_of)

    def for_date(self, date: datetime) -> str:
        """Return the pattern of one date's files."""
        return self._written.replace(DATE, date.strftime(self._format))

    def _date_of(self, path: str) -> datetime | None:
        """Return the date in a path, or None if the path does not match or the date is none."""
        path = os.path.normpath(path)

        def is_within_a_number(found: re.Match[str]) -> bool:
            start, end = found.span(1)
            return path[:start][-1:].isdigit() or path[end : end + 1].isdigit()

        for found in sorted(self._spelling.finditer(path), key=is_within_a_number):
            try:
                date = datetime.strptime(found[1], self._format)
            except ValueError:
                continue
            pattern = self._written.replace(DATE, "/".join(map(escape, found[1].split("/"))))
            if date.year in range(1970, 3000) and Glob(pattern).matches(path.split("/")):
                return date
        return None
