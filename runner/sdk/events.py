"""What happens to runs and attempts, and the plugins that hear of it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal, TypeAlias

RunStatus: TypeAlias = Literal["queued", "running", "success", "failed", "killed", "skipped"]
AttemptStatus: TypeAlias = Literal[
    "running", "success", "failed", "timeout", "killed", "lost", "not_yet"
]


@dataclass(slots=True, kw_only=True)
class StatusEvent:
    """What `RunEvent` and `AttemptEvent` have in common."""

    at: float
    """When it was committed, in epoch seconds."""
    chain_id: str
    run_id: str
    reason: str | None = None
    """Why it did not succeed. Secrets are masked."""
    seconds: float | None = None
    """How long it took, once it has ended."""
    trigger: str = ""
    """What started the run: a trigger's id, `manual`, `forced` or `dependency`."""
    quiet: bool = False
    """Whether the run is kept out of listings, as a monitor's passing check is."""
    is_child: bool = False
    pinned: str = ""
    """The id of the node that the run is tied to, or ""."""
    traceparent: str | None = None
    """That of the run's caller. `runner.sdk.tracing` derives the run's own spans from it."""


@dataclass(slots=True, kw_only=True)
class RunEvent(StatusEvent):
    """A run was queued, started or ended, or a firing was skipped."""

    status: RunStatus
    is_resume: bool = False
    """Whether this start is that of a resumed run."""


@dataclass(slots=True, kw_only=True)
class AttemptEvent(StatusEvent):
    """An attempt started or ended."""

    status: AttemptStatus
    process_id: str
    marker: str
    """The same as `Attempt.marker`."""


class Observer(ABC):
    """A plugin that hears of runs and attempts, for tracing or metrics.

    Each node makes one instance, and tells it what that node commits, in order. Events are not
    stored, so a crash can lose some: use a notifier for what must arrive.
    """

    @abstractmethod
    async def on_event(self, event: RunEvent | AttemptEvent) -> None:
        """Take one event. No run waits for this. An exception is logged, and the next follows."""

    async def close(self) -> None:
        """Flush and release what it holds. The node is stopping."""
        return
