"""Values as the store keeps them: JSON that holds their types and their marks, but no secret.

| Stored form | Value |
|---|---|
| Text, a number or a boolean | Itself, the author's |
| A list | The pieces of a text: text, `[value, escaped, *flags, folders]` or `{"secret": origin}` |
| `{"json": ...}` | Any other JSON of the author's |
| `{"list": [...]}`, `{"object": [[key, value], ...]}` | JSON with data in it |
| `{"value": ..., "missing": [...]}` | An `Incomplete` |
| `{"value": ..., "shown": ...}` | One with a secret's text in it, and how people see it |
| `{"value": ..., "is_partial": true}` | A shared value that its process did not finish making |

A piece's `folders` is left out if it has none.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

from runner.expressions.secrets import MASK, Secrets
from runner.expressions.values import (
    ExpressionError,
    Incomplete,
    Json,
    Origin,
    Outside,
    Piece,
    Text,
    Value,
    incomplete,
    is_data,
    join,
    pieces,
    typed,
)

_FLAGS = ("is_output", "is_json")


def to_stored(value: Value) -> Json:
    """Return a value's stored form. Raises `ExpressionError` for a secret with no origin."""
    match value:
        case Incomplete():
            return {"value": to_stored(value.value), "missing": list(value.missing)}
        case Text() | Outside():
            return [_stored_piece(piece) for piece in pieces(value)]
        case list() if is_data(value):
            return stored_list(map(to_stored, value))
        case dict() if is_data(value):
            return {"object": [[to_stored(key), to_stored(one)] for key, one in value.items()]}
        case list() | dict() | None:
            return {"json": value}
    return _as_json(value)


def outside_to_stored(value: Json) -> Json:
    """Return `to_stored(Outside(value))`, more quickly."""
    return [[_as_json(value), None]]


def stored_list(items: Iterable[Json]) -> Json:
    """Return the stored form of a list, given those of its items."""
    return {"list": list(items)}


def _as_json(value: Json) -> Json:
    return join([value]) if isinstance(value, float) and not math.isfinite(value) else value


def _stored_piece(piece: Piece) -> Json:
    if isinstance(piece, str):
        return piece
    if not piece.is_secret:
        flags = (flag for flag in _FLAGS if getattr(piece, flag))
        return [
            _as_json(piece.value),
            piece.escaped,
            *flags,
            *([piece.folders] if piece.folders else ()),
        ]
    if piece.origin is None:
        raise ExpressionError("a part of a secret cannot be stored")
    return {"secret": list(piece.origin)}


def from_stored(stored: Json, evaluate: Callable[[str], Value] | None = None) -> Value:
    """Return the value of a stored form. Without a way to `evaluate` origins, secrets are `***`."""
    match stored:
        case [list(piece)] if not isinstance(piece[0], str):  # a lone value keeps its JSON type
            return _piece(piece, evaluate)
        case list():
            return join(_piece(piece, evaluate) for piece in stored)
        case {"json": value}:
            return value
        case {"list": items}:
            return [from_stored(item, evaluate) for item in items]
        case {"object": items}:
            return {from_stored(key, evaluate): from_stored(one, evaluate) for key, one in items}
        case {"value": value}:
            return incomplete(from_stored(value, evaluate), stored.get("missing", ()))
    return stored


def _piece(stored: Json, evaluate: Callable[[str], Value] | None) -> Piece:
    if isinstance(stored, str):
        return stored
    if isinstance(stored, list):
        value, escaped, *flags = stored
        folders = tuple(flags.pop()) if flags and not isinstance(flags[-1], str) else ()
        is_output, is_json = (flag in flags for flag in _FLAGS)
        return Outside(value, escaped, is_output=is_output, is_json=is_json, folders=folders)
    origin = Origin(*stored["secret"])
    found = pieces(evaluate(origin.source)) if evaluate else ()
    piece = found[origin.piece] if origin.piece < len(found) else "" if evaluate else MASK
    return replace(
        Outside(piece) if isinstance(piece, str) else piece, is_secret=True, origin=origin
    )


def as_partial(stored: Json) -> Json:
    return {"value": stored, "is_partial": True}


def is_partial(stored: Json) -> bool:
    return isinstance(stored, dict) and "is_partial" in stored


def with_masked_copy(stored: Json, secrets: Secrets) -> Json:
    """Add how people are to see a stored value, if a secret's text is in it.

    A process can print a secret, and whoever reads the store later may not know that secret.
    """
    if not secrets.are_in(stored):
        return stored
    return {"value": stored, "shown": secrets.mask_all(shown(stored))}


def shown(stored: Json) -> Json:
    """Return a stored value as plain JSON, without the secrets that were known as it was stored."""
    match stored:
        case {"shown": masked}:
            return masked
        case {"value": value}:
            return shown(value)
        case {"list": items}:
            return [shown(item) for item in items]
    return typed(from_stored(stored))
