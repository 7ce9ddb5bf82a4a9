"""An attempt's output, on its way to the log and to the process's values."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from runner.expressions.secrets import Secrets
from runner.expressions.values import MAX_VALUE_BYTES
from runner.sdk.executor import Stream
from runner.store.db.connect import StoreError
from runner.store.queries.attempts import Chunk

MAX_LOG_BYTES = 100 * 2**20
_FLUSH_SECONDS = 0.1
_FLUSH_BYTES = 2**18
_MAX_BUFFERED = 2**20
_TAIL_BYTES = 2000


class AttemptOutput:
    """Masks and buffers what an attempt writes, and flushes it to the store.

    Most attempts end before their first flush, and their log commits with their result.
    """

    def __init__(self, secrets: Secrets, store: Callable[[list[Chunk]], Awaitable[None]]) -> None:
        self._secrets = secrets
        self._store = store
        self._values: dict[str, bytearray | None] = {}
        self._withheld: dict[str, bytes] = {}
        self._pending: list[tuple[str, float, bytearray]] = []
        self._pending_bytes = 0
        self._room = MAX_LOG_BYTES
        self._timer: asyncio.TimerHandle | None = None
        self._flushing: asyncio.Task[None] | None = None
        self._error_tail = b""

    def write(self, stream: Stream, data: bytes) -> bool:
        value = self._values.setdefault(stream, bytearray())
        if value is not None:
            value += data
            if len(value) > MAX_VALUE_BYTES:
                self._values[stream] = None
        if self._room >= 0:
            masked, self._withheld[stream] = self._secrets.mask_stream(
                self._withheld.get(stream, b"") + data
            )
            self._log(stream, masked)
            if self._pending_bytes >= _FLUSH_BYTES:
                self._flush()
            elif self._timer is None:
                self._timer = asyncio.get_running_loop().call_later(_FLUSH_SECONDS, self._flush)
        return self._pending_bytes < _MAX_BUFFERED

    async def drain(self) -> None:
        while self._flushing and self._pending_bytes >= _MAX_BUFFERED:
            await asyncio.shield(self._flushing)

    def text(self, stream: Stream) -> str:
        value = self._values.get(stream, b"")
        if value is None:
            raise ValueError(f"{stream} is over {MAX_VALUE_BYTES >> 20} MB: write it to a file")
        return value.decode(errors="replace")

    def last_error_line(self) -> str:
        return self._error_tail.decode(errors="replace").strip().rpartition("\n")[2].strip()[-300:]

    async def close(self) -> list[Chunk]:
        """Stop flushing, and hand over what the log still lacks."""
        for stream, tail in self._withheld.items():
            self._log(stream, self._secrets.mask_bytes(tail))
        self._room = -1
        if self._timer:
            self._timer.cancel()
        if self._flushing:
            await self._flushing
        return self._take()

    def _log(self, stream: str, data: bytes) -> None:
        if not data or self._room < 0:
            return
        if stream == "stderr":
            self._error_tail = (self._error_tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        room, self._room = self._room, self._room - len(data)
        self._append(stream, data[:room])
        if self._room < 0:
            self._append(
                "stderr", f"\n[runner: the log is cut here, at {MAX_LOG_BYTES >> 20} MB]\n".encode()
            )

    def _append(self, stream: str, data: bytes) -> None:
        if not self._pending or self._pending[-1][0] != stream:
            self._pending.append((stream, time.time(), bytearray()))
        self._pending[-1][2].extend(data)
        self._pending_bytes += len(data)

    def _take(self) -> list[Chunk]:
        pending, self._pending, self._pending_bytes = self._pending, [], 0
        return [(stream, at, bytes(data)) for stream, at, data in pending]

    def _flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._flushing is None:
            self._flushing = asyncio.create_task(self._write_pending())

    async def _write_pending(self) -> None:
        try:
            while chunks := self._take():
                await self._store(chunks)
                if self._pending_bytes < _FLUSH_BYTES:
                    break
        except StoreError as error:
            # Holding the output back would stall the process for as long as the store is down.
            self._take()
            self._append("stderr", f"\n[runner: some output is missing here: {error}]\n".encode())
        finally:
            self._flushing = None
