"""The circuit breaker: three counts of faults in a row, and one trial call while it is open."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, NamedTuple, TypeAlias

from runner.plan.model import CircuitLimits

State: TypeAlias = Literal["closed", "half_open", "open"]
"""`half_open` means degraded: there are faults, and every call still passes."""


class Call(NamedTuple):
    """How a call went."""

    seconds: float
    failure: bool = False
    timeout: bool = False
    error: str | None = None


@dataclass(frozen=True)
class Counters:
    """The stored state of one circuit."""

    failure_count: int = 0
    timeout_count: int = 0
    overtime_count: int = 0
    last_ended_at: float = 0
    last_error: str | None = None
    changed_at: float | None = None
    trial: str | None = None
    """The caller that is making the trial call."""
    trial_until: float | None = None
    """When another may take the trial over. None if its result is sure to come."""

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "Counters":
        return cls(
            **{field.name: stored[field.name] for field in fields(cls) if field.name in stored}
        )


def state_of(counters: Counters, limits: CircuitLimits) -> State:
    counts = (
        (counters.failure_count, limits.max_failure_count),
        (counters.timeout_count, limits.max_timeout_count),
        (counters.overtime_count, limits.max_overtime_count),
    )
    if any(count > limit for count, limit in counts):
        return "open"
    return "half_open" if any(count for count, _ in counts) else "closed"


def next_trial_at(counters: Counters, limits: CircuitLimits) -> float:
    if counters.trial is not None:
        return counters.trial_until or math.inf
    return counters.last_ended_at + limits.check_delay


def admit(
    counters: Counters, limits: CircuitLimits, caller: str, now: float, lease: float | None = None
) -> Counters | None:
    """The counters once the call is let through, or None if it is not."""
    if state_of(counters, limits) != "open" or counters.trial == caller:
        return counters
    if now < next_trial_at(counters, limits):
        return None
    return replace(counters, trial=caller, trial_until=None if lease is None else now + lease)


def record(
    counters: Counters, limits: CircuitLimits, caller: str, now: float, call: Call | None
) -> Counters:
    """The counters after a call. None stands for one that says nothing about the service."""
    is_trial, before = counters.trial == caller, state_of(counters, limits)
    if is_trial:
        counters = replace(counters, trial=None, trial_until=None)
    # A straggler from before the circuit opened is no trial, and may not close it.
    if call is None or (before == "open" and not is_trial):
        return counters
    is_overtime = call.seconds > limits.max_time
    after = replace(
        counters,
        failure_count=counters.failure_count + 1 if call.failure else 0,
        timeout_count=counters.timeout_count + 1 if call.timeout else 0,
        overtime_count=counters.overtime_count + 1 if is_overtime else 0,
        last_ended_at=now,
        last_error=call.error or (f"took over {limits.max_time:g} s" if is_overtime else None),
    )
    return after if state_of(after, limits) == before else replace(after, changed_at=now)
