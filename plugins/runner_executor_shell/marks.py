"""Text with marks where something is filled in later.

A mark is a name between two NULs, which no command can hold. The name says where the text comes
from: `3` is the fourth outside value, `$x` a variable, and `<` standard input. A leading `~` means
that a program has worked on it, so only something made from it is left.
"""

import re

VARIABLE = "RUNNER_VALUE_{}"
"""Holds an outside value, counting from 1."""

MARK = re.compile(r"\0([^\0]*)\0")
_LEADING = re.compile(r"(?:\0[^\0]*\0)*")


def mark(source: object) -> str:
    return f"\0{source}\0"


STDIN = mark("<")
UNKNOWN = mark("?")
"""The output of a program."""
NUMBER = mark("#")
"""A number that the shell or a program has worked out."""
SPLIT = mark("*")
"""Follows an expansion without quotes, which may become any number of words."""


def is_literal(text: str) -> bool:
    return "\0" not in text


def sources(text: str) -> list[str]:
    return text.split("\0")[1::2]


def leading(text: str) -> str:
    """The marks that a text starts with."""
    return _LEADING.match(text)[0]  # type: ignore[index]


def made_from(text: str) -> str:
    """What a program prints, given that it had this text."""
    names = dict.fromkeys(name.lstrip("~") for name in sources(text))
    return "".join(mark(f"~{name}") for name in names if name not in "?#*") + UNKNOWN
