"""Telling whether a file is complete. Everything here blocks, so call it in a thread."""

import contextlib
import errno
import fcntl
import os
import signal
import stat
import sys
import time
from collections.abc import Iterator
from functools import cache
from pathlib import PurePath
from typing import NamedTuple

DEFAULT_SETTLE = "2s"

_REMOTE = (
    *("9p", "afp", "afs", "beegfs", "ceph", "cifs", "fuse", "gfs", "gpfs", "lustre", "macfuse"),
    *("nfs", "ocfs", "smb", "vboxsf", "virtiofs", "webdav"),
)


class Stamp(NamedTuple):
    """A file's status, which differs after anything was done to it. Times are in nanoseconds."""

    is_folder: bool
    inode: int
    size: int
    modified: int
    changed: int


class Mount(NamedTuple):
    """The mounted file system that holds a path."""

    point: str
    is_remote: bool
    """Other machines may write to it, unseen by this one's kernel."""


def stamp_of(path: str) -> Stamp | None:
    """Return a path's stamp, or None if no file or folder is there. May raise `OSError`."""
    try:
        status = os.stat(path)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return None
        raise
    is_folder = stat.S_ISDIR(status.st_mode)
    if not (is_folder or stat.S_ISREG(status.st_mode)):
        return None
    return Stamp(is_folder, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def mount_of(path: str) -> Mount:
    import psutil

    real = PurePath(os.path.realpath(path))
    kinds = {one.mountpoint: one.fstype for one in psutil.disk_partitions(all=True)}
    point = next((str(above) for above in (real, *real.parents) if str(above) in kinds), "/")
    return Mount(point, kinds.get(point, "").startswith(_REMOTE))


@contextlib.contextmanager
def opened(path: str) -> Iterator[int | None]:
    """A descriptor to read from, or None.

    A link is not followed: closing a descriptor of the store would drop this process's locks on it.
    """
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW | os.O_NOCTTY)
    except OSError:
        yield None
        return
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def has_writer(descriptor: int | None) -> bool | None:
    """Whether any process has the file open for writing. None if the system will not say.

    Linux grants a read lease only on a file without writers, and only to its owner or root. Never
    ask about a remote file: NFS and SMB refuse leases for reasons of their own.
    """
    if sys.platform != "linux" or descriptor is None:
        return None
    try:
        # A writer that turns up during the lease raises a signal, and the default one is fatal.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return True
    except OSError:
        return None
    return False


class Settling:
    """Tells, look after look, whether files are complete: quiet for a while, and not open."""

    def __init__(self, settle: float) -> None:
        self._settle = settle
        self.quiet_at: dict[tuple[str, Stamp], float] = {}
        """For the files of this look, when each will have settled, by `time.monotonic`."""
        self.begin_look()

    def begin_look(self) -> None:
        self._earlier, self.quiet_at = self.quiet_at, {}
        self._mount_at = cache(mount_of)

    def is_complete(self, path: str, stamp: Stamp) -> bool:
        now, is_remote = time.monotonic(), self._mount_at(os.path.dirname(path)).is_remote
        # A server's clock may differ from ours.
        age = 0 if is_remote else max(0.0, time.time() - stamp.changed / 1e9)
        quiet_at = self._earlier.get((path, stamp), now + self._settle - age)
        self.quiet_at[path, stamp] = quiet_at
        if quiet_at > now or is_remote:
            return quiet_at <= now
        with opened(path) as descriptor:
            return not has_writer(descriptor)
