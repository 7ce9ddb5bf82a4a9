"""Waiting for a file to be there and complete."""

import asyncio
import os
import time
from functools import cache

from runner.sdk.helpers import globs
from runner.sdk.helpers.files import Stamp, has_writer, mount_of, opened, stamp_of

_POLL_SECONDS = 0.25
_MAX_DUTY_CYCLE = 0.05
"""The share of the time that may go to polling, when a pattern matches a great many files."""


class Arrival:
    """Polls a path or a pattern until a file that it names is complete."""

    def __init__(self, written: str, settle: float) -> None:
        self._written = written
        self._settle = settle
        self._quiet_at: dict[tuple[str, Stamp], float] = {}
        self.obstacle = "is not there"

    async def wait(self, deadline: float) -> str | None:
        """Return the file's path, or None. One that is there at the deadline may still settle."""
        has_grace = True
        while True:
            began, is_late = time.monotonic(), time.time() >= deadline
            if found := await asyncio.to_thread(self._poll):
                return found
            now = time.monotonic()
            settling = [at - now for at in self._quiet_at.values() if at > began]
            if is_late and not (has_grace and settling):
                return None
            if is_late:
                has_grace = False
                await asyncio.sleep(max(settling))
            else:
                pause = max(_POLL_SECONDS, (now - began) / _MAX_DUTY_CYCLE)
                await asyncio.sleep(min(pause, deadline - time.time(), *settling))

    def _poll(self) -> str | None:
        earlier, self._quiet_at, self.obstacle = self._quiet_at, {}, "is not there"
        mount_at = cache(mount_of)
        for path in globs.expand(self._written):
            try:
                stamp = stamp_of(path)
            except OSError as error:
                self.obstacle = f"cannot be read ({error.strerror})"
                continue
            if stamp and not stamp.is_folder:
                self.obstacle, now = "is still being written", time.monotonic()
                is_remote = mount_at(os.path.dirname(path)).is_remote
                first_guess = now + self._settle - (0 if is_remote else _age(stamp))
                self._quiet_at[path, stamp] = earlier.get((path, stamp), first_guess)
                if self._quiet_at[path, stamp] <= now and (is_remote or not _has_writer(path)):
                    return path
        return None


def _age(stamp: Stamp) -> float:
    """Return the seconds since a local file changed. A server's clock may differ from ours."""
    return max(0.0, time.time() - stamp.changed / 1e9)


def _has_writer(path: str) -> bool:
    with opened(path) as descriptor:
        return bool(has_writer(descriptor))
