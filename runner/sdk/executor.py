"""Executors: what a process does."""

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import ClassVar, Literal, Protocol, TypeAlias, get_args

from runner.expressions.values import Json
from runner.sdk.command import Exit
from runner.sdk.plugin import Parameters, Plugin

Stream: TypeAlias = Literal["stdout", "stderr"]
Pool: TypeAlias = Literal["process", "network", "idle"]
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,18}")
POOLS: tuple[str, ...] = get_args(Pool)
StopReason: TypeAlias = Literal["kill", "timeout", "shutdown"]
ANSWER_KEYS = "approved_by", "note"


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
    def run_id(self) -> str: ...

    @property
    def chain_id(self) -> str: ...

    @property
    def process_id(self) -> str: ...

    @property
    def marker(self) -> str:
        """The id of this attempt. A retry has another."""

    @property
    def traceparent(self) -> str | None:
        """The W3C traceparent of this attempt's span, or None if tracing is off."""

    @property
    def parameters(self) -> Parameters:
        """Evaluated for this attempt. Strings may hold outside data: see `pieces`."""

    @property
    def output(self) -> Output: ...

    @property
    def log(self) -> logging.Logger | logging.LoggerAdapter[logging.Logger]:
        """For runner's own console, with the chain, the process and the run on each line."""

    @property
    def started_at(self) -> float:
        """When it first started, in epoch seconds, however often `run` has been called since."""

    @property
    def zone(self) -> tzinfo:
        """The chain's time zone."""

    @property
    def stop_reason(self) -> StopReason | None:
        """Why `run` is being cancelled or `on_stop` is called. None until then."""

    @property
    def state(self) -> Mapping[str, Json]:
        """What `save` and `Parked` have committed for this attempt. A retry starts empty."""

    async def save(self, state: Mapping[str, Json]) -> None:
        """Set keys of `state`, and return once they are on disk. None removes a key.

        Raises `ValueError` if the state would not be JSON, or would be over 1 MB.
        """

    def render(self, template: str, values: Mapping[str, Json]) -> str:
        """Evaluate a template of the author's, such as a file, with `values` over the run's."""

    def spawned(self, pid: int) -> None:
        """Note the leader of a process group, so that it can be ended after a crash."""


@dataclass(frozen=True, slots=True)
class Result:
    """How an attempt ended."""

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
    is_authored: bool = False
    """Whether `data` comes from the parameters with its marks, so the rest is the author's."""
    is_own_fault: bool = False
    """It failed before it asked anything of its service, so no circuit counts it."""

    def __post_init__(self) -> None:
        # Here, so that the mistake is the caller's error and never reaches the store.
        if not isinstance(self.error, str | None):
            raise ValueError(f"a result's error is text or None, not {self.error!r}")
        if self.code is not None and not _WHOLE_NUMBER.fullmatch(f"{self.code}"):
            raise ValueError(f"a result's code is a whole number or None, not {self.code!r}")


@dataclass(frozen=True, slots=True)
class Question:
    """What a parked attempt asks of a person, who answers in the UI, the API or a command.

    An approval ends the attempt, with its values and the `ANSWER_KEYS` as the data. A rejection
    fails it.
    """

    message: str
    approvers: Sequence[str] = ()
    """Users or groups. With none, anyone who may operate."""
    parameters: Mapping[str, Json] = field(default_factory=dict)
    """The values to give, written as a chain's `parameters` are."""
    four_eyes: bool = False
    """Whether it bars whoever started the run."""


@dataclass(frozen=True, slots=True)
class Parked:
    """The attempt is not over, but holds no task and no slot while it waits.

    It ends when it is completed from outside, killed or timed out. If `until` comes first,
    `Executor.run` is called again, perhaps on another node.
    """

    until: float | None = None
    """In epoch seconds. None waits for as long as it takes."""
    state: Mapping[str, Json] = field(default_factory=dict)
    """Saved in the same commit, as by `Attempt.save`."""
    summary: str = ""
    """What it waits for, in a few words for people."""
    question: Question | None = None
    """It can be answered until `until`."""


class Executor(Plugin, ABC):
    """A plugin that does the work of processes.

    One instance serves every attempt of its type, so it may keep clients and pools.
    """

    pool: ClassVar[Pool] = "process"
    """The limit that its attempts count against. `idle` has none."""
    resumable: ClassVar[bool] = False
    """True if running an attempt again does no harm. It then goes on after a shutdown or a crash,
    with the same `started_at` and `state`, and is never `lost`."""
    asks_people: ClassVar[bool] = False
    """True if it parks with a `Question`. Only full access may then skip its chain's processes."""

    @classmethod
    def check(cls, parameters: Parameters) -> None:
        """Raise `ValueError` or `ParameterError` at load for what the schema cannot express.

        Strings from the plan still hold their calls.
        """
        return

    @classmethod
    def check_data(cls, parameters: Parameters) -> None:
        """Raise `ValueError` at load if outside data or a secret stands where it never can.

        Each call is replaced by `0`, marked as outside data if its value always is.
        """
        return

    @classmethod
    def people_named(cls, parameters: Parameters) -> Sequence[str]:
        """The approvers that it will ask, as far as they are known at load, to be checked then."""
        return ()

    @abstractmethod
    async def run(self, attempt: Attempt) -> Result | Parked:
        """Do the work. An exception fails the attempt, with its message as the reason.

        A timeout, a kill and a forced shutdown cancel this, and `attempt.stop_reason` says which.
        Stop the work, then let `CancelledError` through.
        """

    def conclude(self, attempt: Attempt, ended: Exit) -> Result:
        """Make the result from the end of the one command that `run` starts with `run_command`.

        If an executor has this, its commands outlive runner: the next node calls it in place of
        `run`. It should read `ended.note`, not the parameters, which are not evaluated again. `run`
        must have no effect before it starts the command or saves state, as an attempt that did
        neither is simply run again.
        """
        return Result(ended.error, ended.code)

    async def recover(self, attempt: Attempt) -> Result | Parked | None:
        """Say what became of an attempt whose node crashed, or was shut down by force.

        It is asked before anything that the attempt started is ended, and has ten seconds. Return
        the `Result` if it is known, or `Parked` to go on with `run`. After None or an exception,
        the attempt's processes are ended and it is lost, unless it is `resumable`.
        """
        return None

    async def on_stop(self, attempt: Attempt) -> None:
        """End work that goes on elsewhere, after a kill or a timeout. It has ten seconds.

        It is called whether the attempt was running or parked.
        """
        return

    async def close(self) -> None:
        """Release clients and pools. The node is stopping."""
        return


def overrides(executor: type[Executor], method: Literal["conclude", "recover", "on_stop"]) -> bool:
    """Whether an executor has its own version of one of the optional methods."""
    return getattr(executor, method) is not getattr(Executor, method)
