"""Executors: what a process does."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import tzinfo
from typing import ClassVar, Literal, Protocol, TypeAlias

from runner.expressions.values import Json
from runner.sdk.plugin import Parameters, Plugin

Stream: TypeAlias = Literal["stdout", "stderr"]
Pool: TypeAlias = Literal["process", "network", "idle"]


class Output(Protocol):
    """Where an attempt's output goes: to the run's log, and into the process's values."""

    def write(self, stream: Stream, data: bytes) -> bool:
        """Take output. After False, await `drain` before writing more."""

    async def drain(self) -> None: ...

    def text(self, stream: Stream) -> str:
        """All that was written to a stream. Raises `ValueError` if that was over 16 MB."""


class Attempt(Protocol):
    """One try of one process."""

    @property
    def parameters(self) -> Parameters:
        """Evaluated for this attempt. Strings may hold outside data: see `pieces`."""

    @property
    def output(self) -> Output: ...

    @property
    def marker(self) -> str:
        """Unique to this attempt."""

    @property
    def started_at(self) -> float:
        """When it first started, in epoch seconds. See `Executor.resumable`."""

    @property
    def zone(self) -> tzinfo:
        """The chain's time zone."""

    def render(self, template: str, values: Mapping[str, Json]) -> str:
        """Evaluate a template of the author's, such as a file, with `values` over the run's."""

    def spawned(self, pid: int) -> None:
        """Note the leader of a process group, so that it can be ended after a crash."""


@dataclass(frozen=True, slots=True)
class Result:
    error: str | None = None
    """Why the attempt failed, in one line. None is success."""
    code: int | None = None
    """The exit code or the HTTP status."""
    data: Json = None
    """Becomes `PROCESS_EXEC_DATA_OUTPUT`."""
    extras: Json = None
    """An object whose leaves become `PROCESS_EXEC_<PATH>`."""
    command: str = ""
    """Becomes `PROCESS_EXEC_COMMAND_EXECUTED`."""
    summary: str = ""
    """A short note that the attempt's record keeps, such as the start of a reply."""


class Executor(Plugin, ABC):
    """One instance serves every attempt of its type, so it may keep clients and pools."""

    pool: ClassVar[Pool] = "process"
    """The limit that its attempts count against. `idle` has none."""
    resumable: ClassVar[bool] = False
    """True if running an attempt again does no harm. It then goes on after a shutdown or a crash,
    with the same `started_at`, and is never `lost`."""

    @classmethod
    def check(cls, parameters: Parameters) -> None:
        """Raise `ValueError` or `ParameterError` at load for what the schema cannot express.

        Strings from the plan still hold their calls.
        """
        return

    @abstractmethod
    async def run(self, attempt: Attempt) -> Result:
        """Do the work. An exception fails the attempt, with its message as the reason.

        A timeout, a kill and a forced shutdown cancel this: stop the work, then let
        `CancelledError` through.
        """

    async def close(self) -> None:
        return
