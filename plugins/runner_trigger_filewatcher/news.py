"""Events, boiled down to which paths deserve a look. Only a look decides what happened."""

import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Flag, auto

from watchdog import events

from runner_trigger_filewatcher.area import Area

_CLOSE_AWAITED_FOR = 60.0
"""If the opening was not seen there may have been none: `truncate` writes without one."""


class Hint(Flag):
    WRITTEN = auto()
    TOUCHED = auto()
    PLACED = auto()
    """Renamed or moved to here, so whole."""
    REPLACED = auto()
    """What was under this name has gone."""
    CARRIED = auto()
    """It came or went with its folder, which leaves no trace on the file itself."""


@dataclass(slots=True)
class _Use:
    openings: int = 0
    written_at: float | None = None


@dataclass(slots=True)
class Bulletin:
    hints: dict[str, Hint] = field(default_factory=dict)
    departed: set[str] = field(default_factory=set)
    """Folders that were moved away. No event names what was in them."""
    has_new_rights: bool = False
    """A folder that could not be watched may have become readable."""

    def __bool__(self) -> bool:
        return bool(self.hints or self.departed or self.has_new_rights)


class News:
    """Filled by the observer's threads and emptied by the watcher."""

    def __init__(self, area: Area, wake: Callable[[], object], earlier: "News | None") -> None:
        self.is_closed = False
        self.is_lost = False
        self._area = area
        self._wake = wake
        self._lock = threading.Lock()
        self._bulletin: Bulletin = earlier.take() if earlier else Bulletin()
        # A closing may have been among the lost events, so these are no longer sure to be open.
        self._uses: dict[str, _Use] = {
            path: _Use(0, time.monotonic() if use.openings else use.written_at)
            for path, use in (earlier._uses.copy() if earlier else {}).items()
            if use.written_at is not None
        }

    def take(self) -> Bulletin:
        with self._lock:
            taken, self._bulletin = self._bulletin, Bulletin()
        return taken

    def suggests_writer(self, path: str, size: int) -> bool:
        """For files that the kernel will not answer for, such as another user's."""
        use = self._uses.get(path)
        if use is None or sys.platform != "linux":  # elsewhere no event tells of a closing
            return False
        if (written_at := use.written_at) is None:
            return size == 0
        return use.openings > 0 or time.monotonic() - written_at < _CLOSE_AWAITED_FOR

    def on_lost(self) -> None:
        self.is_lost = True
        self._wake()

    def on_event(self, event: events.FileSystemEvent, source: str, destination: str) -> None:
        with self._lock:
            was_empty = not self._bulletin
            if source:
                self._on_source(event, self._area.path_of(source))
            if destination:
                self._on_destination(event, self._area.path_of(destination))
            if was_empty and self._bulletin:
                self._wake()

    def _on_source(self, event: events.FileSystemEvent, path: str) -> None:
        kind = event.event_type
        if event.is_directory and self._area.reaches_into(path):
            self._bulletin.has_new_rights |= kind == "attrib"
            if kind == "moved":
                self._bulletin.departed.add(path)
        if not self._area.covers(path):
            return
        match kind:
            case "opened":
                self._uses.setdefault(path, _Use()).openings += 1
            case "closed_no_write":
                if use := self._uses.get(path):
                    use.openings -= 1
                    if use.openings <= 0 and use.written_at is None:
                        del self._uses[path]
            case "modified":
                self._uses.setdefault(path, _Use()).written_at = time.monotonic()
                self._hint(path, Hint.WRITTEN, event)
            case "closed":
                self._uses.pop(path, None)
                self._hint(path, Hint.TOUCHED, event)
            case "deleted" | "moved":
                self._uses.pop(path, None)
                self._hint(path, Hint.REPLACED, event)
            case "created":
                self._hint(path, Hint.WRITTEN | Hint.TOUCHED, event)
            case _:
                self._hint(path, Hint.TOUCHED, event)

    def _on_destination(self, event: events.FileSystemEvent, path: str) -> None:
        if self._area.covers(path):
            self._uses.pop(path, None)
            self._hint(
                path, Hint.PLACED | (Hint(0) if event.is_directory else Hint.REPLACED), event
            )

    def _hint(self, path: str, hint: Hint, event: events.FileSystemEvent) -> None:
        earlier = self._bulletin.hints.get(path, Hint(0))
        if Hint.PLACED not in hint and hint != Hint.TOUCHED:
            earlier &= ~Hint.PLACED
        self._bulletin.hints[path] = (
            earlier | hint | (Hint.CARRIED if event.is_synthetic else Hint(0))
        )
