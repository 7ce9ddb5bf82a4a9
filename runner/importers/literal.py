"""Spelling text so that a plan does not evaluate it."""

import re

from runner.expressions.values import Json

_CALL = re.compile(r"@\w+\(")
# A quote cannot stand between single quotes, nor can a backslash just before the closing one.
_PIECE = re.compile(r"'|\\+|[^']*[^'\\]")


def literal(value: Json) -> Json:
    """JSON whose every string and key evaluates to just what it is now."""
    if isinstance(value, dict):
        return {literal(key): literal(child) for key, child in value.items()}
    if isinstance(value, list):
        return [literal(child) for child in value]
    if isinstance(value, str) and _CALL.search(value):
        return f"@CONCAT({', '.join(map(_argument, _PIECE.findall(value)))})"
    return value


def _argument(piece: str) -> str:
    if piece == "'":
        return r"@UNESCAPE('\'')"
    return piece if piece.endswith("\\") else f"'{piece}'"
