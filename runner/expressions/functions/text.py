"""Changing, cutting and searching text."""

import math
import re

from runner.expressions.function import function, made_from
from runner.expressions.patterns import compile_pattern, substitute
from runner.expressions.values import (
    Json,
    Value,
    authored,
    check_size,
    map_pieces,
    show,
    to_json,
    whole_number,
)

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#39;"}
_ENTITY_TABLE = str.maketrans(_ENTITIES)
_CHARACTERS = {entity: character for character, entity in _ENTITIES.items()}
_LINE_END = re.compile(r"\r?\n")
_ENTITY = re.compile("|".join(_CHARACTERS))
# What JavaScript trims. It includes the byte order mark, which Python would leave.
_BLANKS = (
    "\t\n\v\f\r \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)


@function("UPPER", keeps_marks=True)
def upper(text: Value) -> Value:
    return map_pieces(text, str.upper)


@function("LOWER", keeps_marks=True)
def lower(text: Value) -> Value:
    return map_pieces(text, str.lower)


@function("TRIM")
def trim(text: Json) -> str:
    return show(text).strip(_BLANKS)


@function("LTRIM")
def trim_left(text: Json) -> str:
    return show(text).lstrip(_BLANKS)


@function("RTRIM")
def trim_right(text: Json) -> str:
    return show(text).rstrip(_BLANKS)


def _padding(text: str, length: Json, pad: str) -> str:
    wanted = whole_number(length, "the length")
    check_size(wanted)
    missing = wanted - len(text)
    return (pad * (missing // len(pad) + 1))[:missing] if pad and missing > 0 else ""


@function("LPAD")
def pad_left(text: Json, length: Json, pad: Json = " ") -> str:
    return _padding(show(text), length, show(pad)) + show(text)


@function("RPAD")
def pad_right(text: Json, length: Json, pad: Json = " ") -> str:
    return show(text) + _padding(show(text), length, show(pad))


@function("LENGTH")
def length_of(value: Json) -> int:
    return len(value if isinstance(value, list) else show(value))


@function("SPLIT")
def split(text: Json, separator: Json = "") -> list[str]:
    parts = show(text).split(show(separator)) if show(separator) else _LINE_END.split(show(text))
    return [part for part in parts if part]


@function("CHARCODE")
def character_code(text: Json) -> float:
    return ord(first) if (first := show(text)[:1]) else math.nan


@function("SUBSTR")
def substring(text: Json, start: Json, count: Json = "") -> str:
    rest = show(text)[whole_number(start, "the start") :]
    return rest if count == "" else rest[: max(0, whole_number(count, "the count"))]


@function("REPLACE", keeps_marks=True)
def replace(text: Value, find: Value, new: Value, flags: Value = "") -> Value:
    if letters := authored(flags, "the flags of a regular expression"):
        pattern = compile_pattern(authored(find, "a regular expression"), letters)
        result = substitute(pattern, new, show(text), every="g" in letters)
    else:
        result = show(text).replace(show(find), show(new), 1)
    return made_from((text, find, new), result)


@function("INCLUDES")
def includes(within: Json, sought: Json) -> bool:
    return _position(within, sought) >= 0


@function("INDEXOF")
def index_of(within: Json, sought: Json) -> int:
    return _position(within, sought)


def _position(within: Json, sought: Json) -> int:
    text = show(sought)
    if isinstance(within, list):
        return next((at for at, item in enumerate(within) if show(item) == text), -1)
    return show(within).find(text)


@function("HTMLESCAPE")
def escape_html(text: Json) -> str:
    return show(text).translate(_ENTITY_TABLE)


@function("HTMLUNESCAPE")
def unescape_html(text: Json) -> str:
    return _ENTITY.sub(lambda match: _CHARACTERS[match[0]], show(text))


@function("STRINGIFY", "JSONSTRINGIFY")
def stringify(value: Json) -> str:
    if value == "":
        raise ValueError("the value is empty or not set")
    return to_json(value)
