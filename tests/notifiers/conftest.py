import json

import pytest

from support import chain, process
from support.web_server import WebServer


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


@pytest.fixture
def notify(sandbox):
    """Send notifications for one failure, whose error is `outside["error"]`. Gives the console."""

    def notify(*notifications, notifiers=(), outside=None, env=None, **general):
        failing = process("P", "wait", {"time": 0, "error": "@GV(error)"})
        told = {"on_fail": list(notifications)}
        sandbox.write(
            chain("MAIN", failing, notifications=told, custom_values={"error": ""}),
            config={"notifiers": list(notifiers)},
            **general,
        )
        values = json.dumps({"error": "disk full", **(outside or {})})
        return sandbox.force("MAIN", "--custom_values", values, code=1, env=env).stdout

    return notify
