"""A program to run on this machine, and how it ended."""

import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from runner.expressions.values import Json


@dataclass(frozen=True, slots=True)
class Limits:
    """What a command and all its children may use."""

    memory: int | None = None
    """Resident bytes."""
    cpu_time: float | None = None
    """Seconds."""
    nice: int | None = None


@dataclass(slots=True)
class Command:
    """What `run_command` runs."""

    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to the variables that it inherits."""
    cwd: str | None = None
    stdin: bytes | None = None
    user: str | None = None
    limits: Limits | None = None
    inherits_env: bool = True
    pass_fds: Sequence[int] = ()
    has_answer: bool = False
    """Whether it gets descriptor 3, for an answer that is no part of its log."""
    note: Json = None
    """Comes back with its `Exit`, on whichever node sees it end. There its secrets are masked."""
    fork_server: Sequence[str] = ()
    """A program that it may be forked from, as `runner/keeper/fork_servers.py` describes."""


@dataclass(slots=True)
class Exit:
    """How a command ended."""

    code: int
    """The exit code, or minus the signal."""
    note: Json = None
    answer: bytes = b""
    """It is cut just past 16 MB."""
    limit_hit: str | None = None
    """Which limit ended it, in words."""
    answer_lacks: str | None = None
    """Why `answer` may not be what the program wrote."""

    @property
    def error(self) -> str | None:
        """Why it failed, or None."""
        return self.limit_hit or describe_exit(self.code)


def describe_exit(code: int) -> str | None:
    """Why a process with this result of `run_process` failed, or None."""
    if code < 0:
        return f"ended by signal {-code} ({signal.strsignal(-code)})"
    return f"exit code {code}" if code else None
