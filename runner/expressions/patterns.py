"""Regular expressions as JavaScript spells them."""

import re
from functools import lru_cache

from runner.expressions.values import ExpressionError

_FLAGS = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "g": 0, "u": 0}
_WITH_FLAGS = re.compile(rf"/(.*)/([{''.join(_FLAGS)}]+)", re.DOTALL)
_SYNTAX = re.compile(r"\\k<\w+>|\\.|\[(?:[^\]\\]|\\.)*+\]|\(\?<(?![=!])|\$", re.DOTALL)
_ASCII_CLASSES = {r"\d": "[0-9]", r"\D": "[^0-9]", r"\w": "[A-Za-z0-9_]", r"\W": "[^A-Za-z0-9_]"}


@lru_cache(maxsize=512)
def compile_pattern(pattern: str, flags: str = "") -> re.Pattern[str]:
    def translate(match: re.Match[str]) -> str:
        token = match[0]
        if token == "$" and "m" not in flags:
            return r"\Z"  # Python's `$` would let a trailing newline through a guard
        if token.startswith(r"\k<"):
            return f"(?P={token[3:-1]})"
        return "(?P<" if token == "(?<" else _ASCII_CLASSES.get(token, token)

    if unknown := set(flags) - set(_FLAGS):
        raise ExpressionError(f"unknown regular expression flag {min(unknown)!r}")
    try:
        return re.compile(_SYNTAX.sub(translate, pattern), sum(_FLAGS[f] for f in set(flags)))
    except (re.error, OverflowError, RecursionError) as error:
        raise ExpressionError(f"bad regular expression {pattern!r}: {error}") from None


def compile_match(written: str) -> re.Pattern[str]:
    """`pattern` or `/pattern/flags`. Without flags, slashes are part of the pattern."""
    match = _WITH_FLAGS.fullmatch(written)
    return compile_pattern(match[1], match[2]) if match else compile_pattern(written)
