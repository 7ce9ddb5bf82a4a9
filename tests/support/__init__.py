"""What the tests share: real projects on disk, real daemons, and waiting on conditions."""

from support.building import chain, process, shell
from support.sandbox import RUNNER, Daemon, Sandbox
from support.waiting import free_port, is_alive, wait_for

__all__ = [
    "RUNNER",
    "Daemon",
    "Sandbox",
    "chain",
    "free_port",
    "is_alive",
    "process",
    "shell",
    "wait_for",
]
