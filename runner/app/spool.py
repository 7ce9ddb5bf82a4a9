"""Writing standard output without ever waiting for whoever reads it."""

import contextlib
import sys
import threading
import time
from collections import deque
from collections.abc import Callable

_MAX_WAITING = 50_000
_GATHER_SECONDS = 0.005
_TIMEOUT_AT_EXIT = 5.0


class Spool:
    """Writes lines from a thread. A stalled pipe costs the oldest lines, and holds up no run."""

    def __init__(self, on_loss: Callable[[int], str]) -> None:
        """`on_loss` makes the line that stands for so many dropped ones."""
        self._waiting: deque[Callable[[], str]] = deque()
        self._dropped = 0
        self._on_loss = on_loss
        self._has_work = threading.Event()
        self._is_closing = False
        self._thread = threading.Thread(target=self._serve, name="console", daemon=True)
        self._thread.start()

    def add(self, make_line: Callable[[], str]) -> None:
        """The line is made later, on the spool's thread."""
        self._waiting.append(make_line)
        if len(self._waiting) > _MAX_WAITING:
            self._waiting.popleft()
            self._dropped += 1
        if not self._has_work.is_set():
            self._has_work.set()

    def close(self) -> None:
        self._is_closing = True
        self._has_work.set()
        self._thread.join(_TIMEOUT_AT_EXIT)

    def _serve(self) -> None:
        # Its own file object: at exit Python would wait for the lock of a blocked `sys.stdout`.
        output = open(sys.stdout.fileno(), "wb", buffering=0, closefd=False)  # noqa: SIM115
        while self._waiting or not self._is_closing:
            self._has_work.wait()
            if not self._is_closing:
                time.sleep(_GATHER_SECONDS)
                self._has_work.clear()
            if self._is_closing:
                self._has_work.set()
            dropped, self._dropped = self._dropped, 0
            lines = [self._on_loss(dropped)] if dropped else []
            lines += [self._waiting.popleft()() for _ in range(min(len(self._waiting), 1000))]
            data = memoryview("".join(f"{line}\n" for line in lines).encode(errors="replace"))
            with contextlib.suppress(OSError):  # a closed pipe or a full disk
                while data and (written := output.write(data)):
                    data = data[written:]
            if self._waiting:
                self._has_work.set()
