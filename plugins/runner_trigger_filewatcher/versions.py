"""What is stored of a file, and which conditions a difference from that meets."""

import fcntl
import hashlib
import os
import struct
import sys
from collections.abc import Sequence
from typing import NamedTuple

from runner.sdk.helpers.files import Stamp

BLOCK_BYTES = 2**20
_GET_GENERATION = 0x80087601  # FS_IOC_GETVERSION


class Version(NamedTuple):
    """What identifies a file's content at one time."""

    stamp: Stamp
    generation: int | None = None
    """Tells a new file from the deleted one whose inode number it was given."""
    digest: str | None = None
    """Of the first block."""
    rest: Sequence[str] = ()
    """For a longer file: a running digest up to its last whole block, then one to its end."""


class Reading(NamedTuple):
    """A file's current version, compared with its stored one."""

    version: Version
    keeps_old_bytes: bool = False
    """It starts with what the stored version held."""


def read_version(
    descriptor: int | None, stamp: Stamp, old: Version | None, *, is_whole: bool = True
) -> Reading:
    """Read a file, or without `is_whole` only its first block."""
    if descriptor is None or stamp.is_folder:
        return Reading(Version(stamp))
    head = os.pread(descriptor, min(stamp.size, BLOCK_BYTES), 0)
    keeps_old_bytes = old is not None and _digest(head[: old.stamp.size]) == old.digest
    version = Version(stamp, _generation(descriptor), _digest(head))
    if is_whole and stamp.size > BLOCK_BYTES:
        rest = _read_rest(descriptor, version, old if keeps_old_bytes else None)
        version = version._replace(rest=rest)
    return Reading(version, keeps_old_bytes)


def _read_rest(descriptor: int, new: Version, old: Version | None) -> Sequence[str]:
    """`old` starts alike. If the file has only grown since, what `old` covers is not read again."""
    size, first, running = new.stamp.size, 1, ""
    if old and old.rest and (old.stamp.inode, old.generation) == (new.stamp.inode, new.generation):
        if (old.stamp.size, old.stamp.modified) == (size, new.stamp.modified):
            return old.rest
        if old.stamp.size < size:
            first, running = old.stamp.size // BLOCK_BYTES, old.rest[0]
    last, tail = divmod(size, BLOCK_BYTES)
    for block in range(first, last):
        running = _digest(running.encode() + os.pread(descriptor, BLOCK_BYTES, block * BLOCK_BYTES))
    return [running, _digest(running.encode() + os.pread(descriptor, tail, last * BLOCK_BYTES))]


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
    if old.rest or now.stamp.size <= BLOCK_BYTES:
        keeps_the_rest = list(old.rest) == list(now.rest)
    else:  # only its first block was read
        keeps_the_rest = not (was_written or is_new_file)
    has_same_bytes = same_size and new.keeps_old_bytes and keeps_the_rest
    has_grown = new.keeps_old_bytes and now.stamp.size > old.stamp.size > 0
    is_delivery = is_new_file or is_marked or not (has_same_bytes or has_grown)
    # An empty file is a flag, and its time is all that it has to say.
    is_change = not has_same_bytes or now.stamp.size == 0
    return ("add",) * is_delivery + ("change",) * is_change
