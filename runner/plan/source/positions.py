"""JSON documents that remember where each value stands."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from runner.expressions.values import Json
from runner.sdk.plugin import Keys

_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


@dataclass(eq=False)
class Source:
    """A parsed JSON document, with the text that gives each value its line."""

    name: str
    data: Json
    text: str = ""
    """With comments blanked. Empty for a document that is not from a file."""
    origin: "Callable[[Keys], Place] | None" = None
    """For a document that runner made: where each of its values was written."""
    _children: dict[int, dict[str | int, tuple[int, int]]] = field(default_factory=dict)

    def line_of(self, keys: Keys) -> int | None:
        """Return the line of the value at `keys`, or of the nearest written one above it."""
        if not self.text:
            return None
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


class Place(NamedTuple):
    """A position in a document. `place / "exec" / "id"` goes deeper."""

    source: Source
    keys: Keys = ()

    def __truediv__(self, key: str | int) -> "Place":
        return Place(self.source, (*self.keys, key))

    def below(self, keys: Keys) -> "Place":
        return Place(self.source, self.keys + keys)

    def value(self) -> Json:
        node = self.source.data
        for key in self.keys:
            node = node[key]
        return node

    def as_written(self) -> "Place":
        """Return where the author wrote this, if it is in a document that runner made."""
        return self.source.origin(self.keys) if self.source.origin else self

    def describe(self) -> str:
        """Return a path such as `chains[BACKUP].processes[0].exec`, with ids where they exist."""
        node, text = self.source.data, ""
        for key in self.keys:
            try:
                node = node[key]
            except (LookupError, TypeError):
                node = None
            if isinstance(key, str):
                text += f".{key}"
            else:
                own_id = node.get("id") if isinstance(node, dict) else None
                text += f"[{own_id if own_id and isinstance(own_id, str) else key}]"
        return text.removeprefix(".")
