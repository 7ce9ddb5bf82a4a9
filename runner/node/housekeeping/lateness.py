"""Watching for chains that are late, by `overdue`, `finish_by` or `expect_every`, or at risk."""

import asyncio
import heapq
import logging
import math
from collections.abc import Iterator
from functools import partial

from runner.engine.alerts import Findings, Risk, begin_watch, is_watched, report
from runner.node.estimator import Estimator
from runner.node.events import EventBus
from runner.node.tasks import woken
from runner.node.transactor import Transactor
from runner.plan.deadlines import (
    ANY_SOURCE,
    DEPENDENCY,
    INSTANT,
    Due,
    deadline_after,
    deadline_before,
)
from runner.plan.model import AlertPolicy, Chain, Project, TriggerEntry
from runner.plan.timetables import gate_of_run, timetable_of
from runner.rules.alerts import Late, Streak, is_met, report_at, successes_for, watches_lateness
from runner.store.queries import chain_status, lateness
from runner.store.queries.counters import ChainRow
from runner.store.store import Store
from runner.threads import in_thread
from runner.timing.slots import just_after
from runner.timing.wall import DAY

log = logging.getLogger("runner")

_BATCH = 200
_MIN_PERIOD = 0.1
_MAX_SLEEP = 60.0
_MAX_DAYS_BACK = 35
"""After a longer outage, the deadlines before that are not looked at."""
_MAX_DAYS_BLOCKED = 366


async def watch_for_lateness(transactor: Transactor, events: EventBus) -> None:
    """Check each chain when it could first be late, and no sooner. Runs until cancelled."""
    project, checks = None, list[tuple[float, str]]()
    changed, now = asyncio.Event(), transactor.store.now
    with events.on_change(changed):
        while True:
            if transactor.project is not project:
                project = transactor.project
                watched = (one for one in project.chains.values() if watches_lateness(one.alerts))
                checks = sorted((0, chain.id) for chain in watched)
            due = list[Chain]()
            while checks and checks[0][0] <= now() and len(due) < _BATCH:
                due.append(project.chains[heapq.heappop(checks)[1]])
            if due:
                for chain, at in zip(due, await _check(transactor, project, due), strict=True):
                    heapq.heappush(checks, (at, chain.id))
            await woken(changed, min(checks[0][0] - now(), _MAX_SLEEP) if checks else None)


async def _check(transactor: Transactor, project: Project, chains: list[Chain]) -> list[float]:
    """Report on those that need it. Returns when to check each again."""

    async def settle(chain: Chain, found: tuple[Findings, float] | None) -> float:
        if found is None:
            await transactor.persist(partial(begin_watch, chain=chain), chain.id)
            return transactor.store.now() + _MIN_PERIOD
        if any(found[0]):
            await transactor.persist(partial(report, chain=chain, found=found[0]), chain.id)
        return max(found[1], transactor.store.now() + _MIN_PERIOD)

    # Off the loop, as calendars may have to be expanded. Most checks then write nothing.
    looks = await in_thread(_look_at_all, project, transactor.store, chains)
    return await asyncio.gather(*map(settle, chains, looks))


def _look_at_all(
    project: Project, store: Store, chains: list[Chain]
) -> list[tuple[Findings, float] | None]:
    """Return each chain's findings and its next check, or None if its watch has yet to begin."""
    ids, now = [chain.id for chain in chains], store.now()
    rows = store.read_now(lambda connection: chain_status.rows(connection, ids))
    states = store.read_now(partial(lateness.alert_states, chains=ids))
    estimator = Estimator(project, store, now)

    def look(chain: Chain, counts: ChainRow) -> tuple[Findings, float] | None:
        streak = Streak.of(states.get(chain.id, {}))
        if not is_watched(chain, streak, counts):
            return None
        try:
            return Look(project, store, estimator, chain, streak, counts, now).take()
        except Exception as error:  # such as a trigger's, which must not silence the other chains
            log.error("cannot tell whether it is late: %r", error, extra={"chain": chain.id})
            return Findings(), now + _MAX_SLEEP

    return list(map(look, chains, rows))


class Look:
    """One look at one chain."""

    def __init__(
        self,
        project: Project,
        store: Store,
        estimator: Estimator,
        chain: Chain,
        streak: Streak,
        counts: ChainRow,
        now: float,
    ) -> None:
        self._project, self._store, self._estimator = project, store, estimator
        self._chain, self._streak, self._counts, self._now = chain, streak, counts, now
        self._alerts = chain.alerts or AlertPolicy()
        self._again_at = math.inf

    def take(self) -> tuple[Findings, float]:
        """Return what there is to report, and when to look again."""
        alerts, now = self._alerts, self._now
        for period in (DAY, alerts.overdue, alerts.expect_every, alerts.repeat_after):
            self._look_again_at(math.inf if period is None else now + period)
        judged_until = None
        if alerts.finish_by is not None:
            self._look_again_at(deadline_after(self._chain, now))
            if deadline_before(self._chain, now + INSTANT) > (self._streak.judged_until or now):
                judged_until = now + INSTANT
        if self._counts.paused_at is not None:
            self._look_again_at(now + _MAX_SLEEP)
            return Findings(judged_until=judged_until), self._again_at
        late = []
        for one in (*self._overdue(), *self._silent(), *self._past_deadline()):
            if not is_met(one, self._streak) and (at := report_at(one, self._streak, alerts)):
                late += [one] if at <= now + INSTANT else []
                self._look_again_at(at if at > now + INSTANT else math.inf)
        return Findings(late, self._risk(), judged_until), self._again_at

    def _look_again_at(self, instant: float) -> None:
        self._again_at = min(self._again_at, instant)

    def _since(self, source: str) -> float:
        """The source's last success, the end of a pause or the start of the watch."""
        ends = (one.ended_at for one in successes_for(source, self._streak))
        return max(self._streak.watched_since or 0, self._counts.unpaused_at or 0, *ends)

    def _overdue(self) -> Iterator[Late]:
        if (allowed := self._alerts.overdue) is None:
            return
        entries = self._project.triggers.get(self._chain.id, ())
        due_at = {
            one.key: self._fired_at(one) if one.trigger.is_timed else self._accepted_at(one.key)
            for one in entries
        }
        if any(cause.process is None for cause in self._chain.causes):
            due_at[DEPENDENCY] = self._accepted_at(DEPENDENCY)
        # A run by hand or a child run, unless a trigger's is at least as late.
        other = self._accepted_at(ANY_SOURCE)
        if other and other < min(filter(None, due_at.values()), default=math.inf):
            due_at[ANY_SOURCE] = other
        for source, at in due_at.items():
            if at is not None:
                yield Late("overdue", Due(source, at, at, at), at + allowed)

    def _fired_at(self, entry: TriggerEntry) -> float | None:
        """The schedule's first instant since its last success."""
        start = just_after(self._since(entry.key))
        return timetable_of(self._project, entry).next_run(start, max(start, self._now) + DAY)

    def _accepted_at(self, source: str) -> float | None:
        """When the source's first run since its last success was due to start."""
        chain_id, since = self._chain.id, self._since(source)
        after = max((one.seq for one in successes_for(source, self._streak)), default=0)
        found = self._store.read_now(
            partial(
                lateness.first_accepted, chain=chain_id, trigger=source, after=after, since=since
            )
        )
        if found is None:
            return None
        # A run that waited out a blocked day or a pause was not due while it waited.
        entries = self._project.triggers.get(chain_id, ())
        may_have_waited = any(one.on_blocked == "next" for one in entries)
        return found[1] if may_have_waited else max(found[0], since + INSTANT)

    def _silent(self) -> Iterator[Late]:
        if (every := self._alerts.expect_every) is None:
            return
        since = start = self._since(ANY_SOURCE)
        gate = gate_of_run(self._project, self._chain, ANY_SOURCE)
        # If the time is up while the calendars block the chain, it starts over when they open.
        while gate and start + every <= self._now and not gate.allows(start + every):
            start = gate.opens_at(start + every, self._now + _MAX_DAYS_BLOCKED * DAY) or math.inf
        if start < math.inf:
            yield Late(
                "expect_every", Due(ANY_SOURCE, since + INSTANT, since, since), start + every
            )

    def _past_deadline(self) -> Iterator[Late]:
        """Yield each source's last run whose deadline has come, and those that are still late."""
        if self._alerts.finish_by is None:
            return
        found: dict[str, Late] = {}
        judged = max(self._streak.judged_until or self._now, self._now - _MAX_DAYS_BACK * DAY)
        deadline = self._now + INSTANT
        while (deadline := deadline_before(self._chain, deadline)) > judged:
            for due in self._estimator.agenda.due_by(self._chain, deadline):
                found.setdefault(due.source, Late("finish_by", due, deadline))
        reported = (one for one in self._streak.late.values() if one.rule == "finish_by")
        yield from ({one.due.source: one for one in reported} | found).values()

    def _risk(self) -> Risk | None:
        chain, now = self._chain, self._now
        if self._alerts.finish_by is None or not chain.notifications.get("on_at_risk"):
            return None
        deadline = deadline_after(chain, now)
        if self._streak.warned_of == deadline:
            return None
        for due in self._estimator.agenda.due_by(chain, deadline):
            if not is_met(late := Late("finish_by", due, deadline), self._streak):
                self._look_again_at(now + min(max((deadline - now) / 10, 1), _MAX_SLEEP))
                estimate = self._estimator.finish_of_due(chain, due)
                if estimate and estimate.misses(deadline):
                    return Risk(late, estimate)
        return None
