"""What is stored of a file, and which conditions a difference from that meets."""

import fcntl
import hashlib
import os
import struct
import sys
from typing import NamedTuple

from runner.sdk.helpers.files import Stamp

HASHED_BYTES = 2**20
_GET_GENERATION = 0x80087601  # FS_IOC_GETVERSION


class Version(NamedTuple):
    """What identifies a file's content at one time."""

    stamp: Stamp
    generation: int | None = None
    """Tells a new file from the deleted one whose inode number it was given."""
    digest: str | None = None
    """Of the first `HASHED_BYTES`."""


class Reading(NamedTuple):
    """A file's current version, compared with its stored one."""

    version: Version
    keeps_old_bytes: bool = False
    """It starts with what the stored version held."""


def read_version(descriptor: int | None, stamp: Stamp, old: Version | None) -> Reading:
    if descriptor is None or stamp.is_folder:
        return Reading(Version(stamp))
    head = os.pread(descriptor, min(stamp.size, HASHED_BYTES), 0)
    keeps_old_bytes = old is not None and _digest(head[: old.stamp.size]) == old.digest
    return Reading(Version(stamp, _generation(descriptor), _digest(head)), keeps_old_bytes)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _generation(descriptor: int) -> int | None:
    if sys.platform != "linux":
        return None
    try:
        return int(struct.unpack_from("I", fcntl.ioctl(descriptor, _GET_GENERATION, bytes(8)))[0])
    except OSError:  # not every file system has one
        return None


def is_unaltered(old: Stamp | None, new: Stamp | None) -> bool:
    """Return whether two stamps show no change. A change inside a folder does not count."""
    return old == new or bool(old and new and old.is_folder and new.is_folder)


def conditions_met(
    old: Version | None,
    new: Reading | None,
    *,
    was_replaced: bool = False,
    was_written: bool = True,
    is_marked: bool = False,
) -> tuple[str, ...]:
    """Return the conditions that a change from `old` to `new` meets.

    Both are files, or both are folders. `was_replaced` says that the path was seen to go, or that
    another was moved onto it.
    """
    if new is None:
        return () if old is None else ("unlinkDir" if old.stamp.is_folder else "unlink",)
    now = new.version
    if now.stamp.is_folder:
        return ("addDir",) if old is None or was_replaced else ()
    if old is None:
        return ("add",)

    same_size = now.stamp.size == old.stamp.size
    looks_the_same = same_size and (new.keeps_old_bytes or None in (old.digest, now.digest))
    if looks_the_same and now.stamp.modified == old.stamp.modified:
        # Inodes are no evidence here: a remount or a restore renumbers every file.
        return ("add",) if was_replaced else ()

    is_new_file = was_replaced or now.stamp.inode != old.stamp.inode
    is_new_file |= len({old.generation, now.generation} - {None}) > 1
    is_fully_known = now.stamp.size <= HASHED_BYTES or not (was_written or is_new_file)
    has_same_bytes = same_size and new.keeps_old_bytes and is_fully_known
    has_grown = new.keeps_old_bytes and now.stamp.size > old.stamp.size > 0
    is_delivery = is_new_file or is_marked or not (has_same_bytes or has_grown)
    # An empty file is a flag, and its time is all that it has to say.
    is_change = not has_same_bytes or now.stamp.size == 0
    return ("add",) * is_delivery + ("change",) * is_change
