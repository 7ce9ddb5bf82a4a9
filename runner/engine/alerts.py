"""Alerts: `on_alert` after failures in a row, `on_overdue`, `on_at_risk` and `on_recover`."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from runner.engine.notify import notify, notify_without_run
from runner.engine.run_state import RunState
from runner.engine.unit_of_work import UnitOfWork
from runner.engine.values.event_values import EventValues, failure_values
from runner.plan.deadlines import ANY_SOURCE, DEPENDENCY, INSTANT
from runner.plan.model import AlertPolicy, Chain
from runner.plan.timetables import timed_entries
from runner.rules import alerts as rules
from runner.rules.alerts import BY_HAND, Done, Late, Streak
from runner.rules.estimates import Estimate
from runner.store.queries import rule_state, runs
from runner.store.queries.counters import ChainRow
from runner.timing.durations import brief
from runner.timing.instants import iso

log = logging.getLogger("runner")


class Risk(NamedTuple):
    """A deadline that is going to be missed."""

    late: Late
    estimate: Estimate


class Findings(NamedTuple):
    """What a look at a chain has found. It was taken outside the transaction."""

    late: Sequence[Late] = ()
    risk: Risk | None = None
    judged_until: float | None = None
    """Set if a deadline has passed since the last look."""


def run_ended(uow: UnitOfWork, run: RunState, alerts: AlertPolicy) -> None:
    """Count a success or a failure, and alert or report the recovery if that is due."""
    row = run.row
    before = streak = _load(uow, run.chain)
    if row.status == "success" and rules.watches_lateness(alerts):
        success = Done(row.scheduled_at, row.created_at, uow.now, row.seq)
        known = {DEPENDENCY, *(entry.key for entry in uow.project.triggers.get(row.chain, ()))}
        sources = _sources_of(uow, run, known)
        # A trigger that has left the plan can no longer make up for being late.
        gone = {late.due.source for late in streak.late.values()} - known - {ANY_SOURCE}
        streak = rules.with_success(streak, sources | gone, success)
    after, event = rules.after_run(streak, alerts, row.status == "success", uow.now)
    if after != before:
        _save(uow, run.chain, after)
    if event:
        values = failure_values(run)
        values.own["ALERT_STATE"] = "failing" if event == "on_alert" else "recovered"
        values.own["ALERT_FAILURES"] = max(before.failures, after.failures)
        notify(uow, run, event, values=values)


def _sources_of(uow: UnitOfWork, run: RunState, known: set[str]) -> set[str]:
    """Return whose work a run has done. Two schedules that share an instant get only one run."""
    row = run.row
    if "only" in run.inputs:
        return set()
    if row.parent is not None or row.trigger not in known:
        return {BY_HAND}
    timed = timed_entries(uow.project, row.chain)
    instant = row.scheduled_at, row.scheduled_at + INSTANT
    others = (one for one in timed if one.key != row.trigger)
    return {row.trigger, *(one.key for one in others if any(one.trigger.occurrences(*instant)))}


def is_watched(chain: Chain, streak: Streak, counts: ChainRow) -> bool:
    """Return whether the stored state has followed the chain, under the rules that it has now."""
    has_deadline = chain.alerts is not None and chain.alerts.finish_by is not None
    return (
        streak.watched_since is not None
        and streak.last_success_at == counts.last_success_at
        and (streak.judged_until is not None) == has_deadline
    )


def begin_watch(uow: UnitOfWork, chain: Chain) -> None:
    """Start to watch a chain. A success from before then counts for all of its triggers."""
    counts, streak = uow.chains[chain.id], _load(uow, chain)
    if streak.last_success_at != counts.last_success_at:
        seq, ended_at = counts.last_success_run or 0, counts.last_success_at
        row = runs.by_seq(uow.tx, seq)
        at, created_at = (row.scheduled_at, row.created_at) if row else (0, 0)
        if ended_at:
            streak = rules.with_success(streak, [BY_HAND], Done(at, created_at, ended_at, seq))
        streak = replace(streak, last_success_at=ended_at)
    has_deadline = chain.alerts is not None and chain.alerts.finish_by is not None
    judged_until = (streak.judged_until or uow.now) if has_deadline else None
    since = streak.watched_since or uow.now
    _save(uow, chain, replace(streak, watched_since=since, judged_until=judged_until))


def report(uow: UnitOfWork, chain: Chain, found: Findings) -> None:
    """Tell people what has been found, unless a run or another daemon has been quicker."""
    counts, streak = uow.chains[chain.id], _load(uow, chain)
    alerts, judged_until = chain.alerts or AlertPolicy(), streak.judged_until or 0
    for late in found.late if counts.paused_at is None else ():
        is_due = (rules.report_at(late, streak, alerts) or math.inf) <= uow.now + INSTANT
        if is_due and not rules.is_met(late, streak):
            reported = {late.key: late._replace(reported_at=uow.now)}
            streak = replace(streak, late={**streak.late, **reported})
            # With nobody listed for it, those who hear of alerts hear of this too.
            event = "on_overdue" if chain.notifications.get("on_overdue") else "on_alert"
            _tell(
                uow, chain, event, _values(chain, streak, late, "overdue"), _why(uow, chain, late)
            )
    if found.risk:
        late, estimate = found.risk
        if streak.warned_of != late.limit and not rules.is_met(late, streak):
            streak = replace(streak, warned_of=late.limit)
            own, outlook = _values(chain, streak, late, "at_risk"), ""
            if estimate.expected < math.inf:
                own["ALERT_EXPECTED_AT"] = iso(round(estimate.expected), chain.zone)
                outlook = f", by about {brief(estimate.expected - late.limit)}"
            miss = f"it will miss {own['ALERT_DEADLINE']}{outlook}: {estimate.cause}"
            _tell(uow, chain, "on_at_risk", own, miss)
    if found.judged_until:
        streak = replace(streak, judged_until=max(judged_until, found.judged_until))
    _save(uow, chain, streak)


def _values(chain: Chain, streak: Streak, late: Late, state: str) -> dict[str, str | int]:
    return {
        "ALERT_STATE": state,
        "ALERT_FAILURES": streak.failures,
        "ALERT_DEADLINE": iso(late.limit, chain.zone),
        "SCHEDULED_AT": iso(late.due.at, chain.zone),
    }


def _why(uow: UnitOfWork, chain: Chain, late: Late) -> str:
    due = late.due
    at, wait = iso(due.at, chain.zone), brief(uow.now - due.at)
    has_several = len(uow.project.triggers.get(chain.id, ())) + bool(chain.causes) > 1
    whose = f" for the trigger {due.source}" if has_several and due.source != ANY_SOURCE else ""
    if late.rule == "expect_every":
        return f"no success in the {wait} since {at}"
    if late.rule == "overdue":
        return f"no success{whose} in the {wait} since it was due at {at}"
    run = "no run has" if due.source == ANY_SOURCE else f"the run of {at}{whose} has not"
    return f"{run} succeeded by {iso(late.limit, chain.zone)}"


def _tell(uow: UnitOfWork, chain: Chain, event: str, own: dict[str, str | int], why: str) -> None:
    notify_without_run(uow, chain.id, event, EventValues(own, {"ERROR": why}))
    state = str(own["ALERT_STATE"]).replace("_", " ")
    warn = partial(log.warning, "%s: %s", state, why, extra={"chain": chain.id})
    uow.tx.after_commit.append(warn)
    uow.announce_change()


def _load(uow: UnitOfWork, chain: Chain) -> Streak:
    return Streak.of(rule_state.load(uow.tx, "alert", chain.id))


def _save(uow: UnitOfWork, chain: Chain, streak: Streak) -> None:
    rule_state.save(uow.tx, "alert", chain.id, vars(streak))
