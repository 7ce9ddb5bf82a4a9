"""Documents that remember where each value stands."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from runner.expressions.values import Json
from runner.sdk.plugin import Keys


@dataclass(eq=False)
class Source:
    """A parsed document. The subclass for each file format knows its lines."""

    name: str
    data: Json
    origin: "Callable[[Keys], Place] | None" = None
    """For a document that runner made: where each of its values was written."""

    def line_of(self, keys: Keys) -> int | None:
        """Return the line of the value at `keys`, or of the nearest written one above it."""
        return None

    def is_left_blank(self, keys: Keys) -> bool:
        """Return whether a null is a key with nothing after it, and not a written `null`."""
        return False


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
        return self.source.origin(self.keys).as_written() if self.source.origin else self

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
