"""Hearing that a file has changed: written, replaced by rename, or swapped behind a symlink."""

import contextlib
import logging
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer

log = logging.getLogger("runner")

_REPLACED: list[type[events.FileSystemEvent]] = [
    *(events.FileMovedEvent, events.FileCreatedEvent, events.FileDeletedEvent),
    *(events.DirMovedEvent, events.DirCreatedEvent, events.EventsLostEvent),
]
_WRITTEN: list[type[events.FileSystemEvent]] = [events.FileModifiedEvent]
_MOST_WATCHED_SINGLY = 8
"""Processes often write beside the plan. Watching a file and not its folder skips all that."""
_MOST_LINKS = 40


def _names_on_the_way(path: Path) -> set[Path]:
    """The file that a path leads to, and each symlink that it passes."""
    names: set[Path] = set()
    here, rest = Path("/"), list(path.absolute().parts[1:])
    while rest and len(names) < _MOST_LINKS:
        step = Path(os.path.normpath(here / rest.pop(0)))
        if step.is_symlink():
            names.add(step)
            here, rest = Path("/"), [*(here / step.readlink()).parts[1:], *rest]
        elif rest and not step.is_dir():
            return names | {step}  # its folder is missing: wait for that
        else:
            here = step
    return names | {here}


class FileChanges(events.FileSystemEventHandler):
    def __init__(self, on_change: Callable[[], object]) -> None:
        """`on_change` is called on another thread."""
        self._on_change = on_change
        self._observer = Observer()
        self._observer.start()
        self._names: frozenset[str] = frozenset()
        self._folders: frozenset[str] = frozenset()

    def watch(self, paths: Iterable[Path], *, since: float) -> None:
        """Watch just these. For a folder, that is its entries. A change after `since` counts."""
        paths = list(paths)
        names = [name for path in paths for name in sorted(_names_on_the_way(path))]
        files = list(
            dict.fromkeys(name for name in names if name.is_file() and not name.is_symlink())
        )
        folders = {name for name in names if name.is_dir() and not name.is_symlink()}
        wanted = {name.parent: _REPLACED for name in names}
        wanted |= dict.fromkeys(files[:_MOST_WATCHED_SINGLY], _WRITTEN)
        for folder in (*folders, *(file.parent for file in files[_MOST_WATCHED_SINGLY:])):
            wanted[folder] = _REPLACED + _WRITTEN

        self._names, self._folders = frozenset(map(str, names)), frozenset(map(str, folders))
        self._observer.unschedule_all()
        for path, kinds in wanted.items():
            try:
                self._observer.schedule(self, str(path), event_filter=kinds)
            except OSError as error:
                log.warning(
                    "cannot watch %s (%s): reload with SIGHUP", path, error, extra={"once": True}
                )
        for path in paths:
            with contextlib.suppress(OSError):
                if since <= path.stat().st_ctime <= time.time():
                    self._on_change()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        paths = os.fsdecode(event.src_path), os.fsdecode(event.dest_path)
        if isinstance(event, events.EventsLostEvent) or any(
            path in self._names or os.path.dirname(path) in self._folders for path in paths
        ):
            self._on_change()

    def close(self) -> None:
        self._observer.stop()
