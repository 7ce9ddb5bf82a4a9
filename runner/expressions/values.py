"""What expressions evaluate to, and how data from outside stays marked on the way."""

import json
import math
import re
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import accumulate, pairwise, takewhile
from typing import Any, NamedTuple, SupportsIndex, TypeAlias

from runner.expressions import lost_marks

MAX_VALUE_BYTES = 16 * 2**20

Json: TypeAlias = Any
Value: TypeAlias = Any
"""The author's JSON, an `Outside`, or a `Text` that mixes the two."""


class ExpressionError(ValueError):
    """An expression cannot be compiled or evaluated."""


class Origin(NamedTuple):
    """How to get a secret again: an expression, and which piece of its result the secret is."""

    source: str
    piece: int = 0


@dataclass(frozen=True, slots=True)
class Outside:
    """Data that the plan's author did not write: a request's, a process's output, a secret."""

    value: Json
    escaped: str | None = None
    """What `@ESCAPE` made of it. Languages that pass data out of band have no use for this."""
    is_secret: bool = False
    """A secret is data too, but its owner chose it, so it may name a host, a URL or a file."""
    is_output: bool = False
    """Whether a process printed it. If so, it loses its final newlines where it is an argument."""
    is_json: bool = False
    """Whether its text is JSON: a list then prints as JSON, and text stands for what it spells."""
    origin: Origin | None = field(default=None, compare=False)
    """What the store keeps in place of a secret."""
    folders: tuple[str, ...] = field(default=(), compare=False)
    """Those of the trigger that gave it. The author wrote them, so as a path it may lie in one."""

    @property
    def verbatim(self) -> str:
        is_json_list = self.is_json and isinstance(self.value, list)
        return to_json(self.value) if is_json_list else show(self.value)

    @property
    def text(self) -> str:
        return self.verbatim if self.escaped is None else self.escaped

    def changed(self, value: Json, escaped: str | None = None) -> "Outside":
        """Return other data from the same source."""
        return Outside(value, escaped, self.is_secret, self.is_output, folders=self.folders)


Piece: TypeAlias = str | Outside


class _DataList(list[Value]):
    __slots__ = ()


class _DataDict(dict[str, Value]):
    __slots__ = ()


def printed_as_data(value: Value) -> Value:
    """Return a list or an object that is data when printed whole, while its parts keep their marks.

    So a parameter suits `IN (...)` or a JSON body whoever gave it, and its items may still choose.
    """
    if isinstance(value, list):
        return _DataList(value)
    return _DataDict(value) if isinstance(value, dict) else value


def _trimming(method: Callable[..., str], *, at_start: bool) -> Any:
    """Make the `Text` version of a `str` method that removes characters from one end."""

    def trim(text: "Text", *arguments: Any) -> str:
        length = len(method(text, *arguments))
        return _cut(text, len(text) - length, len(text)) if at_start else _cut(text, 0, length)

    return trim


def _splitting(method: Callable[..., list[str]]) -> Any:
    """Make the `Text` version of `str.split` or `str.rsplit`."""

    def split(text: "Text", sep: str | None = None, maxsplit: SupportsIndex = -1) -> list[str]:
        parts, at = [], 0
        for part in method(text, sep, maxsplit):
            at = text.index(part, at) if sep is None else at
            parts.append(_cut(text, at, at + len(part)))
            at += len(part) + len(sep or "")
        return parts

    return split


def _partitioning(method: Callable[..., tuple[str, str, str]]) -> Any:
    """Make the `Text` version of `str.partition` or `str.rpartition`."""

    def partition(text: "Text", separator: str) -> tuple[str, ...]:
        edges = accumulate(map(len, method(text, separator)), initial=0)
        return tuple(_cut(text, start, stop) for start, stop in pairwise(edges))

    return partition


def _rewriting(method: Callable[..., str]) -> Any:
    """Make the `Text` version of a `str` method that changes characters.

    It is applied to each piece. If that gives another result, all of the result is data.
    """

    def rewrite(text: "Text", *arguments: Any, **keywords: Any) -> str:
        result = method(text, *arguments, **keywords)
        if result == text:
            return text
        if not any(map(is_data, arguments)):
            by_piece = map_pieces(text, lambda piece: method(piece, *arguments, **keywords))
            if by_piece == result:
                return by_piece
        return _all_data(result, text, *arguments)

    return rewrite


def _formatting(method: Callable[..., str]) -> Any:
    """Make the `Text` version of a `str` method that fills it in. All of the result is data."""
    return lambda text, /, *arguments, **keywords: _all_data(
        method(text, *arguments, **keywords), text, *arguments, keywords
    )


class Text(str):
    """A string that knows which of its pieces are data: from outside, or secret.

    Its methods, its slices, `+`, `*` and `%` give what those of `str` give, with the marks kept.
    An f-string and `str()` give a plain string, which counts as the author's: see `lost_marks`.
    """

    __slots__ = ("_edges", "pieces")
    pieces: tuple[Piece, ...]
    _edges: list[int]
    """Where each piece begins, and where the last ends. Set by the first cut."""

    lstrip = _trimming(str.lstrip, at_start=True)
    rstrip = _trimming(str.rstrip, at_start=False)
    removeprefix = _trimming(str.removeprefix, at_start=True)
    removesuffix = _trimming(str.removesuffix, at_start=False)
    split, rsplit = map(_splitting, (str.split, str.rsplit))
    partition, rpartition = map(_partitioning, (str.partition, str.rpartition))
    lower, upper, casefold = map(_rewriting, (str.lower, str.upper, str.casefold))
    capitalize, title, swapcase = map(_rewriting, (str.capitalize, str.title, str.swapcase))
    replace, translate = _rewriting(str.replace), _rewriting(str.translate)
    expandtabs = _rewriting(str.expandtabs)
    center, ljust, rjust = map(_rewriting, (str.center, str.ljust, str.rjust))
    zfill = _rewriting(str.zfill)
    format, format_map = _formatting(str.format), _formatting(str.format_map)
    __mod__ = _formatting(str.__mod__)

    def strip(self, chars: str | None = None, /) -> str:
        start = len(self) - len(str.lstrip(self, chars))
        return _cut(self, start, start + len(str.strip(self, chars)))

    def splitlines(self, keepends: bool = False) -> list[str]:
        starts = accumulate(map(len, str.splitlines(self, keepends=True)), initial=0)
        lines = zip(starts, str.splitlines(self, keepends), strict=False)
        return [_cut(self, start, start + len(line)) for start, line in lines]

    def join(self, iterable: Iterable[str], /) -> str:
        items = list(iterable)
        "".join(items)  # raises as `str.join` does for an item that is no string
        return join([part for item in items for part in (self, _exact(item))][1:])

    def __getitem__(self, key: SupportsIndex | slice, /) -> str:
        result, positions = str.__getitem__(self, key), range(len(self))[key]
        if isinstance(positions, int):
            return _cut(self, positions, positions + 1)
        if positions.step == 1:
            return _cut(self, positions.start, positions.start + len(result))
        return _all_data(result, self)

    def __add__(self, other: str, /) -> str:
        # A string class with a `+` of its own, such as an HTML escaper, gets its turn.
        if not isinstance(other, str) or (type(other) is not Text and hasattr(other, "__radd__")):
            return NotImplemented
        return _concatenate(self, _exact(other))

    def __radd__(self, other: str, /) -> str:
        return _concatenate(_exact(other), self) if isinstance(other, str) else NotImplemented

    def __mul__(self, count: SupportsIndex, /) -> str:
        return join([self] * count)

    __rmul__ = __mul__

    def __rmod__(self, template: str, /) -> str:
        if not isinstance(template, str):
            return NotImplemented
        result = str.__mod__(template, (self,))
        before, _, after = str.__mod__(template, "\0").partition("\0")
        marked = join((before, self, after))
        return marked if marked == result else _all_data(result, self)

    def __str__(self) -> str:
        plain = str.__str__(self)
        if is_outside(self):
            lost_marks.record(plain, sys._getframe(1))
        return plain

    def __format__(self, specification: str, /) -> str:
        plain = format(str.__str__(self), specification)
        if is_outside(self):
            lost_marks.record(plain, sys._getframe(1))
        return plain


def _exact(text: str) -> str:
    """Return the characters of a string of any class, with their marks if it has any."""
    return text if isinstance(text, Text) else str.__str__(text)


def _all_data(text: str, *sources: Value) -> str:
    return join([Outside(str.__str__(text), is_secret=not any(map(is_outside, sources)))])


def _marked(text: str, parts: tuple[Piece, ...]) -> str:
    marked = Text(text)
    marked.pieces = parts
    return marked


def _cut(text: Text, start: int, stop: int) -> str:
    """Return `text[start:stop]` with its marks. A value that stays whole keeps its JSON type."""
    if stop - start == len(text):
        return text
    if start >= stop:
        return ""
    plain = str.__getitem__(text, slice(start, stop))
    if isinstance(whole := lone(text), Outside):  # such as a body, cut into very many lines
        return _marked(plain, (whole.changed(plain),))
    if not hasattr(text, "_edges"):
        text._edges = [0, *accumulate(len(show(piece)) for piece in text.pieces)]
    edges, kept = text._edges, list[Piece]()
    for index in range(bisect_right(edges, start) - 1, bisect_left(edges, stop)):
        piece, begin, end = text.pieces[index], edges[index], edges[index + 1]
        if begin < start or end > stop:
            part = str.__getitem__(text, slice(max(begin, start), min(end, stop)))
            piece = part if isinstance(piece, str) else piece.changed(part)
        kept.append(piece)
    return _marked(plain, tuple(kept)) if Outside in map(type, kept) else plain


def _concatenate(first: str, second: str) -> str:
    """Return two strings as one, of which at least one is a `Text`. It does not read the pieces."""
    if type(first) is str and not first:
        return second
    if type(second) is str and not second:
        return first
    return _marked(str.__add__(first, second), _pieces(first) + _pieces(second))


def pieces(value: Value) -> tuple[Piece, ...]:
    """Return the author's strings and the outside data that make up a value, in order."""
    parts = (value,) if type(value) is str else _pieces(value)
    if lost_marks.suspects.get():
        for part in parts:
            if isinstance(part, str):
                lost_marks.check(part)
    return parts


def _pieces(value: Value) -> tuple[Piece, ...]:
    if isinstance(value, Text):
        return value.pieces
    if isinstance(value, Outside):
        return (value,)
    if isinstance(value, dict | list) and is_data(value):
        return (Outside(typed(value), is_secret=not is_outside(value)),)
    return (Outside(typed(value)) if isinstance(value, _DataList | _DataDict) else show(value),)


def lone(value: Value) -> Value:
    """Return the data that a `Text` consists of, if it is one piece. Any other value stays."""
    return value.pieces[0] if isinstance(value, Text) and len(value.pieces) == 1 else value


def join(values: Iterable[Value]) -> str:
    """Print values one after another. The result is a `Text` if any part is data."""
    parts = [piece for value in values for piece in _pieces(value) if piece != ""]
    if all(isinstance(part, str) for part in parts):
        return "".join(parts)  # type: ignore[arg-type]
    text = Text("".join(part if isinstance(part, str) else part.text for part in parts))
    text.pieces = tuple(parts)
    return text


def map_pieces(value: Value, change: Callable[[str], str]) -> str:
    """Apply a function to the text of each piece of a value, and keep the marks."""
    return join(
        change(piece)
        if isinstance(piece, str)
        else piece.changed(change(piece.verbatim), piece.escaped and change(piece.escaped))
        for piece in _pieces(value)
    )


def authors_folder(value: Value) -> str:
    """The text before any outside data, up to and including its last slash, with its marks."""
    leading = join(takewhile(lambda piece: not is_outside(piece), pieces(value)))
    return leading[: leading.rfind("/") + 1]


def folders_of(value: Value) -> tuple[str, ...]:
    """The `folders` of the data that a value starts with."""
    first = value.pieces[0] if isinstance(value, Text) else value
    return first.folders if isinstance(first, Outside) else ()


def check_size(length: int) -> None:
    if length > MAX_VALUE_BYTES:
        raise ValueError(f"the result is larger than the {MAX_VALUE_BYTES >> 20} MB a value holds")


def _any_data(value: Value, test: Callable[[Outside], bool]) -> bool:
    if isinstance(value, Outside):
        return test(value)
    if isinstance(value, Text):
        return any(test(piece) for piece in value.pieces if isinstance(piece, Outside))
    if isinstance(value, dict):
        return any(_any_data(part, test) for item in value.items() for part in item)
    return isinstance(value, list) and any(_any_data(item, test) for item in value)


def is_outside(value: Value) -> bool:
    """Whether any part of a value, however deep, came from outside. A secret did not."""
    return type(value) is not str and _any_data(value, lambda piece: not piece.is_secret)


def has_secret(value: Value) -> bool:
    """Whether any part of a value, however deep, is a secret."""
    return type(value) is not str and _any_data(value, lambda piece: piece.is_secret)


def is_data(value: Value) -> bool:
    """Whether any part of a value, however deep, came from outside or is a secret."""
    return type(value) is not str and _any_data(value, lambda _: True)


def bare(value: Value) -> Json:
    """A value without its marks."""
    if isinstance(value, Outside):
        return value.value if value.escaped is None else value.escaped
    if isinstance(value, dict | list):
        return typed(value)
    return str.__str__(value) if isinstance(value, Text) else value


def typed(value: Value) -> Json:
    """A value as plain JSON. Text that is one piece of data gives that data with its type."""
    value = lone(value)
    if isinstance(value, Outside):
        spells_json = value.is_json and value.escaped is None and isinstance(value.value, str)
        return json.loads(value.value) if spells_json else bare(value)
    if isinstance(value, dict):
        return {bare(key): typed(child) for key, child in value.items()}
    return [typed(child) for child in value] if isinstance(value, list) else bare(value)


def without_final_newlines(value: Value) -> Value:
    """Drop the line ends after each process's output in a value, as a shell's `$(...)` does."""
    if isinstance(value, Outside) and value.is_output and isinstance(value.value, str):
        return value.changed(value.value.rstrip("\r\n")) if value.escaped is None else value
    if isinstance(value, Text):
        return join(map(without_final_newlines, value.pieces))
    return value


def authored(value: Value, role: str) -> str:
    """Return the text of a value that selects something. Raises if any of it is from outside.

    A secret may select, and keeps its mark.
    """
    if type(value) is not str:
        if is_outside(value):
            raise ExpressionError(f"a value from outside cannot choose {role}")
        return join([value])
    if lost_marks.suspects.get():
        lost_marks.check(value)
    return value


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
    match = _NUMBER.fullmatch(str.strip(value)) if isinstance(value, str) else None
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


class Incomplete(str):
    """Text that was evaluated ahead of its use, while a value that it names was missing."""

    __slots__ = ("missing", "value")
    value: Value
    """The text with its marks."""
    missing: tuple[str, ...]


def incomplete(value: Value, missing: Iterable[str]) -> Value:
    """Return a value that remembers the missing names, if there are any."""
    if not (names := tuple(dict.fromkeys(missing))):
        return value
    text = Incomplete(show(value))
    text.value, text.missing = value, names
    return text


def flatten(value: Json, prefix: str = "") -> dict[str, Json]:
    """The leaves of nested data, named by their keys and indexes joined with `_`."""
    leaves: dict[str, Json] = {}
    _add_leaves(value, prefix, leaves)
    return leaves


def _add_leaves(node: Json, name: str, leaves: dict[str, Json]) -> None:
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            _add_leaves(child, f"{name}_{key}" if name else str(key), leaves)
    else:
        leaves[name] = node
