"""What a commit tells the console, the web UI, observers and whoever waits for a run."""

from dataclasses import dataclass
from typing import TypeAlias

from runner.sdk.events import AttemptEvent, RunEvent


@dataclass(frozen=True, slots=True)
class OutputEvent:
    """A run's log has grown."""

    run_id: str


@dataclass(frozen=True, slots=True)
class ChangedEvent:
    """Something changed that no other event tells: another node wrote, or the plan was reloaded."""


Event: TypeAlias = RunEvent | AttemptEvent | OutputEvent | ChangedEvent
