"""The files that a notification attaches, read in the transaction of its event.

A moment later the next process may have moved or rewritten them, and another node may be the one
that sends the notification.
"""

import os
import stat
import threading
from dataclasses import dataclass
from typing import BinaryIO

from runner.expressions.values import Json
from runner.sdk.helpers.paths import confined_path

MAX_COPIED_BYTES = 25 * 2**20
"""For the files of one notification."""
_READ_TIMEOUT = 2.0

_being_read: set[str] = set()
"""Folders. One that hangs, as a lost network mount does, may hold up the writer only once."""


@dataclass
class Snapshot:
    """A file at an event: its content, or else the version to look for, or else what is amiss."""

    content: bytes | None = None
    version: list[int] | None = None
    error: str = "its folder does not answer"

    def described(self) -> dict[str, Json]:
        """Return what a notification's payload keeps. The content has a row of its own."""
        return {"version": self.version} if self.version else {"error": self.error}


def take_snapshots(paths: list[str]) -> list[Snapshot]:
    """Read the files. One that is too large or too slow to copy gets only its version."""
    snapshots, room = [], MAX_COPIED_BYTES
    for path in paths:
        snapshot, folder = Snapshot(), os.path.dirname(str.__str__(path))
        if folder not in _being_read:
            _being_read.add(folder)
            reader = threading.Thread(
                target=_read, args=(path, folder, room, snapshot), daemon=True
            )
            reader.start()
            reader.join(_READ_TIMEOUT)
        snapshots.append(Snapshot(**vars(snapshot)))  # the reader may not be done with its own
        room -= len(snapshots[-1].content or b"")
    return snapshots


def _read(path: str, folder: str, room: int, snapshot: Snapshot) -> None:
    try:
        with _open(path) as file:
            snapshot.version = size, _ = _version(file)
            if size <= room:
                snapshot.content = file.read(size)
    except (OSError, ValueError) as error:
        snapshot.version, snapshot.error = None, getattr(error, "strerror", None) or str(error)
    finally:
        _being_read.discard(folder)


def open_original(path: str, described: dict[str, Json]) -> BinaryIO:
    """Open a file that was not copied, unless it has changed since its snapshot."""
    if "error" in described:
        raise ValueError(described["error"])
    file = _open(path)
    if described.get("version", _version(file)) != _version(file):
        file.close()
        raise ValueError("it was too large to copy, and has changed since the event")
    return file


def _open(path: str) -> BinaryIO:
    found = confined_path(path)
    if not stat.S_ISREG(found.stat().st_mode):  # to open a pipe is to wait for its writer
        raise ValueError("it is not a regular file")
    return found.open("rb")


def _version(file: BinaryIO) -> list[int]:
    status = os.fstat(file.fileno())
    return [status.st_size, status.st_mtime_ns]
