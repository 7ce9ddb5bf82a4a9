"""What a contender is asked to do, in terms that all of them can follow."""

import time
from typing import Literal, NamedTuple

CONCURRENCY = 32
POLLING_SECONDS = 0.02
"""How often a peer that has to poll looks for work."""
READY = "is ready"
"""What runner and the peers' programs print once they have started."""


class Job(NamedTuple):
    """Besides what is set here, `POST /step` with `{"n": TAG}` runs one step with that tag."""

    port: int
    shape: Literal["serial", "fan-out"] = "serial"
    steps: int = 0
    """`POST /chain` runs this many in that shape, tagged from 0."""
    kind: Literal["shell", "program", "function"] = "shell"
    """What a step is: a shell's builtin, a program with plain arguments, or a Python function."""
    schedules: tuple[str, ...] = ()
    """Daily cron expressions in UTC, seconds first. Each runs a step tagged with its index."""
    is_urgent: bool = False
    """Lateness is what is timed, so a peer that polls should poll often."""
    settle: float | None = None
    """If set, a file closed in inbox/ runs a step this much later, tagged with its path."""
    postgres: str = ""
    """If set, the store. Steps then run on workers only."""
    role: Literal["server", "worker", "one-shot"] = "server"
    """A one-shot runs the step 0 and exits."""
    workers: int = 1


def step_script(tag: object) -> str:
    """The shell command of every step: it writes its tag to the FIFO that `Marks` reads."""
    return f"echo {tag} > marks"


def step_command(tag: object) -> list[str]:
    return ["/bin/sh", "-c", step_script('"$1"'), "sh", str(tag)]


def program_command(tag: object) -> list[str]:
    """A step that needs no shell. `Trial.write_tags` makes the file that it copies."""
    return ["cp", f"tags/{tag}", "marks"]


def seconds_until_due(expression: str) -> float:
    second, minute, hour = map(int, expression.split()[:3])
    return (3600 * hour + 60 * minute + second - time.time()) % 86400
