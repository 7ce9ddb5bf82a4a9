import shutil
from pathlib import Path

import pytest

from support.calendars import WallClock

BUNDLED = Path(__file__).parents[2] / "calendars"


@pytest.fixture
def clock(sandbox):
    return WallClock(sandbox)


@pytest.fixture
def bundled(sandbox):
    """The calendars that ship with runner, beside the config."""
    shutil.copytree(BUNDLED, sandbox.path / "calendars")
