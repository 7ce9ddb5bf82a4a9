"""What a transaction leaves for the node to do once it has committed."""

import math
from dataclasses import dataclass, field

from runner.engine.events import Event
from runner.engine.run_state import RunState
from runner.engine.values.latest import Latest
from runner.plan.model import Process
from runner.store.queries.attempts import AttemptKey, AttemptRow


@dataclass(slots=True)
class Claim:
    """An attempt that a node has made its own, with all that it takes to run it."""

    attempt: AttemptRow
    run: RunState
    process: Process
    shared: Latest
    has_started_before: bool = True
    """Whether it goes on after being parked or put back."""
    refusal: str | None = None
    """Why it fails without running."""
    circuit_timeout: float | None = None

    @property
    def marker(self) -> str:
        return marker_of(self.run.row.id, self.attempt)


def marker_of(run_id: str, attempt: AttemptRow) -> str:
    """The id by which executors and people know an attempt."""
    return f"{run_id}.{attempt.number}"


@dataclass(slots=True)
class Effects:
    """The engine's only way out of a transaction. A rollback drops it."""

    claims: list[Claim] = field(default_factory=list)
    """Attempts to start."""
    to_kill: list[AttemptKey] = field(default_factory=list)
    """Attempts of this node to stop."""
    destinations: set[str] = field(default_factory=set)
    """Those for which this node has notifications to send."""
    events: list[Event] = field(default_factory=list)
    wakes_peers: bool = False
    """Whether there is work that this node will not do itself."""
    dispatch_at: float = math.inf
    """When the local dispatcher needs a transaction, to claim what falls due."""
    own_attempts: set[AttemptKey] | None = None
    """After a review: the attempts that the store has as running on this node."""
