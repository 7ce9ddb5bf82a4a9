"""Regular expressions as JavaScript spells them, with a limit on the time that they take."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, TypeAlias

from runner.expressions.values import ExpressionError, Value, check_size, pieces, show

if TYPE_CHECKING:
    import regex

Pattern: TypeAlias = "regex.Pattern[str]"
Match: TypeAlias = "regex.Match[str]"

TIME_LIMIT = 0.25
"""The seconds that one use of a pattern may take. A long text adds `_TIME_PER_CHARACTER`."""
_TIME_PER_CHARACTER = 2e-7
_FLAGS = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "g": 0, "u": 0}
_WITH_FLAGS = re.compile(rf"/(.*)/([{''.join(_FLAGS)}]+)", re.DOTALL)
_SYNTAX = re.compile(r"\\k<\w+>|\\.|\[(?:[^\]\\]|\\.)*+\]|\(\?<(?![=!])|\$", re.DOTALL)
_ASCII_ONLY = {f"\\{letter}": f"(?a:\\{letter})" for letter in "bBdDwW"}
_ASCII_RANGES = {r"\d": "0-9", r"\d-": r"0-9\-", r"\w": "A-Za-z0-9_", r"\w-": r"A-Za-z0-9_\-"}
_ESCAPE_IN_CLASS = re.compile(r"\\[dw]-|\\.", re.DOTALL)
_REFERENCE = re.compile(r"\$([$&`']|[0-9]{1,2}|<\w+>)")


@lru_cache(maxsize=512)
def compile_pattern(pattern: str, flags: str = "") -> Pattern:
    import regex

    def translate(match: re.Match[str]) -> str:
        token = match[0]
        if token == "$" and "m" not in flags:
            return r"\Z"  # Python's `$` would let a trailing newline through a guard
        if token.startswith(r"\k<"):
            return f"(?P={token[3:-1]})"
        if token == "[^]":
            return "(?s:.)"
        if token.startswith("["):
            return _ESCAPE_IN_CLASS.sub(lambda one: _ASCII_RANGES.get(one[0], one[0]), token)
        return "(?P<" if token == "(?<" else _ASCII_ONLY.get(token, token)

    if unknown := set(flags) - set(_FLAGS):
        raise ExpressionError(f"unknown regular expression flag {min(unknown)!r}")
    try:
        return regex.compile(_SYNTAX.sub(translate, pattern), sum(_FLAGS[f] for f in set(flags)))
    except (regex.error, OverflowError, RecursionError) as error:
        raise ExpressionError(f"bad regular expression {pattern!r}: {error}") from None


def compile_match(written: str) -> Pattern:
    """Compile `pattern` or `/pattern/flags`. Without flags, slashes are part of the pattern."""
    match = _WITH_FLAGS.fullmatch(written)
    return compile_pattern(match[1], match[2]) if match else compile_pattern(written)


def is_found(pattern: Pattern, text: str) -> bool:
    try:
        return pattern.search(text, timeout=_time_limit(text), concurrent=True) is not None
    except TimeoutError:
        raise _too_slow(text) from None


def _time_limit(text: str) -> float:
    return TIME_LIMIT + _TIME_PER_CHARACTER * len(text)


def _too_slow(text: str) -> ExpressionError:
    return ExpressionError(
        f"a regular expression took over {_time_limit(text):.2g} s on {len(text)} characters:"
        " anchor it with ^, and avoid nested repeats such as (a+)+"
    )


def substitute(pattern: Pattern, new: Value, text: str, *, every: bool) -> str:
    """Replace matches. `$1` and its kin count only in the parts of `new` that the author wrote."""
    parts: list[str | Callable[[Match], str]] = []
    for piece in pieces(new):
        split = _REFERENCE.split(piece) if isinstance(piece, str) else [show(piece)]
        parts += [_reference(pattern, part) if at % 2 else part for at, part in enumerate(split)]
    size = len(text)

    def replacement(match: Match) -> str:
        nonlocal size
        result = "".join([part if isinstance(part, str) else part(match) for part in parts])
        size += len(result) - len(match[0])
        check_size(size)
        return result

    try:
        return pattern.sub(replacement, text, count=0 if every else 1, timeout=_time_limit(text))
    except TimeoutError:
        raise _too_slow(text) from None


def _reference(pattern: Pattern, name: str) -> str | Callable[[Match], str]:
    match name:
        case "$":
            return "$"
        case "&":
            return lambda match: match[0]
        case "`":
            return lambda match: match.string[: match.start()]
        case "'":
            return lambda match: match.string[match.end() :]
    if name[1:-1] in pattern.groupindex:
        return lambda match: match[name[1:-1]] or ""
    if name.isdigit():  # with fewer than 12 groups, $12 is the first group and then a 2
        group, rest = (name, "") if int(name) <= pattern.groups else (name[0], name[1:])
        if 0 < int(group) <= pattern.groups:
            return lambda match: (match[int(group)] or "") + rest
    return f"${name}"
