"""The entries of a run's journal. Replaying them in order gives the run's state."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias, cast

from runner.expressions.values import Json
from runner.rules.flow import State


@dataclass(slots=True)
class ProcessChanged:
    """A process entered a state."""

    process: str
    state: State
    shared: Mapping[str, Json] | None = None
    """What it shared as it ended, in stored form."""
    error: str | None = None


@dataclass(slots=True)
class ChildrenStarted:
    """A process started a batch of child runs, or a resume started the unsuccessful ones again."""

    process: str
    values: Mapping[str, Json] | None = None
    """The process's `EventValues` in stored form, for the notifications about its children."""


@dataclass(slots=True)
class ChildFailed:
    """The first child run of a process's batch ended without success."""

    process: str
    error: str


@dataclass(slots=True)
class ChildrenDone:
    """No child run of a process's batch is left to end."""

    process: str


@dataclass(slots=True)
class Killed:
    """The run starts nothing more, and ends once its attempts and children have."""

    reason: str


@dataclass(slots=True)
class Retried:
    """The whole chain starts over, as `chain_action_on_fail: retry` asks."""

    not_before: float


@dataclass(slots=True)
class Resumed:
    """The run goes on after a failure or a kill, with the processes that had not succeeded."""


@dataclass(slots=True)
class Unpinned:
    """The run's node is gone. The entry makes other nodes read the run's row again."""


Entry: TypeAlias = (
    ProcessChanged
    | ChildrenStarted
    | ChildFailed
    | ChildrenDone
    | Killed
    | Retried
    | Resumed
    | Unpinned
)


def encode(entry: Entry) -> tuple[str | None, str, str | None]:
    """An entry's process, kind and data, as the store keeps them."""
    process, kind, data = _fields(entry)
    return process, kind, json.dumps(data) if data else None


def _fields(entry: Entry) -> tuple[str | None, str, Json]:
    match entry:
        case ProcessChanged():
            data: dict[str, Json] = {"shared": entry.shared} if entry.shared else {}
            if entry.error is not None:
                data["error"] = entry.error
            return entry.process, entry.state, data
        case ChildrenStarted(process, values):
            return process, "children", values
        case ChildFailed(process, error):
            return process, "child_failed", {"error": error}
        case ChildrenDone(process):
            return process, "children_done", None
        case Killed(reason):
            return None, "kill", {"reason": reason}
        case Retried(not_before):
            return None, "retry", {"not_before": not_before}
        case Resumed():
            return None, "resume", None
        case Unpinned():
            return None, "unpin", None


def decode(process: str | None, kind: str, stored: str | None) -> Entry:
    data = json.loads(stored) if stored else {}
    match process, kind:
        case None, "kill":
            return Killed(data["reason"])
        case None, "retry":
            return Retried(data["not_before"])
        case None, "resume":
            return Resumed()
        case None, "unpin":
            return Unpinned()
        case str(name), "children":
            return ChildrenStarted(name, data)
        case str(name), "child_failed":
            return ChildFailed(name, data["error"])
        case str(name), "children_done":
            return ChildrenDone(name)
        case str(name), state:
            return ProcessChanged(name, cast(State, state), data.get("shared"), data.get("error"))
    raise ValueError(f"the journal has an entry of the unknown kind {kind!r}")
