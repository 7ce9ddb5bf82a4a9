"""Alerts: `on_alert` after failures in a row, `on_recover`, and `on_overdue`."""

import logging
from dataclasses import asdict, replace
from functools import partial
from typing import NamedTuple

from runner.engine.notify import notify, notify_without_run
from runner.engine.run_state import RunState
from runner.engine.unit_of_work import UnitOfWork
from runner.engine.values.event_values import EventValues, failure_values
from runner.plan.model import AlertPolicy, Chain
from runner.rules.alerts import Streak, after_run, overdue_at
from runner.store.queries import rule_state, runs
from runner.timing.durations import brief
from runner.timing.instants import iso

log = logging.getLogger("runner")

_MIN_PERIOD = 0.1


class Watch(NamedTuple):
    """The stretch of time in which a chain could have become overdue."""

    since: float
    """The last success, the end of a pause, or the start of the watch: whichever is latest."""
    accepted_at: float | None
    """When the first run since then was due to start."""


def run_ended(uow: UnitOfWork, run: RunState, alerts: AlertPolicy) -> None:
    """Count a success or a failure, and alert or report the recovery if that is due."""
    before = _load(uow, run.chain)
    after, event = after_run(before, alerts, run.row.status == "success", uow.now)
    if after != before:
        _save(uow, run.chain, after)
    if event:
        values = failure_values(run)
        values.own["ALERT_STATE"] = "failing" if event == "on_alert" else "recovered"
        values.own["ALERT_FAILURES"] = max(before.failures, after.failures)
        notify(uow, run, event, values=values)


def watch_of(uow: UnitOfWork, chain: Chain) -> Watch | None:
    """How long a chain has gone without a success. None while it is paused."""
    counts, streak = uow.chains[chain.id], _load(uow, chain)
    if streak.watched_since is None:
        streak = replace(streak, watched_since=uow.now)
        _save(uow, chain, streak)
    if counts.paused_at is not None:
        return None
    since = max(streak.watched_since or 0, counts.last_success_at or 0, counts.unpaused_at or 0)
    created_at, started_at = runs.first_accepted(
        uow.tx, chain.id, after=counts.last_success_run or 0, since=since
    )
    # A run that waited out a blocked day or a pause was not due while it waited.
    may_have_waited = any(e.on_blocked == "next" for e in uow.project.triggers.get(chain.id, ()))
    return Watch(since, started_at if may_have_waited else created_at and max(created_at, since))


def check_overdue(
    uow: UnitOfWork, chain: Chain, watch: Watch | None, due_at: float | None
) -> float:
    """Report a chain if the firing at `due_at` is overdue. Returns when to check it again."""
    alerts, now = chain.alerts or AlertPolicy(), uow.now
    soonest = now + max(alerts.overdue or 0, _MIN_PERIOD)  # for a firing that is yet to come
    current = watch_of(uow, chain)
    if watch is None or current is None or current.since != watch.since:
        return soonest if current is None else now
    streak = _load(uow, chain)
    report_at = overdue_at(streak, alerts, due_at)
    if report_at is None or due_at is None:
        return soonest
    if report_at > now:
        return min(report_at, soonest)
    _save(uow, chain, replace(streak, overdue_at=now))
    error = f"no success in the {brief(now - due_at)} since it was due at {iso(due_at, chain.zone)}"
    own = {
        "ALERT_STATE": "overdue",
        "ALERT_FAILURES": streak.failures,
        "SCHEDULED_AT": iso(due_at, chain.zone),
    }
    # With nobody listed for it, those who hear of alerts hear of this too.
    event = "on_overdue" if chain.notifications.get("on_overdue") else "on_alert"
    notify_without_run(uow, chain.id, event, EventValues(own, {"ERROR": error}))
    uow.tx.after_commit.append(
        partial(log.warning, "overdue: %s", error, extra={"chain": chain.id})
    )
    return now + _MIN_PERIOD


def _load(uow: UnitOfWork, chain: Chain) -> Streak:
    return Streak(**rule_state.load(uow.tx, "alert", chain.id))


def _save(uow: UnitOfWork, chain: Chain, streak: Streak) -> None:
    rule_state.save(uow.tx, "alert", chain.id, asdict(streak))
