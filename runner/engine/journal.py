"""The entries of a run's journal. Replaying them in order gives the run's state."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NotRequired, TypeAlias, TypedDict

from runner.expressions.values import Json
from runner.rules.flow import State

Outcome: TypeAlias = Literal["success", "failed", "killed"]


class Part(TypedDict):
    """The child runs of a batch that are of one chain."""

    chain: str
    version: str | None
    link: str
    quiet: int
    size: int
    limit: int
    """How many run at once."""
    priority: NotRequired[float]
    written: NotRequired[str]
    """The digest of its `for_each`."""


@dataclass(slots=True)
class ProcessChanged:
    """A process entered a state."""

    process: str
    state: State
    shared: Mapping[str, Json] | None = None
    """What it shared as it ended, in stored form."""
    error: str | None = None
    result: Json = None
    """In stored form, if anything reads it."""


@dataclass(slots=True)
class Released:
    """These processes count as running. Their attempts are made a slice at a time."""

    processes: Sequence[str]


@dataclass(slots=True)
class DoneByHand:
    """An operator has a process count as succeeded."""

    process: str
    by: str
    note: str | None = None
    for_resume: bool = False
    """The run had ended. Its next resume leaves the process out, whatever its `on_resume`."""


@dataclass(slots=True)
class BatchOpened:
    """A process has child runs to wait for. Their rows are made as there is room for them."""

    process: str
    parts: Sequence[Part]
    items: Sequence[Json] | None = None
    """In stored form."""
    fields: dict[str, Json] | None = None
    """What the process shared, for a child chain that is not iterable."""
    values: Mapping[str, Json] | None = None
    """The process's `EventValues` in stored form, for the notifications about its children."""
    attempt: int | None = None
    """The attempt whose work they do. Without one they follow the process, which has succeeded."""
    pools: Mapping[str, int] | None = None
    """What that attempt holds, and so lends to them."""


@dataclass(slots=True)
class BatchReopened:
    """The child runs of a process that did not succeed are queued again, after a resume.

    In store formats 0001 and 0002 it also opened a batch, whose rows were all made at once.
    """

    process: str
    values: Mapping[str, Json] | None = None


@dataclass(slots=True)
class BatchAdopted:
    """A new attempt waits for the batch that one before a resume had opened."""

    process: str
    attempt: int
    pools: Mapping[str, int] | None = None


@dataclass(slots=True)
class BatchRequeuing:
    """A reopened batch begins to queue its runs again, a slice at a time, or has finished."""

    process: str
    has_more: bool
    parts: Sequence[Part] | None = None
    """As it begins: its parts, of the versions that its run's definition has now."""


@dataclass(slots=True)
class BatchStopped:
    """The attempt that waits for a batch was killed or ran out of time."""

    process: str
    status: Literal["killed", "timeout"]


@dataclass(slots=True)
class BatchClosed:
    """No child run of a process's batch is left to end."""

    process: str
    failures: str | None = None
    """Such as "1 of 30 child runs failed"."""


@dataclass(slots=True)
class ChildFailed:
    """The first child run of a process's batch ended without success."""

    process: str
    error: str


@dataclass(slots=True)
class ChildIncomplete:
    """A child run succeeded, but left work undone."""

    process: str
    reason: str
    has_failed_children: bool


@dataclass(slots=True)
class ChildShared:
    """A child run, or one of its own, set shared values."""

    shared: Mapping[str, Json]


@dataclass(slots=True)
class SeriesAborted:
    """An item of a series failed, so the later ones of that chain do not run."""

    process: str
    chain: str
    after: int
    """The `seq` of the item's run. Those that come after it are skipped."""
    reason: str


@dataclass(slots=True)
class TimerSet:
    """The run is looked at again at a time. That may be a deadline."""

    at: float
    deadline_of: str | None = None
    """A process that repeats, or "" for the run itself."""


@dataclass(slots=True)
class Killed:
    """The run starts nothing more but its `finally`, and ends once its attempts have."""

    reason: str
    outcome: Outcome = "killed"


@dataclass(slots=True)
class Refused:
    """The run fails, though none of its processes has, and starts nothing."""

    reason: str


@dataclass(slots=True)
class Finalizing:
    """The run's processes are over, and those of `finally` begin."""

    outcome: Outcome
    reason: str | None = None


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


BatchEntry: TypeAlias = (
    BatchAdopted
    | BatchRequeuing
    | BatchStopped
    | BatchClosed
    | ChildFailed
    | ChildIncomplete
    | SeriesAborted
)
"""Those that change the batch that a process has."""
RunEntry: TypeAlias = (
    Released | TimerSet | Killed | Refused | Finalizing | Retried | Resumed | Unpinned
)
Entry: TypeAlias = (
    ProcessChanged | DoneByHand | BatchOpened | BatchReopened | BatchEntry | ChildShared | RunEntry
)

_TYPES: Mapping[str, type[Entry]] = {
    "done_by_hand": DoneByHand,
    "batch": BatchOpened,
    "children": BatchReopened,
    "batch_adopted": BatchAdopted,
    "batch_requeuing": BatchRequeuing,
    "batch_stopped": BatchStopped,
    "children_done": BatchClosed,
    "child_failed": ChildFailed,
    "child_incomplete": ChildIncomplete,
    "child_shared": ChildShared,
    "series_aborted": SeriesAborted,
    "release": Released,
    "timer": TimerSet,
    "kill": Killed,
    "refuse": Refused,
    "finally": Finalizing,
    "retry": Retried,
    "resume": Resumed,
    "unpin": Unpinned,
}
"""By the kind that the store keeps. The kind of a `ProcessChanged` is its state."""
_KINDS = {entry_type: kind for kind, entry_type in _TYPES.items()}


def encode(entry: Entry) -> tuple[str | None, str, str | None]:
    """An entry's process, kind and data, as the store keeps them."""
    if type(entry) is ProcessChanged and (entry.shared, entry.error, entry.result) == (None,) * 3:
        return entry.process, entry.state, None  # as nearly all are
    data = {name: value for name in entry.__slots__ if (value := getattr(entry, name)) is not None}
    process, kind = data.pop("process", None), _KINDS.get(type(entry)) or data.pop("state")
    return process, kind, json.dumps(data) if data else None


def decode(process: str | None, kind: str, stored: str | None) -> Entry:
    data = json.loads(stored) if stored else {}
    if kind == "children":  # older formats have its values as the whole of its data
        data = {"values": data}
    elif kind not in _TYPES:
        data["state"] = kind
    if process is not None:
        data["process"] = process
    return _TYPES.get(kind, ProcessChanged)(**data)
