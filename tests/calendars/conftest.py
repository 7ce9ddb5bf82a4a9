import shutil
import time
from datetime import datetime
from pathlib import Path

import pytest

BUNDLED = Path(__file__).parents[2] / "calendars"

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


@pytest.fixture
def clock(sandbox):
    return WallClock(sandbox)


@pytest.fixture
def bundled(sandbox):
    """The calendars that ship with runner, beside the config."""
    shutil.copytree(BUNDLED, sandbox.path / "calendars")
