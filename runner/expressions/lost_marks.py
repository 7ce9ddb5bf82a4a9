"""Noticing that a plugin turned outside data into a plain string, and then trusted that string.

Python lets no class mark the result of an f-string. So `Text` records where it was formatted, and
the functions that tell the author's text from outside data look for what was recorded. A match by
content can be chance, so the daemon only warns. The test kit raises.
"""

import contextlib
import re
import sys
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from functools import cache
from types import FrameType
from typing import NamedTuple

_MAX_SUSPECTS = 16
_MIN_LENGTH = 4
"""Anything shorter would too often be part of the author's text by chance."""
_MAX_LENGTH = 200
_WORD = re.compile(r"[\w.~-]*")
_TRUSTED_PACKAGES = {"runner", *sys.stdlib_module_names}


class LostMarkError(AssertionError):
    """In a test, outside data was passed on as the author's text."""


class _Suspect(NamedTuple):
    text: str
    cause: str


suspects: ContextVar[tuple[_Suspect, ...]] = ContextVar("suspects", default=())
"""The outside data that the current task may hold without its marks."""
_raises: ContextVar[bool] = ContextVar("raises", default=False)


def record(text: str, caller: FrameType) -> None:
    """Note that `caller` made a plain string of text that holds outside data."""
    package = caller.f_globals.get("__name__", "").partition(".")[0]
    if len(text) >= _MIN_LENGTH and package not in _TRUSTED_PACKAGES:
        cause = f"the f-string, format() or str() at {caller.f_code.co_filename}:{caller.f_lineno}"
        if (suspect := _Suspect(text[:_MAX_LENGTH], cause)) not in suspects.get():
            suspects.set((suspect, *suspects.get()[: _MAX_SUSPECTS - 1]))


def check(text: str) -> None:
    """Report a string that counts as the author's, if it holds what was recorded."""
    if cause := next((one.cause for one in suspects.get() if one.text in text), None):
        message = (
            f"outside data seems to have lost its mark in {cause}, and now counts as the"
            " plan author's text: build the string with + or runner.sdk.join"
        )
        if _raises.get():
            raise LostMarkError(message)
        _warn_once(message)


@contextlib.contextmanager
def raising(outside_texts: Iterable[str]) -> Iterator[None]:
    """Make `check` raise `LostMarkError`, and look for these texts however they lost their marks.

    One that is a plain word is left out, since it looks the same once it has been escaped.
    """
    known = tuple(
        _Suspect(text, "str.join, a regular expression or a library")
        for text in outside_texts
        if len(text) >= _MIN_LENGTH and not _WORD.fullmatch(text)
    )
    suspects_before, raises_before = suspects.set(known), _raises.set(True)
    try:
        yield
    finally:
        suspects.reset(suspects_before)
        _raises.reset(raises_before)


@cache
def _warn_once(message: str) -> None:
    import logging

    logging.getLogger("runner.plugins").warning(message)
