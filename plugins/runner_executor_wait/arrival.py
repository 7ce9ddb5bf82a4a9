"""Waiting for a file to be there and complete."""

import asyncio
import time

from runner.sdk.helpers import globs
from runner.sdk.helpers.files import Settling, stamp_of

_POLL_SECONDS = 0.25
_MAX_DUTY_CYCLE = 0.05
"""The share of the time that may go to polling, when a pattern matches a great many files."""


class Arrival:
    """Polls a path or a pattern until a file that it names is complete."""

    def __init__(self, written: str, settle: float) -> None:
        self._written = written
        self._settling = Settling(settle)
        self.obstacle = "is not there"

    async def wait(self, deadline: float) -> str | None:
        """Return the file's path, or None. One that is there at the deadline may still settle."""
        has_grace = True
        while True:
            began, is_late = time.monotonic(), time.time() >= deadline
            if found := await asyncio.to_thread(self._poll):
                return found
            now = time.monotonic()
            settling = [at - now for at in self._settling.quiet_at.values() if at > began]
            if is_late and not (has_grace and settling):
                return None
            if is_late:
                has_grace = False
                await asyncio.sleep(max(settling))
            else:
                pause = max(_POLL_SECONDS, (now - began) / _MAX_DUTY_CYCLE)
                await asyncio.sleep(min(pause, deadline - time.time(), *settling))

    def _poll(self) -> str | None:
        self._settling.begin_look()
        self.obstacle = "is not there"
        for path in globs.expand(self._written):
            try:
                stamp = stamp_of(path)
            except OSError as error:
                self.obstacle = f"cannot be read ({error.strerror})"
                continue
            if stamp and not stamp.is_folder:
                self.obstacle = "is still being written"
                if self._settling.is_complete(path, stamp):
                    return path
        return None
