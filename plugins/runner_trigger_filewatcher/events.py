"""File system events: one observer for every watched folder, and a buffer for each watch.

An event only says which path to check. The check decides what happened to it.
"""

import os
import stat
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Flag, auto
from functools import cache
from typing import TypeAlias

from watchdog import events
from watchdog.observers.api import BaseObserver

from runner_trigger_filewatcher.scan import Area

_CLOSE_AWAITED_FOR = 60.0
"""If the opening was not seen there may have been none: `truncate` writes without one."""
_CHECK_ROOTS_EVERY = 2.0
"""No event tells that a folder was renamed, mounted over, or made where there was none."""
_WANTED: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileDeletedEvent, events.FileMovedEvent),
    *(events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent),
    *(events.FileModifiedEvent, events.FileAttribEvent, events.DirAttribEvent),
    *(events.FileOpenedEvent, events.FileClosedEvent, events.FileClosedNoWriteEvent),
    events.EventsLostEvent,
]


class Hint(Flag):
    """What events say was done to a path."""

    WRITTEN = auto()
    TOUCHED = auto()
    PLACED = auto()
    """Renamed or moved to here, so whole."""
    REPLACED = auto()
    """What was under this name has gone."""
    CARRIED = auto()
    """It came or went with its folder, which leaves no trace on the file itself."""


@dataclass(slots=True)
class _Access:
    """How a file is being used, as far as events tell."""

    openings: int = 0
    written_at: float | None = None


@dataclass(slots=True)
class EventBatch:
    """The events since the watcher last took them, merged by path."""

    hints: dict[str, Hint] = field(default_factory=dict)
    departed: set[str] = field(default_factory=set)
    """Folders that were moved away. No event names what was in them."""
    has_new_permissions: bool = False
    """A folder that could not be watched may have become readable."""

    def __bool__(self) -> bool:
        return bool(self.hints or self.departed or self.has_new_permissions)


class EventBuffer:
    """Collects the events of one watch. The observer's threads fill it."""

    def __init__(
        self, area: Area, wake: Callable[[], object], earlier: "EventBuffer | None"
    ) -> None:
        self.is_closed = False
        self.is_lost = False
        self._area = area
        self._wake = wake
        self._lock = threading.Lock()
        self._batch: EventBatch = earlier.take() if earlier else EventBatch()
        # A closing may have been among the lost events, so these are no longer sure to be open.
        self._accesses: dict[str, _Access] = {
            path: _Access(0, time.monotonic() if access.openings else access.written_at)
            for path, access in (earlier._accesses.copy() if earlier else {}).items()
            if access.written_at is not None
        }

    def take(self) -> EventBatch:
        with self._lock:
            taken, self._batch = self._batch, EventBatch()
        return taken

    def suggests_writer(self, path: str, size: int) -> bool:
        """Return whether events suggest that the file is open for writing.

        This is for files that the kernel will not answer for, such as another user's.
        """
        access = self._accesses.get(path)
        if access is None or sys.platform != "linux":  # elsewhere no event tells of a closing
            return False
        if (written_at := access.written_at) is None:
            return size == 0
        return access.openings > 0 or time.monotonic() - written_at < _CLOSE_AWAITED_FOR

    def on_lost(self) -> None:
        """Note that events are missing and no more will come: subscribe again, then scan."""
        self.is_lost = True
        self._wake()

    def on_event(self, event: events.FileSystemEvent, source: str, destination: str) -> None:
        """Add an event. Its paths are relative to the root, or empty if outside it."""
        with self._lock:
            was_empty = not self._batch
            if source:
                self._on_source(event, self._area.path_of(source))
            if destination:
                self._on_destination(event, self._area.path_of(destination))
            if was_empty and self._batch:
                self._wake()

    def _on_source(self, event: events.FileSystemEvent, path: str) -> None:
        kind = event.event_type
        if event.is_directory and self._area.reaches_into(path):
            self._batch.has_new_permissions |= kind == "attrib"
            if kind == "moved":
                self._batch.departed.add(path)
        if not self._area.covers(path):
            return
        match kind:
            case "opened":
                self._accesses.setdefault(path, _Access()).openings += 1
            case "closed_no_write":
                if access := self._accesses.get(path):
                    access.openings -= 1
                    if access.openings <= 0 and access.written_at is None:
                        del self._accesses[path]
            case "modified":
                self._accesses.setdefault(path, _Access()).written_at = time.monotonic()
                self._hint(path, Hint.WRITTEN, event)
            case "closed":
                self._accesses.pop(path, None)
                self._hint(path, Hint.TOUCHED, event)
            case "deleted" | "moved":
                self._accesses.pop(path, None)
                self._hint(path, Hint.REPLACED, event)
            case "created":
                self._hint(path, Hint.WRITTEN | Hint.TOUCHED, event)
            case _:
                self._hint(path, Hint.TOUCHED, event)

    def _on_destination(self, event: events.FileSystemEvent, path: str) -> None:
        if self._area.covers(path):
            self._accesses.pop(path, None)
            self._hint(
                path, Hint.PLACED | (Hint(0) if event.is_directory else Hint.REPLACED), event
            )

    def _hint(self, path: str, hint: Hint, event: events.FileSystemEvent) -> None:
        earlier = self._batch.hints.get(path, Hint(0))
        if Hint.PLACED not in hint and hint != Hint.TOUCHED:
            earlier &= ~Hint.PLACED
        self._batch.hints[path] = earlier | hint | (Hint.CARRIED if event.is_synthetic else Hint(0))


_Identity: TypeAlias = tuple[str, int, int]


def _identify(root: str) -> _Identity | None:
    try:
        status = os.stat(root)
    except OSError:
        return None
    is_folder = stat.S_ISDIR(status.st_mode)
    return (os.path.realpath(root), status.st_dev, status.st_ino) if is_folder else None


class _FolderHandler(events.FileSystemEventHandler):
    """Passes the events of one folder to all the buffers that subscribed to it."""

    def __init__(self, identity: _Identity, *, recursive: bool) -> None:
        self.identity = identity
        self.buffers: frozenset[EventBuffer] = frozenset()
        self.is_lost = False
        self._has_folder_left = False
        self._root = identity[0]
        self._skipped = len(os.path.join(self._root, ""))
        self.watch = _observer().schedule(
            self, self._root, recursive=recursive, event_filter=_WANTED
        )

    def dispatch(self, event: events.FileSystemEvent) -> None:
        source, destination = os.fsdecode(event.src_path), os.fsdecode(event.dest_path)
        if isinstance(event, events.EventsLostEvent):
            self.lose()
        elif source != self._root:
            for buffer in self.buffers:
                buffer.on_event(event, source[self._skipped :], destination[self._skipped :])
        elif isinstance(event, events.DirDeletedEvent | events.DirMovedEvent):
            self.lose()
        if isinstance(event, events.DirMovedEvent):
            # If these were the halves of one move, watchdog may have dropped the folder's watch.
            if self._has_folder_left and not source:
                self.lose()
            self._has_folder_left |= not destination

    def lose(self) -> None:
        self.is_lost = True
        for buffer in self.buffers:
            buffer.on_lost()


_lock = threading.Lock()
_handlers: dict[tuple[str, bool], _FolderHandler] = {}
_subscriptions: dict[EventBuffer, tuple[str, bool, _Identity | None]] = {}


def subscribe(root: str, recursive: bool, buffer: EventBuffer, afresh: bool) -> None:
    """Send a folder's events to a buffer. It blocks.

    A missing root is awaited. Raises `OSError` if the folder cannot be watched.
    """
    identity = _identify(root)
    with _lock:
        _observer()
        if buffer.is_closed:
            return
        if identity:
            key = identity[0], recursive
            handler = _handlers.get(key)
            if handler and (afresh or handler.is_lost or handler.identity != identity):
                _observer().unschedule(_handlers.pop(key).watch)
                handler.lose()
            handler = _handlers[key] = _handlers.get(key) or _FolderHandler(
                identity, recursive=recursive
            )
            handler.buffers |= {buffer}
        _subscriptions[buffer] = root, recursive, identity


def unsubscribe(buffer: EventBuffer) -> None:
    """Stop sending events to a buffer. It blocks."""
    with _lock:
        _, recursive, identity = _subscriptions.pop(buffer, ("", False, None))
        if identity and (handler := _handlers.get(key := (identity[0], recursive))):
            handler.buffers -= {buffer}
            if not handler.buffers:
                _observer().unschedule(_handlers.pop(key).watch)


def _check_roots() -> None:
    while True:
        time.sleep(_CHECK_ROOTS_EVERY)
        for buffer, (root, _, identity) in _subscriptions.copy().items():
            if _identify(root) != identity:
                buffer.on_lost()


@cache
def _observer() -> BaseObserver:
    observer: BaseObserver
    if sys.platform == "linux":
        from watchdog.observers.inotify import InotifyObserver
        from watchdog.observers.inotify_move_event_grouper import InotifyMoveEventGrouper

        # By default a file that a chain moves away holds up all later events for half a second.
        InotifyMoveEventGrouper.delay = 0.005
        observer = InotifyObserver(generate_full_events=True)
    else:
        from watchdog.observers import Observer

        observer = Observer()
    observer.start()
    threading.Thread(target=_check_roots, name="watched folders", daemon=True).start()
    return observer
