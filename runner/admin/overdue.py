"""`on_overdue`: a firing was due, and no run has succeeded since."""

import asyncio
import contextlib
import heapq
import logging
from dataclasses import asdict, replace
from functools import partial
from typing import NamedTuple

from sqlalchemy import bindparam, func, select

from runner.engine.engine import Engine
from runner.engine.events import Event
from runner.engine.facts import Facts
from runner.engine.ledger import Ledger
from runner.engine.notices import notify_without_run
from runner.plan.model import Alerts, Chain, Project
from runner.rules.alerts import Streak, overdue_at
from runner.store import tables, values
from runner.store.statements import Statement, matches
from runner.timing.durations import brief
from runner.timing.instants import iso

log = logging.getLogger("runner")

_BATCH = 200
_LONGEST_SLEEP = 60.0
_SHORTEST_PERIOD = 0.1

_RUNS = tables.runs.c
_FIRST_ACCEPTED = Statement(
    lambda _: (
        select(_RUNS.created_at, _RUNS.started_at)
        .where(*matches(tables.runs, "chain"), _RUNS.seq > bindparam("after"))
        .where(_RUNS.status != "skipped", _RUNS.held.is_(None))
        .where(func.coalesce(_RUNS.started_at, _RUNS.created_at) >= bindparam("since"))
        .order_by(_RUNS.seq)
        .limit(1)
    )
)


class _Standing(NamedTuple):
    since: float
    """The last success, the end of a pause, or the start of the watch: whichever is latest."""
    accepted_at: float | None
    """Of the first run since then."""


async def watch_for_overdue(engine: Engine) -> None:
    """Each chain is looked at when it could first be overdue, and no sooner."""
    project, checks = None, list[tuple[float, str]]()
    reloaded = asyncio.Event()

    def hear(event: Event) -> None:
        if event.kind == "changed" and engine.project is not project:
            reloaded.set()

    with engine.events.listening(hear):
        while True:
            if engine.project is not project:
                project = engine.project
                reloaded.clear()
                checks = sorted(
                    (0, c.id)
                    for c in project.chains.values()
                    if c.alerts and c.alerts.overdue is not None
                )
            now, due = engine.store.now(), list[Chain]()
            while checks and checks[0][0] <= now and len(due) < _BATCH:
                due.append(project.chains[heapq.heappop(checks)[1]])
            try:
                again = await _check(engine, project, due) if due else []
            except Exception:
                log.exception("could not check for overdue chains")
                again = [now + _LONGEST_SLEEP] * len(due)
            for chain, at in zip(due, again, strict=True):
                heapq.heappush(checks, (at, chain.id))
            with contextlib.suppress(TimeoutError):
                sleep = min(checks[0][0] - engine.store.now(), _LONGEST_SLEEP) if checks else None
                await asyncio.wait_for(reloaded.wait(), sleep)


async def _check(engine: Engine, project: Project, chains: list[Chain]) -> list[float]:
    """Report those that are overdue. Returns when to look at each again."""
    from runner.admin.forecast import next_firing

    def due_times() -> list[float | None]:
        found = []
        for chain, standing in zip(chains, standings, strict=True):
            times = (
                (next_firing(project, chain.id, standing.since), standing.accepted_at)
                if standing
                else ()
            )
            found.append(min(filter(None, times), default=None))
        return found

    standings = await asyncio.gather(*(engine.persist(partial(_standing, c), c.id) for c in chains))
    due = await asyncio.to_thread(due_times)  # calendars may have to be expanded
    judged = (
        engine.persist(partial(_judge, chain, standing, due_at), chain.id)
        for chain, standing, due_at in zip(chains, standings, due, strict=True)
    )
    return await asyncio.gather(*judged)


def _standing(chain: Chain, ledger: Ledger) -> _Standing | None:
    """None while it is paused."""
    state, streak = (
        ledger.chains[chain.id],
        Streak(**values.recall(ledger.tx, values.ALERT, chain.id)),
    )
    if streak.watched_since is None:
        streak = replace(streak, watched_since=ledger.now)
        values.remember(ledger.tx, values.ALERT, chain.id, asdict(streak))
    if state.paused_at is not None:
        return None
    since = max(streak.watched_since or 0, state.last_success_at or 0, state.unpaused_at or 0)
    first = ledger.tx.one(
        _FIRST_ACCEPTED, chain=chain.id, after=state.last_success_run or 0, since=since
    )
    created_at, started_at = first or (None, None)
    # A run that waited out a blocked day or a pause was not due while it waited.
    may_have_waited = any(
        entry.on_blocked == "next" for entry in ledger.project.triggers.get(chain.id, ())
    )
    return _Standing(
        since, started_at if may_have_waited else created_at and max(created_at, since)
    )


def _judge(chain: Chain, standing: _Standing | None, due_at: float | None, ledger: Ledger) -> float:
    alerts, now = chain.alerts or Alerts(), ledger.now
    soonest = now + max(alerts.overdue or 0, _SHORTEST_PERIOD)  # for a firing that is yet to come
    current = _standing(chain, ledger)
    if standing is None or current is None or current.since != standing.since:
        return soonest if current is None else now
    streak = Streak(**values.recall(ledger.tx, values.ALERT, chain.id))
    report_at = overdue_at(streak, alerts, due_at)
    if report_at is None or due_at is None:
        return soonest
    if report_at > now:
        return min(report_at, soonest)
    values.remember(ledger.tx, values.ALERT, chain.id, asdict(replace(streak, overdue_at=now)))
    error = f"no success in the {brief(now - due_at)} since it was due at {iso(due_at, chain.zone)}"
    own = {
        "ALERT_STATE": "overdue",
        "ALERT_FAILURES": streak.failures,
        "SCHEDULED_AT": iso(due_at, chain.zone),
    }
    # With nobody listed for it, those who hear of alerts hear of this too.
    event = "on_overdue" if chain.notifications.get("on_overdue") else "on_alert"
    notify_without_run(ledger, chain.id, event, Facts(own, {"ERROR": error}))
    ledger.tx.after_commit.append(
        partial(log.warning, "overdue: %s", error, extra={"chain": chain.id})
    )
    return now + _SHORTEST_PERIOD
