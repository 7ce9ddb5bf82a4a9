"""When a failing chain is worth an alert, and its recovery a notice."""

from dataclasses import dataclass, replace
from typing import Literal

from runner.plan.model import AlertPolicy


@dataclass(frozen=True)
class Streak:
    """A chain's failures since its last success, and what has been reported of them."""

    failures: int = 0
    alerted_at: float | None = None
    overdue_at: float | None = None
    """When it was reported overdue, if it has not succeeded since."""
    watched_since: float | None = None
    """Firings that were due before runner knew of `overdue` do not count."""


def after_run(
    streak: Streak, alerts: AlertPolicy, succeeded: bool, now: float
) -> tuple[Streak, Literal["on_alert", "on_recover"] | None]:
    """Return the streak after a run, and the event to send, if any."""
    if succeeded:
        was_reported = streak.alerted_at is not None or streak.overdue_at is not None
        return Streak(watched_since=streak.watched_since), "on_recover" if was_reported else None
    streak = replace(streak, failures=streak.failures + 1)
    if streak.alerted_at is None:
        is_due = streak.failures >= alerts.after_failures
    else:
        is_due = _may_repeat(streak.alerted_at, alerts, now)
    return (replace(streak, alerted_at=now), "on_alert") if is_due else (streak, None)


def overdue_at(streak: Streak, alerts: AlertPolicy, due_at: float | None) -> float | None:
    """When to report a chain whose oldest firing without a success was due at `due_at`."""
    if due_at is None or alerts.overdue is None:
        return None
    if streak.overdue_at is None:
        return due_at + alerts.overdue
    return None if alerts.repeat_after is None else streak.overdue_at + alerts.repeat_after


def _may_repeat(last: float, alerts: AlertPolicy, now: float) -> bool:
    return alerts.repeat_after is not None and now - last >= alerts.repeat_after
