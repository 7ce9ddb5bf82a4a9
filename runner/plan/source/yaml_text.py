"""YAML 1.2, as far as JSON can hold it, with anchors and `<<`.

PyYAML's own loaders follow YAML 1.1, where `no` is false and `22:30` is 1350. They also take a key
twice and expand anchors without limit. So only its parser is used, and the data is built here.
"""

import math
import re
from collections.abc import Container
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import yaml
from yaml import AliasEvent, DocumentStartEvent, MappingStartEvent, ScalarEvent

from runner.expressions.data import MAX_DEPTH
from runner.expressions.values import Json
from runner.plan.problems import Problem, Problems
from runner.plan.source.positions import Place, Source
from runner.sdk.plugin import Keys

_Parser = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader

_WORDS: dict[str, Json] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]+)|(?P<prefixed>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|(?P<float>[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)"
)
_LOSES_A_ZERO = re.compile(r"0[0-9]+|[1-9][0-9]*\.[0-9]+0")
_TIGHT_COMMENT = re.compile(r" #[^\s#]")
_TEXT_TAG = "tag:yaml.org,2002:str"

_QUOTE = "put it in quotes"
_INDENT = "indent this line like its neighbours"
_TOO_DEEP = f"nested more than {MAX_DEPTH} deep"
_HINTS = {
    "mapping values are not allowed": f"if this text holds ': ', {_QUOTE}; else {_INDENT}",
    "could not find expected ':'": "expected `key: value`, with a space after the colon",
    "did not find expected key": f"{_INDENT}; if text starts with a quote or a bracket, {_QUOTE}",
    "did not find expected '-'": _INDENT,
    "did not find expected ','": f"close the bracket; if text holds ',', [] or {{}}, {_QUOTE}",
    "block sequence entries are not": f"start a list on a line of its own; if it is text, {_QUOTE}",
    "exceeded maximum nesting": _TOO_DEEP,
    "found unknown escape": "inside double quotes, write a backslash as two backslashes",
    "found unexpected end of stream": "the quote that opens here is never closed",
}
_STARTS_NO_TEXT = "@`%*&>|"
_ODD_SPACE = re.compile("[: -][\u00a0\u202f]|^\u00a0")
_TOLD_WHERE_THEY_BEGAN = ("could not find expected ':'", "found unexpected end of stream")


@dataclass(eq=False)
class _YamlSource(Source):
    text: str = ""
    blanks: Container[tuple[int, str | int]] = ()

    def is_left_blank(self, keys: Keys) -> bool:
        return (id(Place(self, keys[:-1]).value()), keys[-1]) in self.blanks

    def line_of(self, keys: Keys) -> int | None:
        node, line, lines = self._positions
        for key in keys:
            if key not in lines.get(id(node), ()):
                break
            line, node = lines[id(node)][key], node[key]
        return line + 1

    @cached_property
    def _positions(self) -> tuple[Json, int, dict[int, dict[str | int, int]]]:
        """Parsed again for the first report, since most files never need their lines."""
        builder = _Builder(self.text, math.inf, keeps_lines=True)
        return builder.document(), builder.first_line, builder.lines


class _MistakeError(Exception):
    def __init__(self, event: Any, message: str) -> None:
        super().__init__(message)
        self.line = event.start_mark.line + 1


def parse_yaml_source(name: str, text: str, problems: Problems, max_size: int) -> Source | None:
    """Parse YAML. None if that fails, which `problems` then explains."""
    try:
        builder = _Builder(text, max_size)
        source = _YamlSource(name, builder.document(), text=text, blanks=builder.blanks)
    except _MistakeError as error:
        line, message = error.line, str(error)
    except yaml.MarkedYAMLError as error:
        line, message = _explain(error, text)
    except (yaml.YAMLError, UnicodeEncodeError):
        at = next((m.start() for m in yaml.reader.Reader.NON_PRINTABLE.finditer(text)), 0)
        line = text.count("\n", 0, at) + 1
        message = f"YAML cannot hold the character {text[at]!a}: remove it"
    else:
        for line, message, is_error in builder.remarks:
            problems.add(Problem(name, line, "", message, is_error))
        return source
    problems.add(Problem(name, line, "", message))
    return None


def _explain(error: yaml.MarkedYAMLError, text: str) -> tuple[int, str]:
    """Return the line of a syntax error, and the likely fix."""
    problem, began = error.problem or "", error.context_mark
    mark: Any = began if problem.startswith(_TOLD_WHERE_THEY_BEGAN) else error.problem_mark
    hint = next((hint for start, hint in _HINTS.items() if problem.startswith(start)), problem)
    token = began or mark
    first = text[token.index : token.index + 1]
    if "\t" in (first, text[mark.index : mark.index + 1]):
        hint = "indent with spaces, not tabs"
    elif _ODD_SPACE.search("".join(text.split("\n")[max(token.line - 1, 0) : mark.line + 1])):
        hint = "there is a no-break space here, as pasting can leave: type a plain one"
    elif text.startswith("```", token.index):
        hint = "remove the ``` lines"
    elif first and first in _STARTS_NO_TEXT and token.line == mark.line:
        hint = f"text cannot start with {first}: {_QUOTE}"
    elif began and began.line < mark.line and first in ("[", "{"):
        hint = f"the {first} of line {began.line + 1} is still open: {hint}"
    return mark.line + 1, f"bad YAML at column {mark.column + 1}: {hint}"


def _is_folded_unasked(event: Any) -> bool:
    is_plain = type(event) is ScalarEvent and not event.style
    return is_plain and event.start_mark.line != event.end_mark.line


@dataclass
class _Builder:
    """Builds the data from the parser's events. An alias shares the value of its anchor."""

    text: str
    max_size: float
    keeps_lines: bool = False
    first_line: int = 0
    lines: dict[int, dict[str | int, int]] = field(default_factory=dict)
    """By the id of a list or an object, the line of each child, counted from 0."""
    blanks: set[tuple[int, str | int]] = field(default_factory=set)
    """The keys with nothing after them, each with the id of its object."""
    remarks: list[tuple[int, str, bool]] = field(default_factory=list)
    """What does not stop the parsing: the line, the message, and whether it is an error."""

    def __post_init__(self) -> None:
        self._next: Any = _Parser(self.text).get_event
        self._size = len(self.text)
        self._may_be_cut = " #" in self.text
        self._anchors: dict[str, Json] = {}
        self._measures: dict[int, tuple[int, int, Json]] = {}
        self._texts: dict[str, str] = {}

    def document(self) -> Json:
        first = self._next()
        if type(event := self._next()) is not DocumentStartEvent:
            raise _MistakeError(first, "the file is empty")
        event = self._next()
        self.first_line = event.start_mark.line
        data = self._value(event, 0)
        self._next()
        while type(event := self._next()) is DocumentStartEvent:
            if getattr(self._next(), "value", None) != "":  # a last `---` with nothing after it
                raise _MistakeError(event, "a second document starts here: a file holds only one")
            self._next()
        return data

    def _value(self, event: Any, depth: int) -> Json:
        kind = type(event)
        if kind is AliasEvent:
            return self._aliased(event, depth)
        if event.tag and (event.tag != _TEXT_TAG or kind is not ScalarEvent):
            raise _MistakeError(event, f"text cannot start with !, and tags are not read: {_QUOTE}")
        if kind is ScalarEvent:
            value = event.value if event.style or event.tag else self._plain(event)
        elif depth == MAX_DEPTH:
            raise _MistakeError(event, _TOO_DEEP)
        elif kind is MappingStartEvent:
            value = self._object(depth + 1, is_inline=event.flow_style)
        else:
            value = self._list(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _plain(self, event: Any) -> Json:
        """Return what a scalar without quotes means."""
        text = event.value
        if self._may_be_cut and text and _TIGHT_COMMENT.match(self.text, event.end_mark.index):
            self._warn(event, f"the text ends at the #: {_QUOTE}, or put a space after the #")
        if text in _WORDS:
            return _WORDS[text]
        if text[0] > "9" or not (match := _NUMBER.fullmatch(text)):
            return text
        try:
            if match.lastgroup == "float":
                number = float(text)
            else:
                number = int(text, 10 if match.lastgroup == "decimal" else 0)
        except ValueError:
            number = math.nan
        if isinstance(number, float) and not math.isfinite(number):
            raise _MistakeError(event, f"{text[:20]} is not a JSON number: if it is text, {_QUOTE}")
        if _LOSES_A_ZERO.fullmatch(text):
            self._warn(event, f"{text} is read as the number {number}: write that, or {_QUOTE}")
        return number

    def _warn(self, event: Any, message: str) -> None:
        self.remarks.append((event.start_mark.line + 1, message, False))

    def _list(self, depth: int) -> list[Json]:
        items: list[Json] = []
        lines = self._lines_of(items)
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            if lines is not None:
                lines[len(items)] = event.start_mark.line
            items.append(self._value(event, depth))
        return items

    def _object(self, depth: int, *, is_inline: bool) -> dict[str, Json]:
        made: dict[str, Json] = {}
        merged: list[dict[str, Json]] = []
        lines = self._lines_of(made)
        while type(name := self._next()) is not yaml.MappingEndEvent:
            key, event = self._key(name), self._next()
            value = self._value(event, depth)
            if key == "<<" and not name.style:
                merged += value if isinstance(value, list) else [value]
                if not all(isinstance(one, dict) for one in merged):
                    raise _MistakeError(
                        name, "<< takes an object, such as *name, or a list of them"
                    )
                continue
            if key in made:
                message = f"the key {key!r} is given twice: keep one"
                self.remarks.append((name.start_mark.line + 1, message, True))
            elif value is None and getattr(event, "value", None) == "":
                if is_inline:
                    fix = "write a space after ':'" if ":" in key else f"if it is text, {_QUOTE}"
                    raise _MistakeError(name, f"inside {{}}, {key!r} is a key with no value: {fix}")
                self.blanks.add((id(made), key))
            elif key == "run" and _is_folded_unasked(event):
                self._warn(event, "these lines are joined into one command: write `run: |` or `>`")
            made[key] = value
            if lines is not None:
                lines[key] = name.start_mark.line
        for other in merged:
            for key in other:
                if key not in made:
                    made[key] = other[key]
                    if lines is not None:
                        lines[key] = self.lines[id(other)][key]
        return made

    def _key(self, event: Any) -> str:
        """Return a key as it is written: `200` and `true` are text here, as in JSON."""
        key = self._value(event, 0) if type(event) is AliasEvent else getattr(event, "value", None)
        if not isinstance(key, str):
            raise _MistakeError(event, f"a key must be text: if this is a value, {_QUOTE}")
        return self._texts.setdefault(key, key)

    def _lines_of(self, container: Json) -> dict[str | int, int] | None:
        if not self.keeps_lines:
            return None
        lines = self.lines[id(container)] = {}
        return lines

    def _aliased(self, event: Any, depth: int) -> Json:
        if event.anchor not in self._anchors:
            hint = f"no &{event.anchor} ends before this line; if it is text, {_QUOTE}"
            raise _MistakeError(event, f"*{event.anchor} is an alias, but {hint}")
        value = self._anchors[event.anchor]
        size, height = self._measure(value)
        self._size += size
        if self._size > self.max_size:
            limit = int(self.max_size) >> 20
            raise _MistakeError(event, f"larger than {limit} MB once its aliases are expanded")
        if depth + height > MAX_DEPTH:
            raise _MistakeError(event, _TOO_DEEP)
        return value

    def _measure(self, value: Json) -> tuple[int, int]:
        """Return about how long a value is as JSON, and how deep. Shared parts are walked once."""
        if not isinstance(value, dict | list):
            return len(str(value)) + 3, 0
        if id(value) not in self._measures:
            children = [*value, *value.values()] if isinstance(value, dict) else value
            parts = [(3, 0), *map(self._measure, children)]
            size, height = sum(size for size, _ in parts), max(height for _, height in parts)
            self._measures[id(value)] = size, height + 1, value  # held, so its id stays its own
        return self._measures[id(value)][:2]
