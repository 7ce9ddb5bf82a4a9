"""JSON with comments."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from runner.expressions.data import STRING, parse_json
from runner.expressions.values import Json, to_json
from runner.plan.problems import Problem, Problems
from runner.plan.source.positions import Place, Source
from runner.sdk.plugin import Keys

_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()
_UP_TO_COMMENT = re.compile(
    rf'((?:[^"/]++|{STRING})*+)(//[^\n]*+|/\*.*?(?:\*/|\Z)|/|\Z)', re.DOTALL
)
_NOT_NEWLINE = re.compile(r"[^\n]")
_HINTS = {
    "Expecting property name": "expected a key in double quotes; is there an extra comma?",
    "Expecting ',' delimiter": "expected a comma or a closing bracket here or on the line before",
    "Expecting value": "expected a value; is there an extra comma, or text without quotes?",
    "Invalid \\escape": "write a backslash in a string as two backslashes",
    "Invalid control character": 'a string cannot hold a line break or a tab; is a " missing?',
}


@dataclass(eq=False)
class _JsonSource(Source):
    text: str = ""
    """With comments blanked."""
    _children: dict[int, dict[str | int, tuple[int, int]]] = field(default_factory=dict)

    def line_of(self, keys: Keys) -> int | None:
        name_at = value_at = self._skip(0)
        for key in keys:
            if value_at not in self._children:
                self._children[value_at] = self._scan(value_at)
            if key not in self._children[value_at]:
                break
            name_at, value_at = self._children[value_at][key]
        return self.text.count("\n", 0, name_at) + 1

    def _skip(self, at: int) -> int:
        match = _BETWEEN_VALUES.match(self.text, at)
        return match.end() if match else at

    def _scan(self, start: int) -> dict[str | int, tuple[int, int]]:
        """Return where each child of a container starts: its key, then its value."""
        children: dict[str | int, tuple[int, int]] = {}
        if self.text[start] not in "[{":
            return children
        at = self._skip(start + 1)
        while self.text[at] not in "]}":
            name_at, key = at, len(children)
            if self.text[start] == "{":
                key, end = _DECODER.raw_decode(self.text, at)
                at = self._skip(end)
            children[key] = name_at, at
            at = self._skip(_DECODER.raw_decode(self.text, at)[1])
        return children


def parse_json_source(name: str, text: str, problems: Problems) -> Source | None:
    """Parse JSON that may hold comments. None if that fails, which `problems` then explains."""
    if "//" in text or "/*" in text:
        text = _UP_TO_COMMENT.sub(_blank_comment, text)
    repeated: dict[int, tuple[Json, list[str]]] = {}

    def make_object(pairs: list[tuple[str, Json]]) -> Json:
        made = dict(pairs)
        if len(made) < len(pairs):
            counts = Counter(key for key, _ in pairs)
            repeated[id(made)] = made, [key for key in counts if counts[key] > 1]
        return made

    try:
        source = _JsonSource(name, parse_json(text, make_object), text=text)
    except json.JSONDecodeError as error:
        hint = next((m for start, m in _HINTS.items() if error.msg.startswith(start)), error.msg)
        message = (
            f"bad JSON at column {error.colno}: {hint}" if text.strip() else "the file is empty"
        )
        problems.add(Problem(name, error.lineno, "", message))
        return None
    except ValueError as error:
        problems.add(Problem(name, None, "", f"bad JSON: {error}"))
        return None
    for keys, node in _objects(source.data, ()) if repeated else ():
        for key in repeated.get(id(node), (None, []))[1]:
            problems.error(Place(source, keys) / key, f"the key {key!r} is given twice: keep one")
    return source if "\\u" not in text or is_unicode(source, problems) else None


def is_unicode(source: Source, problems: Problems) -> bool:
    """Report half of a surrogate pair, which JSON can spell but no store takes. True if none."""
    try:
        to_json(source.data).encode()
    except UnicodeEncodeError as error:
        half = ascii(error.object[error.start])
        problems.add(Problem(source.name, None, "", f"{half} is half of a character: remove it"))
        return False
    return True


def _blank_comment(match: re.Match[str]) -> str:
    return match[0] if len(match[2]) < 2 else match[1] + _NOT_NEWLINE.sub(" ", match[2])


def _objects(node: Json, keys: Keys) -> Iterator[tuple[Keys, Json]]:
    if isinstance(node, dict):
        yield keys, node
        for key, child in node.items():
            yield from _objects(child, (*keys, key))
    elif isinstance(node, list):
        for index, child in enumerate(node):
            yield from _objects(child, (*keys, index))
