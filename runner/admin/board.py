"""The board: how every chain that is due on a business date stands."""

import math
from dataclasses import dataclass
from datetime import date, timedelta, tzinfo
from functools import cache, partial
from typing import Annotated, Literal, TypeAlias

from runner.admin.context import Context
from runner.engine import pools
from runner.node.estimator import Estimator
from runner.node.triggers.followed import FollowedChains
from runner.plan.business_dates import day_of
from runner.plan.following import followed_by
from runner.plan.model import Chain
from runner.plan.timetables import timed_entries
from runner.sdk.api import IsoTime
from runner.sdk.chains import ANY_TIME
from runner.sdk.errors import InvalidError
from runner.sdk.following import FollowingTrigger
from runner.store.queries import board, chain_status
from runner.store.queries.runs import RunRow
from runner.threads import in_thread
from runner.timing.instants import iso, parse_instant

State: TypeAlias = Literal[
    "failed", "late", "at_risk", "not_run", "running", "waiting", "due", "done"
]

_YEARS = range(1971, 9000)
_START_GRACE = 60
"""Seconds after its instant for which a run that is not there yet is still due."""
_MAX_LACKS_NAMED = 3
_BY_HAND = ("manual", "forced")
_HELD_FOR = {"later": "its start time", "blocked": "its calendars", "pause": "the end of a pause"}


@dataclass
class BoardEntry:
    """How one chain stands on a date."""

    chain: str
    state: State
    reason: Annotated[str, "What it waits for, or why it failed, is late or is at risk."] | None
    after: Annotated[list[str], "The chains on the board that it waits for or follows."]
    run_id: Annotated[str, "Its run that is under way, or else the last to end."] | None
    due_at: Annotated[IsoTime, "Its last instant of the date."] | None
    deadline: Annotated[IsoTime, "Its `alerts.finish_by`."] | None
    expected_at: Annotated[IsoTime, "When it should end, by its recent runs."] | None
    ended_at: IsoTime | None


@dataclass
class Board:
    """The chains that are due on a date, or that have a run for it."""

    date: str
    timezone: Annotated[str, "The project's. Each chain's date is read in the chain's own zone."]
    expected_at: Annotated[IsoTime, "When all should have ended, if that is known of each."] | None
    chains: list[BoardEntry]


async def show_board(context: Context, written_date: str) -> Board:
    """Return the board of an ISO date, `today`, `yesterday` or `tomorrow`."""
    now, zone = context.store.now(), context.project.zone
    day = day_of(written_date, zone, now)
    if day is None or day.year not in _YEARS:
        raise InvalidError(f"{written_date!r} is not a date, such as 2030-01-31 or yesterday")
    return await in_thread(lambda: _BoardReader(context, day, now).read())


class _BoardReader:
    """Works on the whole plan, and shows only what the actor may see. It blocks."""

    def __init__(self, context: Context, day: date, now: float) -> None:
        self._context, self._day, self._now = context, day, now
        self._project = project = context.transactor.project
        self._followed = FollowedChains(lambda: project, context.store)
        self._estimator = Estimator(project, context.store, now)
        self._finishes: list[float] = []

        @cache
        def bounds(zone: tzinfo) -> tuple[float, float]:
            return parse_instant(str(day), zone), parse_instant(str(day + timedelta(1)), zone)

        chains = (one for one in context.project.chains.values() if one.id not in project.monitors)
        days = {chain.id: bounds(chain.zone) for chain in chains}
        self._due = {name: self._followed.last_due(name, *span) for name, span in days.items()}
        self._starts = {name: start for name, (start, _) in days.items()}
        self._days = context.store.read_now(partial(board.days_of_chains, days=days))
        self._runs = {name: day.run for name, day in self._days.items()}
        self._parked = context.store.read_now(board.parked_for)
        self._paused = context.store.read_now(chain_status.pauses)

    def read(self) -> Board:
        chains, zone = self._project.chains, self._project.zone
        shown = {name for name, at in self._due.items() if at not in (None, ANY_TIME)}
        shown |= {name for name, row in self._runs.items() if row.status != "skipped"}
        awaited = (other for name in shown for other in self._upstream(chains[name]))
        shown |= {name for name in awaited if self._due.get(name) is not None}
        entries = [self._entry(chains[name], shown) for name in self._due if name in shown]
        last = max(self._finishes, default=math.inf)
        return Board(str(self._day), str(zone), _shown(last, zone), entries)

    def _upstream(self, chain: Chain) -> list[str]:
        causes = (cause.chain for cause in chain.causes if cause.process is None)
        return list(dict.fromkeys((*causes, *followed_by(self._project.triggers[chain.id]))))

    def _entry(self, chain: Chain, shown: set[str]) -> BoardEntry:
        due, row = self._due[chain.id], self._runs.get(chain.id)
        due = None if due == ANY_TIME else due
        after = [name for name in self._upstream(chain) if name in shown]
        state, reason = self._progress(chain, due, row, after)
        if (day := self._days.get(chain.id)) and day.failed and state in ("done", "due"):
            reason = reason or f"{day.failed} of its {day.ended} runs failed"
        stands_for_date = row is not None and state in ("done", "failed", "running")
        at = row.scheduled_at if row and stands_for_date else due or self._starts[chain.id]
        deadline, expected = self._estimator.deadline(chain.id, at), math.inf
        if state == "done":
            if row and deadline and (row.ended_at or 0) > deadline:
                reason = reason or "it ended after its deadline"
        elif state != "failed":
            estimate = None if state == "not_run" else self._estimator.finish(chain.id, at)
            expected = estimate.expected if estimate else math.inf
            if deadline and self._now > deadline:
                state = "late"
            elif deadline and estimate and estimate.misses(deadline):
                is_limited = self._context.actor.chains is not None  # a cause may name any chain
                state, reason = "at_risk", reason if is_limited else estimate.cause
        if state != "done":
            self._finishes.append(expected)
        ended_at = row.ended_at if row and state in ("done", "failed") else None
        times = (_shown(one, chain.zone) for one in (due, deadline, expected, ended_at))
        return BoardEntry(chain.id, state, reason, after, row.id if row else None, *times)

    def _progress(
        self, chain: Chain, due: float | None, row: RunRow | None, after: list[str]
    ) -> tuple[State, str | None]:
        """Return how far a chain has come, leaving its deadline aside."""
        status, is_to_come = row and row.status, due is not None and due + _START_GRACE > self._now
        if row and status in ("failed", "killed"):
            return "failed", row.reason
        if row and status == "running":
            return "running", self._parked.get(row.seq)
        if row and status == "success":
            is_timed = bool(timed_entries(self._project, chain.id))
            has_more = self._days[chain.id].succeeded_for < (due or 0)
            if has_more and not is_to_come and is_timed and row.trigger not in _BY_HAND:
                return "not_run", "its last firing of the date was skipped or missed"
            if not (has_more and is_to_come):
                return "done", row.reason
        if row and status == "queued":
            turn = pools.describe(row.queue) or "its turn"
            return "waiting", f"it waits for {_HELD_FOR.get(row.held or '', turn)}"
        if row and status == "skipped" and not is_to_come:
            return "not_run", row.reason
        if chain.id in self._paused and (is_to_come or after):
            return "waiting", "the chain is paused"
        if lacks := self._lacks(chain, after):
            more = len(lacks) - _MAX_LACKS_NAMED
            named = ", ".join(lacks[:_MAX_LACKS_NAMED]) + (f" and {more} more" if more > 0 else "")
            return "waiting", f"it waits for {named}"
        if due is None:
            return "waiting", "nothing has started it yet"
        return ("due" if is_to_come else "not_run"), None

    def _lacks(self, chain: Chain, after: list[str]) -> list[str]:
        triggers = [entry.trigger for entry in self._project.triggers[chain.id]]
        if any(isinstance(trigger, FollowingTrigger) for trigger in triggers):
            return [
                lack.what if not lack.chain or self._context.may_see(lack.chain) else "a chain"
                for lack in self._followed.waits_for(chain.id, self._starts[chain.id])
            ]
        if any(trigger.is_timed for trigger in triggers):
            return []
        done = [one for one in after if one in self._runs and self._runs[one].status == "success"]
        return [] if done else [f"chain {name}" for name in after]  # any one of them starts it


def _shown(instant: float | None, zone: tzinfo) -> str | None:
    return None if instant is None or math.isinf(instant) else iso(instant, zone)
