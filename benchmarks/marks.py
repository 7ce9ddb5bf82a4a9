"""The evidence by which every contender is timed: when each step's line reaches a FIFO."""

import os
import threading
import time
from collections.abc import Iterable
from pathlib import Path

PATIENCE = 30.0
"""Seconds without progress after which any wait gives up."""


class TrialError(Exception):
    """A contender did not do its work, so it gets no figure."""


class Marks:
    def __init__(self, path: Path) -> None:
        self.arrived: dict[str, float] = {}
        self.repeated: list[str] = []
        self._path = path
        self._awaited: list[set[str]] = []
        self._changed = threading.Condition()
        os.mkfifo(path)
        self._fifo = os.open(path, os.O_RDWR)  # being a writer too, we never read an end of file
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def wait(self, tags: Iterable[object]) -> list[float]:
        """The time at which each of these steps ran."""
        names = list(map(str, tags))
        with self._changed:
            self._awaited.append(awaited := {name for name in names if name not in self.arrived})
            while missing := len(awaited):
                if not self._changed.wait_for(lambda: not awaited, PATIENCE) and (
                    len(awaited) == missing
                ):
                    raise TrialError(f"{missing:,} of {len(names):,} steps never ran")
            self._awaited = list(filter(None, self._awaited))
        return [self.arrived[name] for name in names]

    def close(self) -> None:
        self._path.unlink()
        os.write(self._fifo, b"\0\n")
        self._reader.join()
        os.close(self._fifo)

    def _read(self) -> None:
        with open(self._fifo, closefd=False) as lines:
            for line in lines:
                now, tag = time.time(), line.rstrip("\n")
                if tag == "\0":
                    return
                with self._changed:
                    if tag in self.arrived:
                        self.repeated.append(tag)
                    self.arrived[tag] = now
                    for awaited in self._awaited:
                        awaited.discard(tag)
                    if not all(self._awaited):
                        self._changed.notify_all()
