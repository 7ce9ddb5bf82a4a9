"""What an expression can see while it is evaluated."""

import os
import time
from collections.abc import Callable, Iterable
from datetime import tzinfo
from itertools import islice
from typing import Self

from runner.expressions.secrets import Secrets, is_secret_name
from runner.expressions.values import (
    Incomplete,
    Origin,
    Outside,
    Value,
    without_final_newlines,
)

ENV_PREFIX = "ENV_"
_ENV_CALL = "@ENV("
_RESULT_CALL = "@RESULT("
_MAX_NAMES_COMPARED = 2000


class Scope:
    """The environment and the clock. Subclasses add the values of a plan or a run."""

    def __init__(self, secrets: Secrets, zone: tzinfo) -> None:
        self.secrets = secrets
        self.zone = zone
        self.now = time.time()
        self.scheduled_at = self.now
        self.missing: list[str] = []
        """What was read but not found, in order: names, and calls of `@ENV` and `@RESULT`."""
        self._trims_output = False
        self._leader: Scope | None = None

    def follow(self, other: "Scope") -> None:
        """Take part in another scope's evaluation: its run, its clock and its missing values."""
        self._leader = other
        self.secrets, self.missing = other.secrets, other.missing
        self.now, self.scheduled_at = other.now, other.scheduled_at

    def trimming(self) -> Self:
        """Return the scope in which a process's output is read without its final newlines."""
        if self._trims_output:
            return self
        trimming = object.__new__(type(self))
        trimming.__dict__ = self.__dict__ | {"_trims_output": True}
        return trimming

    # What subclasses provide

    def value(self, name: str) -> Value:
        """The value of that name, or None if it is missing."""
        return self._variable(name[4:]) if name.startswith(ENV_PREFIX) else None

    def result(self, path: str) -> Value:
        """A process's result or the part of it at a path, or None if it is missing."""
        return self._leader.result(path) if self._leader else None

    def names(self, like: str) -> Iterable[str]:
        """The names that could have been meant by one that is missing."""
        return self._leader.names(like) if self._leader else ()

    def has_declared_type(self, name: str) -> bool:
        """Whether a value is a parameter or an item, or a part of one."""
        return self._leader is not None and self._leader.has_declared_type(name)

    def why_missing(self, name: str) -> str | None:
        """Why there is no value of this name, if it is no misspelling."""
        return self._leader.why_missing(name) if self._leader else None

    def why_no_result(self, path: str) -> str:
        return self._leader.why_no_result(path) if self._leader else "there is no run here"

    def calendar(self) -> Callable[[float], bool] | None:
        """Tells whether the chain's calendars allow an instant. None if it has no calendars."""
        return self._leader.calendar() if self._leader else None

    def has_enable_calendar(self) -> bool:
        """Whether the chain's calendars list the times that are allowed."""
        return self._leader is not None and self._leader.has_enable_calendar()

    # What functions call. Each gives empty text for what is missing, and notes it.

    def read(self, name: str) -> Value:
        return self._found(self.value(name), name)

    def read_variable(self, name: str) -> Value:
        return self._found(self._variable(name), f"{_ENV_CALL}{name})")

    def read_result(self, path: str) -> Value:
        return self._found(self.result(path), f"{_RESULT_CALL}{path})")

    def completed(self, value: Value) -> Value:
        """Return a value that was evaluated earlier, and note what was missing then."""
        if not isinstance(value, Incomplete):
            return value
        self.missing += value.missing
        return value.value

    def explain_missing(self, missing: str) -> str:
        """Say what an entry of `missing` lacks, and what to do about it."""
        if missing.startswith(_RESULT_CALL):
            return f"{missing} is missing: {self.why_no_result(missing[len(_RESULT_CALL) : -1])}"
        is_call = missing.startswith(_ENV_CALL)
        if is_call or missing.startswith(ENV_PREFIX):
            name = missing[len(_ENV_CALL) : -1] if is_call else missing.removeprefix(ENV_PREFIX)
            problem = f"the environment variable {name} is not set{_hint(name, os.environ)}"
        elif reason := self.why_missing(missing):
            problem = f"the value {missing!r} is missing: {reason}"
        else:
            problem = f"the value {missing!r} is missing{_hint(missing, self.names(missing))}"
        call = missing if is_call else f"@GV({missing})"
        return f"{problem}; if it may be empty, write @IFNULL({call}, '')"

    def _found(self, value: Value, name: str) -> Value:
        if value is None:
            self.missing.append(name)
            return ""
        is_trimmed = self._trims_output and type(value) is not str
        return without_final_newlines(value) if is_trimmed else value

    def _variable(self, name: str) -> Value:
        text = os.environ.get(name)
        if text and (name in self.secrets.variables or is_secret_name(name)):
            self.secrets.root.add(text)
            return Outside(text, is_secret=True, origin=Origin(f"{_ENV_CALL}'{name}')"))
        return text


def nearest(name: str, known: Iterable[str], cutoff: float = 0.7) -> str | None:
    """Return the known name that is most like this one in any case, if one is close enough."""
    import difflib

    options = {one.casefold(): one for one in islice(known, _MAX_NAMES_COMPARED) if len(one) < 200}
    matches = difflib.get_close_matches(name.casefold(), options, n=1, cutoff=cutoff)
    return options[matches[0]] if matches else None


def _hint(name: str, known: Iterable[str]) -> str:
    return f" (did you mean {match!r}?)" if (match := nearest(name, known)) else ""
