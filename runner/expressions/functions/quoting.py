"""Joining, quoting and escaping, which keep the author's text and outside data apart."""

import re
from itertools import dropwhile

from runner.expressions.function import function
from runner.expressions.values import Json, Value, join, pieces, show

_ESCAPES = {'"': r"\"", "'": r"\'", "\\": r"\\", "\n": r"\n", "\r": r"\r"} | {
    "\u2028": r"\u2028",
    "\u2029": r"\u2029",
}
_ESCAPE_TABLE = str.maketrans(_ESCAPES)
_UNESCAPES = {escaped: plain for plain, escaped in _ESCAPES.items() if plain != "\\"}
_ESCAPED = re.compile("|".join(map(re.escape, _UNESCAPES)))


def enclose(value: Value, quote: Value) -> str:
    mark = "'" if quote == r"\'" else quote
    return join((mark, value, mark))


@function("QUOTE", keeps_marks=True)
def quoted(text: Value, quote: Value = "'") -> Value:
    return enclose(text, quote or "'")


@function("ESCAPE", keeps_marks=True)
def escape(text: Value) -> Value:
    return join(
        piece.translate(_ESCAPE_TABLE)
        if isinstance(piece, str)
        else piece.changed(
            piece.verbatim if piece.is_json else piece.value, piece.text.translate(_ESCAPE_TABLE)
        )
        for piece in pieces(text)
    )


@function("UNESCAPE")
def unescape(text: Json) -> str:
    return _ESCAPED.sub(lambda match: _UNESCAPES[match[0]], show(text))


@function("CONCAT", keeps_marks=True)
def concat(*values: Value) -> Value:
    return join(values)


@function("CONCATWS", keeps_marks=True)
def concat_with_separator(separator: Value, *values: Value) -> Value:
    kept = dropwhile(lambda value: not show(value), values)
    return join([part for value in kept for part in (separator, value)][1:])
