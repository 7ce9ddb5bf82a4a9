"""Mistakes in the files, gathered so that all are reported at once."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

from runner.plan.source.positions import Place
from runner.sdk.plugin import Keys, ParameterError

_MAX_REPORTED = 200
_MAX_COMPARED = 2000


@dataclass(frozen=True)
class Problem:
    """An error or a warning, with the file, line and keys where it is."""

    file: str
    line: int | None
    path: str
    message: str
    is_error: bool = True

    def __str__(self) -> str:
        where = f"{self.file}:{self.line}" if self.line else self.file
        parts = (where, "error" if self.is_error else "warning", self.path, self.message)
        return ": ".join(part for part in parts if part)


class PlanError(Exception):
    """The error for files that cannot be used. `problems` has the warnings too."""

    def __init__(self, problems: Iterable[Problem], *, is_temporary: bool = False) -> None:
        self.problems = list(problems)
        self.is_temporary = is_temporary
        """Whether it may pass with no change to the files, as when a server is down."""
        super().__init__("\n".join(map(str, self.problems)))


class Problems:
    """The errors and warnings of one load."""

    def __init__(self) -> None:
        self.error_count = 0
        self._warning_count = 0
        self._temporary_count = 0
        self._found: dict[Problem, None] = {}

    @property
    def count(self) -> int:
        return self.error_count + self._warning_count

    def add(self, problem: Problem, *, is_temporary: bool = False) -> None:
        self.error_count += problem.is_error
        self._temporary_count += is_temporary
        self._found[problem] = None

    def error(self, place: Place, message: str, *, is_temporary: bool = False) -> None:
        if self.error_count == _MAX_REPORTED:
            self.add(Problem("", None, "", "too many mistakes: fix these to see the rest"))
            self.raise_errors()
        self.add(_located(place, message, is_error=True), is_temporary=is_temporary)

    def warning(self, place: Place, message: str) -> None:
        self._warning_count += 1
        if self._warning_count <= _MAX_REPORTED:
            self.add(_located(place, message, is_error=False))

    @contextmanager
    def at(self, place: Place) -> Iterator[None]:
        """Report a `ValueError` in the block as an error at this place, and go on."""
        try:
            yield
        except ValueError as error:
            self.error(place.below(keys_of(error)), str(error))

    def all(self) -> list[Problem]:
        """Return the warnings, then the errors. An error hides the warnings at its place."""
        errors = {(one.file, one.path) for one in self._found if one.is_error and one.path}
        shown = (p for p in self._found if p.is_error or (p.file, p.path) not in errors)
        return sorted(shown, key=lambda p: (p.is_error, not p.file, p.file, p.line or 0))

    def raise_errors(self) -> None:
        if self.error_count:
            raise PlanError(self.all(), is_temporary=self._temporary_count == self.error_count)


def keys_of(error: Exception) -> Keys:
    """Return the keys that lead to what an error is about, if it names any."""
    return error.keys if isinstance(error, ParameterError) else ()


def _located(place: Place, message: str, *, is_error: bool) -> Problem:
    place = place.as_written()
    source = place.source
    return Problem(source.name, source.line_of(place.keys), place.describe(), message, is_error)


def nearest(name: str, known: Iterable[str], cutoff: float = 0.7) -> str | None:
    """Return the known name that is most like this one, if any is close enough."""
    by_lower_case = {option.lower(): option for option in islice(known, _MAX_COMPARED)}
    matches = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[matches[0]] if matches else None


def unknown(what: str, name: str, known: Iterable[str], otherwise: str = "") -> str:
    """Return a message such as `unknown executor 'shel': did you mean 'shell'?`."""
    options = list(islice(known, _MAX_COMPARED))
    if match := nearest(name, options):
        return f"unknown {what} {name!r}: did you mean {match!r}?"
    listed = f"known are {', '.join(sorted(options))}" if 0 < len(options) <= 12 else ""
    hints = "; ".join(hint for hint in (listed, otherwise) if hint)
    return f"unknown {what} {name!r}" + (f": {hints}" if hints else "")
