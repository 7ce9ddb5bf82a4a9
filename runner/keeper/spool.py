"""A keeper's folder: the ledger of the jobs that it holds, and their transcripts.

| File | Holds |
|---|---|
| `ledger` | Each job, written before it starts. So a job that is not listed has never run |
| a job's number | Its masked output and its exit. Only for much output, or while no node listens |
| `socket` | Where the next node connects |
| `errors` | The keeper's own standard error |

A keeper holds a lock on the folder itself for as long as it lives.
"""

import contextlib
import os
from collections.abc import Iterator

from runner.keeper.frames import VERSION, Frame, Kind, pack, pack_json, parse

LEDGER, SOCKET, ERRORS = "ledger", "socket", "errors"
MAX_FRAME_BYTES = 2**16
"""Of output in one frame."""
_READ_BYTES = 2 * MAX_FRAME_BYTES
_SPOOL_ABOVE = 2**16
_MAX_UNSPOOLED = 2**22
_COMPACT_ABOVE = 2**16
_MAX_SOCKET_PATH = 100


def create(folder: str, boot: str) -> None:
    """Make the folder of a keeper that has started nothing yet. `boot` names this boot."""
    os.mkdir(folder, 0o700)
    with open(os.path.join(folder, LEDGER), "wb", opener=_private) as file:
        file.write(_header(boot))


def remove(folder: str) -> None:
    for name in os.listdir(folder):
        os.unlink(os.path.join(folder, name))
    os.rmdir(folder)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _header(boot: str) -> bytes:
    return pack(Kind.HEADER, VERSION, boot.encode())


@contextlib.contextmanager
def socket_path(folder: str) -> Iterator[str]:
    """A path to the folder's socket that is short enough to bind or connect to."""
    path = os.path.join(folder, SOCKET)
    if len(os.fsencode(path)) <= _MAX_SOCKET_PATH:
        yield path
    elif os.path.isdir("/proc/self/fd"):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            yield f"/proc/self/fd/{descriptor}/{SOCKET}"
        finally:
            os.close(descriptor)
    else:
        import tempfile

        with tempfile.TemporaryDirectory(dir="/tmp") as short:
            os.symlink(folder, f"{short}/link")
            yield f"{short}/link/{SOCKET}"


def read_ledger(content: bytes) -> tuple[str, dict[int, list[Frame]]]:
    """Return the boot that a ledger was begun in, and the frames of each job that is held.

    The boot is "" if the ledger may lack a job: it is torn, or of another version.
    """
    frames, size = parse(content)
    if not frames or frames[0][:2] != (Kind.HEADER, VERSION):
        return "", {}
    held: dict[int, list[Frame]] = {}
    for frame in frames[1:]:
        kind, job = frame[:2]
        if kind == Kind.HELD:
            held[job] = [frame]
        elif kind == Kind.RELEASE:
            held.pop(job, None)
        elif kind == Kind.SPAWNED and job in held and frame[3].isdigit() and len(frame[3]) < 10:
            held[job].append(frame)
    return frames[0][3].decode(errors="replace") if size == len(content) else "", held


class Ledger:
    """The list of the jobs that a keeper holds, which outlasts the keeper.

    It is not flushed to the disk, so it is complete only until the machine is next booted.
    """

    def __init__(self, folder: str) -> None:
        self._path = os.path.join(folder, LEDGER)
        try:
            with open(self._path, "rb") as file:
                self.boot, self.held = read_ledger(file.read())
        except OSError:
            self.boot, self.held = "", {}
        self._file: int | None = None
        self._unwritten = bytearray()
        self._size = self._compacted_size = 0
        self._rewrite()

    def hold(self, job: int, label: bytes) -> None:
        """List a job with its `Label`. It may start after the next `commit`."""
        self.held[job] = []
        self._add((Kind.HELD, job, 0, label))

    def commit(self) -> bool:
        """Write what is listed. False if a file remains that says that those jobs never ran."""
        self.flush()
        return self._file is not None or not os.path.exists(self._path)

    def spawned(self, job: int, pid: int, at: float) -> None:
        if job in self.held:
            self._add((Kind.SPAWNED, job, at, b"%d" % pid))

    def release(self, job: int) -> None:
        del self.held[job]
        self._unwritten += pack(Kind.RELEASE, job)

    def flush(self) -> None:
        if self._file is None or self._size > _COMPACT_ABOVE + 2 * self._compacted_size:
            self._rewrite()
        elif self._unwritten:
            try:
                self._size += _write_all(self._file, self._unwritten)
            except OSError:
                self._give_up()
        self._unwritten.clear()

    def sync(self) -> None:
        self.flush()
        if self._file is not None:
            os.fsync(self._file)

    def _add(self, frame: Frame) -> None:
        kind, job, at, data = frame
        self.held[job].append(frame)
        self._unwritten += pack(kind, job, data, at)

    def _rewrite(self) -> None:
        frames = (frame for frames in self.held.values() for frame in frames)
        content = _header(self.boot) + b"".join(pack(k, job, d, at) for k, job, at, d in frames)
        self._close()
        try:
            self._file = _private(f"{self._path}.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
            self._size = self._compacted_size = _write_all(self._file, content)
            os.replace(f"{self._path}.new", self._path)
        except OSError:
            self._give_up()

    def _give_up(self) -> None:
        """Remove a file that lacks a job, as it would say that the job has never run."""
        self._close()
        with contextlib.suppress(OSError):
            os.unlink(self._path)

    def _close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None


class Transcript:
    """A job's frames, kept until the job is released: the first in a file, the rest in memory."""

    def __init__(self, folder: str, job: int) -> None:
        self._path = f"{folder}/{job}"
        self._job = job
        self._file: int | None = None
        self._spooled = 0
        self._tail = bytearray()
        self._unmasked: list[bytes] = []
        """The data of each MASKED frame, which stays out of the file."""
        self._read_to = self._unmasked_read = 0
        self._has_gap = False

    @property
    def has_unread(self) -> bool:
        return self._read_to < self._spooled + len(self._tail)

    @property
    def is_all_spooled(self) -> bool:
        return not (self._tail or self._unmasked)

    def restore(self) -> bool:
        """Take up the file of an earlier keeper. Returns whether it holds the job's exit."""
        last = 0
        with contextlib.suppress(OSError):
            self._file = os.open(self._path, os.O_RDWR)
            while last != Kind.EXIT:
                frames, size = parse(os.pread(self._file, _READ_BYTES, self._spooled))
                if not frames:
                    break
                self._spooled, last = self._spooled + size, frames[-1][0]
            os.ftruncate(self._file, self._spooled)
        return last == Kind.EXIT

    def add_output(self, kind: int, at: float, masked: bytes, unmasked: bytes | None) -> None:
        """Add output. `unmasked` is what the program wrote, if that differs."""
        if len(self._tail) > _MAX_UNSPOOLED and (error := self.spool()):
            if not self._has_gap:
                self._tail += pack(Kind.GAP, self._job, f"{error.strerror}".encode(), at)
            self._has_gap = True
            return
        self._has_gap = False
        for start in range(0, len(masked), MAX_FRAME_BYTES):
            if unmasked is not None:
                self._unmasked.append(b"" if start else unmasked)
                self._tail += pack(Kind.MASKED, self._job)
            self._tail += pack(kind, self._job, masked[start : start + MAX_FRAME_BYTES], at)
        if len(self._tail) > _SPOOL_ABOVE:
            self.spool()

    def add_exit(self, at: float, facts: dict[str, object]) -> None:
        self._tail += pack_json(Kind.EXIT, self._job, facts, at)

    def spool(self) -> OSError | None:
        """Move what is in memory to the file, or return why that cannot be done."""
        try:
            if self._tail:
                if self._file is None:
                    self._file = self._create()
                os.lseek(self._file, self._spooled, os.SEEK_SET)
                self._spooled += _write_all(self._file, self._tail)
                self._tail.clear()
        except OSError as error:
            return error
        return None

    def rewind(self) -> None:
        self._read_to = self._unmasked_read = 0

    def read(self) -> bytes:
        """The next few frames, as they are sent."""
        if not (self._spooled or self._unmasked or len(self._tail) > _READ_BYTES):
            start, self._read_to = self._read_to, len(self._tail)
            return bytes(self._tail[start:])
        if self._file is not None and self._read_to < self._spooled:
            most = min(_READ_BYTES, self._spooled - self._read_to)
            data = os.pread(self._file, most, self._read_to)
        else:
            start = self._read_to - self._spooled
            data = bytes(self._tail[start : start + _READ_BYTES])
        frames, size = parse(data)
        if not size and self._read_to < self._spooled:  # someone has cut the file
            self._read_to = self._spooled
            return pack(Kind.GAP, self._job, b"its spool file is damaged")
        self._read_to += size
        if not self._unmasked:
            return data[:size]
        return b"".join(map(self._with_unmasked, frames))

    def sync(self) -> None:
        if self._file is not None:
            os.fsync(self._file)

    def remove(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None
            with contextlib.suppress(OSError):
                os.unlink(self._path)

    def _with_unmasked(self, frame: Frame) -> bytes:
        kind, job, at, data = frame
        if kind == Kind.MASKED:
            kind, data = Kind.UNMASKED, self._unmasked[self._unmasked_read]
            self._unmasked_read += 1
        return pack(kind, job, data, at)

    def _create(self) -> int:
        try:
            return _private(self._path, os.O_RDWR | os.O_CREAT | os.O_TRUNC)
        except FileNotFoundError:  # the folder was deleted, but the node may still be there
            import tempfile

            with tempfile.TemporaryFile() as file:
                return os.dup(file.fileno())


def _write_all(file: int, data: bytes | bytearray) -> int:
    written = os.write(file, data)
    while written < len(data):
        written += os.write(file, data[written:])
    return written
