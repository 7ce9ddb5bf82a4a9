"""When a chain that fails or is late is worth an alert, and its recovery a notice."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple, TypeAlias

from runner.plan.deadlines import ANY_SOURCE, INSTANT, Due
from runner.plan.model import AlertPolicy
from runner.timing.wall import DAY

BY_HAND = "manual"
"""The source of a run that no trigger of the chain started. It can stand in for any of them."""

_MAX_AHEAD = 100

Rule: TypeAlias = Literal["overdue", "finish_by", "expect_every"]


class Done(NamedTuple):
    """A success."""

    scheduled_at: float
    created_at: float
    ended_at: float
    seq: int


class Late(NamedTuple):
    """A run that has not succeeded in the time that a rule gives it."""

    rule: Rule
    due: Due
    limit: float
    """When that time was up."""
    reported_at: float = 0

    @property
    def key(self) -> str:
        return f"{self.rule} {self.due.source}"


@dataclass(frozen=True)
class Streak:
    """A chain's failures since its last success, how late it is, and what has been reported."""

    failures: int = 0
    alerted_at: float | None = None
    watched_since: float | None = None
    """Firings that were due before runner knew of `overdue` do not count."""
    last_success_at: float | None = None
    """The latest that `done` has taken account of."""
    done: Mapping[str, Done] = field(default_factory=dict)
    """Each source's last success to end, so that one trigger's hides no other's lateness."""
    furthest: Mapping[str, Done] = field(default_factory=dict)
    """Each source's success for its latest business instant, of those that had come by then."""
    ahead: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """The instants that were done before they came. Each counts only for itself."""
    late: Mapping[str, Late] = field(default_factory=dict)
    judged_until: float | None = None
    """The deadlines up to here have been looked at."""
    warned_of: float | None = None
    """The last deadline that was reported to be at risk."""
    made_up_at: float = 0
    """When a success last made up for a missed deadline, which it cannot do for the next too."""

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "Streak":
        known = {one.name: stored[one.name] for one in fields(cls) if one.name in stored}
        for name in ("done", "furthest"):
            known[name] = {source: Done(*one) for source, one in stored.get(name, {}).items()}
        listed = stored.get("late", {}).values()
        late = [Late(rule, Due(*due), *times) for rule, due, *times in listed]
        if (at := stored.get("overdue_at")) is not None:  # as store format 0002 has it
            late.append(Late("overdue", Due(ANY_SOURCE, at, at, at), at, at))
        known["late"] = {one.key: one for one in late}
        return cls(**known)


def watches_lateness(alerts: AlertPolicy | None) -> bool:
    rules = (alerts.overdue, alerts.finish_by, alerts.expect_every) if alerts else ()
    return any(rule is not None for rule in rules)


def with_success(streak: Streak, sources: Iterable[str], success: Done) -> Streak:
    """Credit a success to these sources."""
    done, furthest, ahead = dict(streak.done), dict(streak.furthest), dict(streak.ahead)
    at, now = success.scheduled_at, success.ended_at
    for source in sources:
        done[source] = success
        if at > now:
            ahead[source] = [*ahead.get(source, ()), at][-_MAX_AHEAD:]
        elif at >= furthest.get(source, success).scheduled_at:
            furthest[source] = success
    return replace(streak, done=done, furthest=furthest, ahead=ahead, last_success_at=now)


def after_run(
    streak: Streak, alerts: AlertPolicy, succeeded: bool, now: float
) -> tuple[Streak, Literal["on_alert", "on_recover"] | None]:
    """Return the streak after a run, and the event to send, if any."""
    if succeeded:
        late = {
            key: one
            for key, one in streak.late.items()
            if getattr(alerts, one.rule) is not None and not is_met(one, streak)
        }
        has_recovered = (streak.alerted_at is not None or streak.late) and not late
        after = replace(streak, failures=0, alerted_at=None, late=late)
        missed = streak.late.get(f"finish_by {ANY_SOURCE}")
        if missed and missed.key not in late and now - missed.limit < DAY / 2:
            after = replace(after, made_up_at=now)
        return after, "on_recover" if has_recovered else None
    streak = replace(streak, failures=streak.failures + 1)
    if streak.alerted_at is None:
        is_due = streak.failures >= alerts.after_failures
    else:
        is_due = alerts.repeat_after is not None and now - streak.alerted_at >= alerts.repeat_after
    return (replace(streak, alerted_at=now), "on_alert") if is_due else (streak, None)


def successes_for(source: str, streak: Streak) -> list[Done]:
    """Return the successes that count for a source: its own, and those by hand."""
    takes_any = source in (ANY_SOURCE, BY_HAND)
    return [one for name, one in streak.done.items() if takes_any or name in (source, BY_HAND)]


def is_met(late: Late, streak: Streak) -> bool:
    """Return whether the chain has had the success that a rule asks for."""
    due = late.due
    if late.rule != "finish_by":
        return any(one.ended_at >= due.at for one in successes_for(due.source, streak))
    if due.source == ANY_SOURCE:
        return any(one.created_at >= max(due.at, streak.made_up_at) for one in streak.done.values())
    ahead = (*streak.ahead.get(due.source, ()), *streak.ahead.get(BY_HAND, ()))
    if any(abs(at - due.at) < INSTANT for at in ahead):
        return True
    own, by_hand = streak.furthest.get(due.source), streak.furthest.get(BY_HAND)
    if own and own.scheduled_at > due.at - INSTANT:
        return True
    return by_hand is not None and stands_in_for(due, by_hand.scheduled_at, by_hand.created_at)


def stands_in_for(due: Due, scheduled_at: float, created_at: float) -> bool:
    """Return whether a run by hand is for that instant, or for its date and no sooner than due."""
    is_same = abs(scheduled_at - due.at) < INSTANT
    return is_same or (scheduled_at >= due.date_start and created_at >= due.ready)


def report_at(late: Late, streak: Streak, alerts: AlertPolicy) -> float | None:
    """Return when to report it, first or again. None is never."""
    before = streak.late.get(late.key)
    if before is None and late.rule == "overdue":
        before = streak.late.get(f"overdue {ANY_SOURCE}")
    if before is None or (late.rule == "finish_by" and before.limit != late.limit):
        return late.limit
    return None if alerts.repeat_after is None else before.reported_at + alerts.repeat_after
