"""The one observer that serves every watched folder. Its functions block."""

import os
import stat
import sys
import threading
import time
from functools import cache
from typing import Protocol, TypeAlias

from watchdog import events
from watchdog.observers.api import BaseObserver

_CHECK_ROOTS_EVERY = 2.0
"""No event tells that a folder was renamed, mounted over, or made where there was none."""
_WANTED: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileDeletedEvent, events.FileMovedEvent),
    *(events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent),
    *(events.FileModifiedEvent, events.FileAttribEvent, events.DirAttribEvent),
    *(events.FileOpenedEvent, events.FileClosedEvent, events.FileClosedNoWriteEvent),
    events.EventsLostEvent,
]


class Listener(Protocol):
    """Called in the observer's threads."""

    is_closed: bool

    def on_event(self, event: events.FileSystemEvent, source: str, destination: str) -> None:
        """The paths are relative to the root. Either is empty if it is outside."""

    def on_lost(self) -> None:
        """Events are missing, and no more will come: subscribe again, then scan."""


_Identity: TypeAlias = tuple[str, int, int]


def _identify(root: str) -> _Identity | None:
    try:
        status = os.stat(root)
    except OSError:
        return None
    is_folder = stat.S_ISDIR(status.st_mode)
    return (os.path.realpath(root), status.st_dev, status.st_ino) if is_folder else None


class _Feed(events.FileSystemEventHandler):
    """The events of one folder, for all who watch it."""

    def __init__(self, identity: _Identity, *, recursive: bool) -> None:
        self.identity = identity
        self.listeners: frozenset[Listener] = frozenset()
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
            for listener in self.listeners:
                listener.on_event(event, source[self._skipped :], destination[self._skipped :])
        elif isinstance(event, events.DirDeletedEvent | events.DirMovedEvent):
            self.lose()
        if isinstance(event, events.DirMovedEvent):
            # If these were the halves of one move, watchdog may have dropped the folder's watch.
            if self._has_folder_left and not source:
                self.lose()
            self._has_folder_left |= not destination

    def lose(self) -> None:
        self.is_lost = True
        for listener in self.listeners:
            listener.on_lost()


_lock = threading.Lock()
_feeds: dict[tuple[str, bool], _Feed] = {}
_subscriptions: dict[Listener, tuple[str, bool, _Identity | None]] = {}


def subscribe(root: str, recursive: bool, listener: Listener, afresh: bool) -> None:
    """A missing root is awaited. Raises `OSError` if the folder cannot be watched."""
    identity = _identify(root)
    with _lock:
        _observer()
        if listener.is_closed:
            return
        if identity:
            key = identity[0], recursive
            feed = _feeds.get(key)
            if feed and (afresh or feed.is_lost or feed.identity != identity):
                _observer().unschedule(_feeds.pop(key).watch)
                feed.lose()
            feed = _feeds[key] = _feeds.get(key) or _Feed(identity, recursive=recursive)
            feed.listeners |= {listener}
        _subscriptions[listener] = root, recursive, identity


def unsubscribe(listener: Listener) -> None:
    with _lock:
        _, recursive, identity = _subscriptions.pop(listener, ("", False, None))
        if identity and (feed := _feeds.get(key := (identity[0], recursive))):
            feed.listeners -= {listener}
            if not feed.listeners:
                _observer().unschedule(_feeds.pop(key).watch)


def _check_roots() -> None:
    while True:
        time.sleep(_CHECK_ROOTS_EVERY)
        for listener, (root, _, identity) in _subscriptions.copy().items():
            if _identify(root) != identity:
                listener.on_lost()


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
