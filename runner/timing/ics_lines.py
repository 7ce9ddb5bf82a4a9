"""An iCalendar file as nested components whose properties remember their line.

icalendar splits each line. Its own tree forgives what must not be forgiven here (a cut file, an
unknown zone), and shares the zones of all files in the process by name.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from icalendar.parser import Contentline, unescape_backslash

_MAX_DEPTH = 16
_NAME = re.compile(r"[\w.-]+(?=[ \t]*[:;])", re.ASCII)
_STRUCTURE = re.compile(r"(BEGIN|END|DTSTART|DTEND|DURATION|[RE]X?(RULE|DATE)|RECURRENCE-ID)\b")
_PROSE = ("SUMMARY", "DESCRIPTION", "LOCATION", "COMMENT", "X-")


class CalendarError(ValueError):
    """A mistake in an iCalendar file, with its line if that is known."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


@dataclass
class Property:
    """One unfolded content line, such as `DTSTART:20300131`."""

    name: str
    text: str
    line: int

    @cached_property
    def _parts(self) -> tuple[Mapping[str, str | list[str]], str]:
        """Its parameters, and its value as written."""
        if self.text[len(self.name)] == ":":  # icalendar would walk a long description by letter
            return {}, self.text[len(self.name) + 1 :]
        with self.reporting_errors():
            return Contentline(self.text).raw_parts()[1:]  # type: ignore[no-untyped-call]

    @property
    def value(self) -> str:
        return str(unescape_backslash(self._parts[1])).strip()

    @property
    def values(self) -> list[str]:
        listed = re.split(r"(?<!\\),", self._parts[1])
        return [unescape_backslash(one).strip() for one in listed if one.strip()]

    def parameter(self, name: str) -> str:
        found = self._parts[0].get(name, "")
        # Outlook leaves `(UTC+01:00) Amsterdam, Berlin` unquoted, which reads as a list.
        return found if isinstance(found, str) else ",".join(found)

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """Turn a `ValueError` in the block into a `CalendarError` at this line."""
        try:
            yield
        except CalendarError:
            raise
        except ValueError as error:
            raise CalendarError(f"bad {self.name}: {str(error)[:200]}", self.line) from None


@dataclass
class Component:
    """A `BEGIN` to `END` block, with its properties and the blocks inside it."""

    name: str
    line: int
    properties: dict[str, list[Property]] = field(default_factory=dict)
    children: list["Component"] = field(default_factory=list)

    def all(self, name: str) -> list[Property]:
        """Return the properties of a name, except the empty ones that exporters write."""
        return [one for one in self.properties.get(name, ()) if one.value]

    def one(self, name: str) -> Property | None:
        found = self.all(name)
        if other := next((one for one in found if one.text != found[0].text), None):
            raise CalendarError(f"{name} is given twice in one {self.name}", other.line)
        return found[0] if found else None

    def required(self, name: str) -> Property:
        if found := self.one(name):
            return found
        raise CalendarError(f"this {self.name} has no {name}", self.line)

    def text(self, name: str) -> str:
        return " ".join(filter(None, (one.value for one in self.properties.get(name, ()))))


def read_components(raw: bytes) -> list[Component]:
    """Return the file's VCALENDARs. What a server printed before or after them is passed over."""
    root = Component("", 0)
    open_ones, found = [root], Property("", "", 0)
    for number, text in _unfolded(raw):
        if len(open_ones) == 1 and text.strip().upper() != "BEGIN:VCALENDAR":
            if (_NAME.match(text) and _STRUCTURE.match(text.upper())) or "BEGIN".startswith(
                text.upper()
            ):
                raise CalendarError(f"expected BEGIN:VCALENDAR, not {text[:40]!r}", number)
            continue
        if found.name.startswith(_PROSE) and not (_NAME.match(text) or _STRUCTURE.match(text)):
            text = f"{found.name}:{text}"  # after a line break that the exporter did not escape
        if not (match := _NAME.match(text)):
            raise CalendarError(f"expected NAME:value, not {text[:40]!r}", number)
        found, current = Property(match[0].upper(), text, number), open_ones[-1]
        if found.name == "BEGIN":
            if len(open_ones) > _MAX_DEPTH or found.value.upper() == current.name:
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
    if not root.children and raw.strip():
        raise CalendarError("not an iCalendar file: expected BEGIN:VCALENDAR, in UTF-8", 1)
    if not root.children:
        raise CalendarError("the file is empty")
    return root.children


def _unfolded(raw: bytes) -> Iterator[tuple[int, str]]:
    """Yield each logical line with its number.

    Lines are joined as bytes, because exporters fold in the middle of a character.
    """
    lines: list[tuple[int, list[bytes]]] = []
    for number, line in enumerate(raw.splitlines(), 1):
        if line[:1] in (b" ", b"\t") and lines:
            lines[-1][1].append(line[1:])
        elif line.strip():
            lines.append((number, [line]))
    for number, pieces in lines:
        text = b"".join(pieces).decode("utf-8-sig", errors="replace")
        if text.strip():
            yield number, text
