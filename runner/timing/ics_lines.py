"""An iCalendar file as nested components whose properties remember their line.

icalendar splits each line. Its own tree forgives what must not be forgiven here (a cut file, an
unknown zone), and shares the zones of all files in the process by name.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from icalendar.parser import Contentline

_DEEPEST = 16
_NAME = re.compile(r"[\w.-]+(?=[ \t]*[:;])", re.ASCII)


class CalendarError(ValueError):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class Property(NamedTuple):
    name: str
    text: str
    line: int

    @property
    def value(self) -> str:
        with self.blamed():
            return Contentline(self.text).parts()[2].strip()

    @property
    def values(self) -> list[str]:
        with self.blamed():
            listed = re.split(r"(?<!\\),", Contentline(self.text).raw_parts()[2])
        return [one.strip().replace("\\,", ",") for one in listed if one.strip()]

    def parameter(self, name: str) -> str:
        with self.blamed():
            found = Contentline(self.text).raw_parts()[1].get(name, "")
        # Outlook leaves `(UTC+01:00) Amsterdam, Berlin` unquoted, which reads as a list.
        return found if isinstance(found, str) else ",".join(found)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except CalendarError:
            raise
        except ValueError as error:
            raise CalendarError(f"bad {self.name}: {str(error)[:200]}", self.line) from None


@dataclass
class Component:
    name: str
    line: int
    properties: dict[str, list[Property]] = field(default_factory=dict)
    children: list["Component"] = field(default_factory=list)

    def all(self, name: str) -> list[Property]:
        """Exporters write properties with no value, which count for nothing."""
        return [one for one in self.properties.get(name, ()) if one.value]

    def one(self, name: str) -> Property | None:
        first, *others = self.all(name) or [None]
        if first and (other := next((o for o in others if o and o.text != first.text), None)):
            raise CalendarError(f"{name} is given twice in one {self.name}", other.line)
        return first

    def required(self, name: str) -> Property:
        if found := self.one(name):
            return found
        raise CalendarError(f"this {self.name} has no {name}", self.line)

    def text(self, name: str) -> str:
        return " ".join(filter(None, (one.value for one in self.properties.get(name, ()))))


def read_components(raw: bytes) -> list[Component]:
    """The file's VCALENDARs."""
    root = Component("", 0)
    open_ones = [root]
    for number, text in _unfolded(raw):
        if len(open_ones) == 1 and text.strip().upper() != "BEGIN:VCALENDAR":
            raise CalendarError("not an iCalendar file: expected BEGIN:VCALENDAR", number)
        if not (match := _NAME.match(text)):
            raise CalendarError(f"expected NAME:value, not {text[:40]!r}", number)
        found, current = Property(match[0].upper(), text, number), open_ones[-1]
        if found.name == "BEGIN":
            if len(open_ones) > _DEEPEST or found.value.upper() == current.name:
                raise CalendarError(f"the {current.name} before this one has no END", number)
            current.children.append(Component(found.value.upper(), number))
            open_ones.append(current.children[-1])
        elif found.name != "END":
            current.properties.setdefault(found.name, []).append(found)
        elif open_ones.pop().name != found.value.upper():
            raise CalendarError(f"expected END:{current.name}", number)
    if len(open_ones) > 1:
        last = open_ones[-1]
        raise CalendarError(f"the file is cut short: this {last.name} has no END", last.line)
    if not root.children:
        raise CalendarError("the file is empty")
    return root.children


def _unfolded(raw: bytes) -> Iterator[tuple[int, str]]:
    """Lines are joined as bytes, because exporters fold in the middle of a character."""
    lines: list[tuple[int, list[bytes]]] = []
    for number, line in enumerate(raw.splitlines(), 1):
        if line[:1] in (b" ", b"\t") and lines:
            lines[-1][1].append(line[1:])
        elif line.strip():
            lines.append((number, [line]))
    for number, pieces in lines:
        try:
            text = b"".join(pieces).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise CalendarError("not UTF-8: save the file as UTF-8", number) from None
        if text.strip():
            yield number, text
