"""Scheduled chains, .ics files, and a wall clock that a test can set."""

import time
from datetime import datetime

from support.building import chain

_SHIFTED_TIME = """
import os, time

real = time.time
time.time = lambda: real() + float(os.readlink(os.environ["CLOCK_OFFSET"]))
"""


class WallClock:
    """What `time.time` says in the sandbox's processes."""

    def __init__(self, sandbox):
        folder = sandbox.scratch / "clock"
        folder.mkdir()
        (folder / "sitecustomize.py").write_text(_SHIFTED_TIME)
        self._link, self._offset = folder / "offset", 0
        sandbox.env |= {"PYTHONPATH": str(folder), "CLOCK_OFFSET": str(self._link)}
        self.move(0)

    def move(self, seconds):
        self._offset += seconds
        draft = self._link.with_name("draft")
        draft.symlink_to(str(self._offset))
        draft.replace(self._link)

    def set(self, written):
        self.move(datetime.fromisoformat(written).timestamp() - time.time() - self._offset)


def scheduled(id, rule, *commands, trigger=None, **keys):
    triggers = [{"id": "schedule", "schedule_interval": rule, **(trigger or {})}]
    return chain(id, *(commands or ["true"]), triggers=triggers, **keys)


def ics(*events):
    """Each event is its properties, with `|` between them."""
    lines = (line for one in events for line in f"BEGIN:VEVENT|{one}|END:VEVENT".split("|"))
    return "\r\n".join(("BEGIN:VCALENDAR", *lines, "END:VCALENDAR", "")).encode()
