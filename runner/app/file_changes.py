"""Waiting for files to change: written, replaced by rename, or swapped behind a symlink."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from runner.plan.source.locations import folders_of, is_pattern, matches_of
from runner.threads import in_thread

_KINDS: list[type[events.FileSystemEvent]] = [
    *(events.FileMovedEvent, events.FileCreatedEvent, events.FileDeletedEvent),
    *(events.FileModifiedEvent, events.DirMovedEvent, events.DirCreatedEvent),
    *(events.DirDeletedEvent, events.EventsLostEvent),
]
_QUIET_SECONDS = 0.15
"""Editors and `git pull` save in several steps."""
_FILE_CLOCK_LAG = 0.02
_MAX_LINKS = 40


async def wait_for_change(paths: Sequence[Path], *, since: float) -> None:
    """Return once a file, or what a pattern matches, differs from `since`, and has come to rest.

    Events only say when to look. Processes often write beside the plan, so after each event the
    watch is dropped for a moment: a busy folder then costs a few looks a second, not one a write.
    """
    known = seen = await in_thread(_stamps, paths)
    is_changed = any(
        stamp and since - _FILE_CLOCK_LAG <= stamp[-1] <= time.time() for stamp in known
    )
    while not is_changed:
        await _next_event(paths, known)
        began = time.monotonic()
        seen = await in_thread(_stamps, paths)
        is_changed = seen != known
        if not is_changed:
            await asyncio.sleep(max(2 * _QUIET_SECONDS, 10 * (time.monotonic() - began)))
    for _ in range(20):  # one that never rests is read all the same
        await asyncio.sleep(_QUIET_SECONDS)
        before, seen = seen, await in_thread(_stamps, paths)
        if seen == before:
            return


def _stamps(paths: Sequence[Path]) -> list[tuple[float, ...]]:
    def stamp(path: Path) -> tuple[float, ...]:
        try:
            found = path.stat()
        except OSError:
            matches = map(Path, matches_of(str(path)) if is_pattern(str(path)) else ())
            stamps = sorted(filter(None, map(stamp, matches)), key=lambda one: one[-1])
            return tuple(part for one in stamps for part in one)
        return found.st_ino, found.st_size, found.st_ctime

    return [stamp(path) for path in paths]


class _AnyEvent(events.FileSystemEventHandler):
    def __init__(self, call: Callable[[], object]) -> None:
        self._call = call

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._call()


async def _next_event(paths: Sequence[Path], known: list[tuple[float, ...]]) -> None:
    happened, observer = asyncio.Event(), Observer()
    handler = _AnyEvent(partial(asyncio.get_running_loop().call_soon_threadsafe, happened.set))
    observer.start()
    try:
        if (
            await in_thread(_watch, observer, handler, paths)
            and await in_thread(_stamps, paths) == known
        ):
            await happened.wait()
    finally:
        await in_thread(observer.stop)


def _watch(observer: BaseObserver, handler: _AnyEvent, paths: Sequence[Path]) -> bool:
    """False if a folder cannot be watched, and has to be looked at again and again."""
    try:
        inner = [Path(folder) for path in paths for folder in folders_of(str(path))]
        for folder in {one for path in (*paths, *inner) for one in _folders_on_the_way(path)}:
            observer.schedule(handler, str(folder), event_filter=_KINDS)
    except OSError:
        return False
    return True


def _folders_on_the_way(path: Path) -> set[Path]:
    """That of the file, or the nearest that exists, and that of each symlink that leads to it."""
    folders: set[Path] = set()
    here, rest, links = Path("/"), list(path.absolute().parts[1:]), 0
    while rest and links < _MAX_LINKS:
        step = Path(os.path.normpath(here / rest.pop(0)))
        if step.is_symlink():
            folders.add(here)
            here, rest, links = Path("/"), [*(here / step.readlink()).parts[1:], *rest], links + 1
        elif step.is_dir():
            here = step
        else:
            break
    return folders | {here}
