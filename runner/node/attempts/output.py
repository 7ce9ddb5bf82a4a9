"""An attempt's output, on its way to the log and to the process's values."""

import asyncio
import contextlib
import marshal
import os
import tempfile
import time
from collections import deque
from collections.abc import Awaitable, Callable

from runner.expressions.secrets import Secrets
from runner.expressions.values import MAX_VALUE_BYTES
from runner.keeper.job import MAX_LOG_BYTES
from runner.sdk.executor import Stream
from runner.sdk.helpers.process import KeptOutput
from runner.store.db.connect import StoreError
from runner.store.queries.attempts import Chunk

_FLUSH_SECONDS = 0.1
_FLUSH_BYTES = 2**18
_MAX_BACKLOG = 2**23
_MAX_HELD_UP = 0.5
"""How long an executor waits for a slow store before its output goes to a file."""
_MAX_IN_MEMORY = 2**16
_TAIL_BYTES = 2000


class Backlog:
    """The output that a node's attempts together have yet to store, and where more may wait."""

    def __init__(self, folder: str | None = None) -> None:
        self.folder = folder
        self.has_room = asyncio.Event()
        self.has_room.set()
        self._size = 0

    def add(self, size: int) -> None:
        self._size += size
        if self._size < _MAX_BACKLOG:
            self.has_room.set()
        else:
            self.has_room.clear()


class _Scratch:
    """A file with no name, made at the first write."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder
        self._file: int | None = None
        self._size = 0

    def add(self, data: bytes | bytearray) -> bytes | slice:
        """Return where the data is in the file, or the data itself if it cannot be written."""
        with contextlib.suppress(OSError):
            if self._file is None:
                with tempfile.TemporaryFile(dir=self._folder) as file:
                    self._file = os.dup(file.fileno())
            if os.pwrite(self._file, data, self._size) == len(data):
                self._size += len(data)
                return slice(self._size - len(data), self._size)
        return bytes(data)

    def get(self, part: bytes | slice) -> bytes:
        if isinstance(part, bytes):
            return part
        assert self._file is not None
        return os.pread(self._file, part.stop - part.start, part.start)

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None


class _Value:
    """What was written to one stream. It waits in a file, but for the parts that had a secret."""

    def __init__(self, scratch: _Scratch) -> None:
        self.size = 0
        self.lack: str | None = None
        """Why it is not whole."""
        self._scratch = scratch
        self._parts: list[bytes | slice] = []
        self._tail = bytearray()

    def add(self, data: bytes, *, has_secret: bool) -> None:
        if self.size > MAX_VALUE_BYTES:
            return
        self.size += len(data)
        if has_secret:
            self._parts.append(bytes(self._tail) + data)
        else:
            self._tail += data
            if len(self._tail) < _MAX_IN_MEMORY:
                return
            self._parts.append(self._scratch.add(self._tail))
        self._tail = bytearray()

    def read(self, limit: int) -> bytearray:
        data = bytearray()
        for part in self._parts:
            if len(data) < limit:
                data += self._scratch.get(part)
        return data + self._tail


class AttemptOutput:
    """Masks and buffers what an attempt writes, and flushes it to the store.

    Most attempts end before their first flush, and their log commits with their result.
    """

    def __init__(
        self,
        secrets: Secrets,
        store: Callable[[list[Chunk]], Awaitable[None]],
        backlog: Backlog | None = None,
        position: int = 0,
    ) -> None:
        """The log already has what a keeper sends up to `position`."""
        self.position = position
        """That of the last piece from a keeper which has gone to `store`."""
        self._logged_before = self._latest_position = position
        self._secrets = secrets
        self._store = store
        self._backlog = backlog or Backlog()
        self._scratch = _Scratch(self._backlog.folder)
        self._values: dict[str, _Value] = {}
        self._withheld: dict[Stream, bytes] = {}
        self._pending: list[tuple[str, float, bytearray]] = []
        self._pending_bytes = 0
        self._overflow: deque[bytes | slice] = deque()
        """Chunks that come before those pending."""
        self._room = MAX_LOG_BYTES
        self._timer: asyncio.TimerHandle | None = None
        self._flushing: asyncio.Task[None] | None = None
        self._error_tail = b""

    def write(self, stream: Stream, data: bytes) -> bool:
        raw = self._withheld.get(stream, b"") + data
        masked, withheld = self._secrets.mask_stream(raw)
        self._withheld[stream] = withheld
        self._add(stream, time.time(), masked, raw[: len(raw) - len(withheld)])
        return self._pending_bytes < _FLUSH_BYTES

    def write_kept(self, output: KeptOutput) -> bool:
        """Take a keeper's output. After False, await `until_room`: the keeper then spools."""
        is_logged = output.position <= self._logged_before
        self._latest_position = max(self._latest_position, output.position)
        masked = self._secrets.mask_bytes(output.masked)  # for those met since it started
        self._add(output.stream, output.at, masked, output.unmasked, is_logged)
        return self._backlog.has_room.is_set()

    async def until_room(self) -> None:
        await self._backlog.has_room.wait()

    async def drain(self) -> None:
        if self._flushing and not self._overflow:
            await asyncio.wait([self._flushing], timeout=_MAX_HELD_UP)
        if self._flushing and self._pending_bytes >= _FLUSH_BYTES:
            self._backlog.add(-self._pending_bytes)
            self._overflow.append(self._scratch.add(marshal.dumps(self._take())))
            await asyncio.sleep(0)

    def text(self, stream: Stream, limit: int | None = None) -> str:
        """All that was written to a stream, or its first `limit` bytes. Only the former raises."""
        value = self._value(stream)
        if limit is None and value.size > MAX_VALUE_BYTES:
            raise ValueError(f"{stream} is over {MAX_VALUE_BYTES >> 20} MB: write it to a file")
        if limit is None and value.lack:
            raise ValueError(f"{stream} is incomplete: {value.lack}")
        data = value.read(value.size if limit is None else limit) + self._withheld.get(stream, b"")
        return data[:limit].decode(errors="replace")

    def last_error_line(self) -> str:
        return self._error_tail.decode(errors="replace").strip().rpartition("\n")[2].strip()[-300:]

    async def close(self) -> list[Chunk]:
        """Stop flushing, and hand over what the log still lacks."""
        while self._withheld:
            stream, tail = self._withheld.popitem()
            self._add(stream, time.time(), self._secrets.mask_bytes(tail), tail)
        self._room = -1
        if self._timer:
            self._timer.cancel()
        if self._flushing:
            await self._flushing
        self._backlog.add(-self._pending_bytes)
        return self._take()

    def discard(self) -> None:
        """Free what it holds. The attempt is over, or another node's."""
        self._room = -1
        self._backlog.add(-self._pending_bytes)
        self._take()
        self._overflow.clear()
        self._values.clear()
        self._scratch.close()

    def _value(self, stream: str) -> _Value:
        return self._values.get(stream) or self._values.setdefault(stream, _Value(self._scratch))

    def _add(
        self, stream: str, at: float, masked: bytes, raw: bytes | str, is_logged: bool = False
    ) -> None:
        if isinstance(raw, str):
            self._value(stream).lack, raw = raw, masked
        self._value(stream).add(raw, has_secret=raw != masked)
        if not masked or self._room < 0:
            return
        if stream == "stderr":
            self._error_tail = (self._error_tail + masked[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        room, self._room = self._room, self._room - len(masked)
        if is_logged:
            return
        self._append(stream, at, masked[:room])
        if self._room < 0:
            cut = f"\n[runner: the log is cut here, at {MAX_LOG_BYTES >> 20} MB]\n"
            self._append("stderr", at, cut.encode())
        if self._pending_bytes >= _FLUSH_BYTES or not self._backlog.has_room.is_set():
            self._flush()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_FLUSH_SECONDS, self._flush)

    def _append(self, stream: str, at: float, data: bytes) -> None:
        pending = self._pending
        if not pending or pending[-1][0] != stream or len(pending[-1][2]) >= _FLUSH_BYTES:
            pending.append((stream, at, bytearray()))
        pending[-1][2].extend(data)
        self._pending_bytes += len(data)
        self._backlog.add(len(data))

    def _take(self) -> list[Chunk]:
        pending, self._pending, self._pending_bytes = self._pending, [], 0
        self.position = self._latest_position
        return [(stream, at, bytes(data)) for stream, at, data in pending]

    def _flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._flushing is None and self._pending:
            self._flushing = asyncio.create_task(self._write_pending())

    async def _write_pending(self) -> None:
        try:
            while self._overflow or self._pending:
                if self._overflow:
                    chunks, size = marshal.loads(self._scratch.get(self._overflow.popleft())), 0
                else:
                    size, chunks = self._pending_bytes, self._take()
                try:
                    await self._store(chunks)
                finally:
                    self._backlog.add(-size)
                if self._timer and not self._overflow and self._pending_bytes < _FLUSH_BYTES:
                    break  # the timer will see to the rest
        except StoreError:  # only if runner is stopping at once: otherwise `store` waits
            pass
        finally:
            self._flushing = None
