"""What expressions evaluate to, and how data from outside stays marked on the way."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from itertools import takewhile
from typing import Any, TypeAlias

MAX_VALUE_BYTES = 16 * 2**20

Json: TypeAlias = Any
Value: TypeAlias = Any
"""The author's JSON, an `Outside`, or a `Text` that mixes the two."""


class ExpressionError(ValueError):
    """An expression cannot be compiled or evaluated."""


@dataclass(frozen=True, slots=True)
class Outside:
    """Data that the plan's author did not write: a request's, a file name, a process's output."""

    value: Json
    escaped: str | None = None
    """What `@ESCAPE` made of it. Languages that pass data out of band have no use for this."""

    @property
    def verbatim(self) -> str:
        return show(self.value)

    @property
    def text(self) -> str:
        return show(self.value) if self.escaped is None else self.escaped


Piece: TypeAlias = str | Outside


class Text(str):
    """A string that remembers which of its pieces came from outside.

    String methods return a plain `str`, which counts as the author's: take `pieces` first.
    """

    __slots__ = ("pieces",)
    pieces: tuple[Piece, ...]


def pieces(value: Value) -> tuple[Piece, ...]:
    """The author's strings and the outside data that make up a value, in order."""
    if isinstance(value, Text):
        return value.pieces
    return (value,) if isinstance(value, Outside) else (show(value),)


def join(values: Iterable[Value]) -> str:
    """Print values one after another. The result is a `Text` if any part is from outside."""
    parts = [piece for value in values for piece in pieces(value) if piece != ""]
    if all(isinstance(part, str) for part in parts):
        return "".join(parts)  # type: ignore[arg-type]
    text = Text("".join(part if isinstance(part, str) else part.text for part in parts))
    text.pieces = tuple(parts)
    return text


def authors_folder(value: Value) -> str:
    """The author's text before any outside data, up to and including its last slash."""
    leading = "".join(map(show, takewhile(lambda piece: isinstance(piece, str), pieces(value))))
    return leading[: leading.rfind("/") + 1]


def check_size(length: int) -> None:
    if length > MAX_VALUE_BYTES:
        raise ValueError(f"the result is larger than the {MAX_VALUE_BYTES >> 20} MB a value holds")


def is_outside(value: Value) -> bool:
    """Whether any part of a value, however deep, came from outside."""
    if isinstance(value, Outside | Text):
        return True
    if isinstance(value, dict):
        return any(map(is_outside, value)) or any(map(is_outside, value.values()))
    return isinstance(value, list) and any(map(is_outside, value))


def bare(value: Value) -> Json:
    """A value without its marks."""
    if isinstance(value, Outside):
        return value.value if value.escaped is None else value.escaped
    return str.__str__(value) if isinstance(value, Text) else value


def authored(value: Value, role: str) -> str:
    """The text of a value that selects something, which outside data may never do."""
    if is_outside(value):
        raise ExpressionError(f"a value from outside cannot choose {role}")
    return show(value)


def show(value: Value) -> str:
    """Print as JavaScript does, except that an object prints as JSON."""
    if type(value) is str:
        return value
    match value:
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case float():
            return _show_float(value)
        case Outside():
            return value.text
        case Text():
            return str.__str__(value)
        case list():
            return ",".join(map(show, value))
        case dict():
            return to_json(value)
    return str(value)


def _show_float(number: float) -> str:
    if math.isnan(number):
        return "NaN"
    if math.isinf(number):
        return "Infinity" if number > 0 else "-Infinity"
    if number == 0:
        return "0"
    shortest = Decimal(repr(number)).normalize()
    return f"{shortest:f}" if 1e-6 <= abs(number) < 1e21 else f"{shortest:e}"


def to_json(value: Json) -> str:
    """Compact JSON, as `JSON.stringify` writes it."""
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


_NUMBER = re.compile(r"[+-]?(?:\d+(\.\d*)?|(\.\d+))([eE][+-]?\d+)?", re.ASCII)


def as_number(value: Json) -> int | float | None:
    """The number that a value is or spells. Whole numbers stay exact, so long ids compare right."""
    if type(value) in (int, float):
        return value  # type: ignore[no-any-return]
    match = _NUMBER.fullmatch(value.strip()) if isinstance(value, str) else None
    if match is None:
        return None
    return float(match[0]) if match.lastindex or len(match[0]) > 300 else int(match[0])


def whole_number(value: Value, role: str) -> int:
    """A count or position. Decimals are cut off, as in JavaScript."""
    number = as_number(bare(value))
    if number is None or (isinstance(number, float) and not math.isfinite(number)):
        raise ValueError(f"{role} must be a number, not {show(value)[:40]!r}")
    return int(number)


def comparable(left: Json, right: Json) -> tuple[Any, Any]:
    """Two values as numbers if both are numeric, else as text."""
    numbers = as_number(left), as_number(right)
    return (show(left), show(right)) if None in numbers else numbers


def to_stored(text: str) -> Json:
    """An evaluated string as JSON that keeps its marks."""
    if isinstance(text, Text):
        return [part if isinstance(part, str) else _stored_piece(part) for part in text.pieces]
    return text


def _stored_piece(piece: Outside) -> Json:
    is_json = not isinstance(piece.value, float) or math.isfinite(piece.value)
    return [piece.value if is_json else piece.verbatim, piece.escaped]


def from_stored(stored: Json) -> str:
    if isinstance(stored, str):
        return stored
    return join(part if isinstance(part, str) else Outside(*part) for part in stored)


def flatten(value: Json, prefix: str = "") -> dict[str, Json]:
    """The leaves of nested data, named by their keys and indexes joined with `_`."""
    leaves: dict[str, Json] = {}

    def visit(node: Json, name: str) -> None:
        if isinstance(node, dict | list):
            for key, child in node.items() if isinstance(node, dict) else enumerate(node):
                visit(child, f"{name}_{key}" if name else str(key))
        else:
            leaves[name] = node

    visit(value, prefix)
    return leaves
