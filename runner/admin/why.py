"""Why a chain has not run, or has not finished."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cached_property
from itertools import islice
from typing import Annotated, Literal, NamedTuple

from runner.admin import instance
from runner.admin.context import Context
from runner.admin.forecast import slots_of
from runner.admin.history import read_progress
from runner.admin.instance import NodeInfo
from runner.admin.lookup import find_chain
from runner.admin.waiting import Wait, waits_of
from runner.engine import pools
from runner.engine.run_state import WHOLE_RUN, RunState
from runner.node.estimator import Estimator
from runner.node.triggers.followed import FollowedChains
from runner.plan.business_dates import day_of
from runner.plan.model import Chain, TriggerEntry
from runner.plan.timetables import gate_of, next_firing
from runner.sdk.api import IsoTime
from runner.sdk.chains import ANY_TIME
from runner.sdk.errors import InvalidError
from runner.sdk.following import FollowingTrigger
from runner.store.db.connect import Connection
from runner.store.queries import chain_status, history, sources
from runner.store.queries import why as queries
from runner.store.queries.attempts import NEVER, AttemptRow
from runner.store.queries.runs import RunRow
from runner.timing.instants import iso, parse_instant
from runner.timing.wall import DAY

State = Literal["running", "queued", "waiting", "success", "failed", "killed", "skipped", "not_due"]

_MAX_LISTED = 3
"""Of the runs of a chain, the children of a process and the holders of a pool."""
_MAX_LACKS = 10
_MAX_REASONS = 200
_MAX_DEPTH = 12
_DAYS_AHEAD = 366
_YEARS = range(1900, 9000)
_UNTIL_IN_WORDS = re.compile(r",? until \d{4}-\d\d-\d\d[T ]\S+$")
_ENDINGS = {"success": "succeeded", "failed": "failed", "killed": "was killed"}


@dataclass
class Reason:
    """One line of an explanation."""

    depth: Annotated[int, "A reason explains the nearest one above it of a smaller depth."]
    chain: str
    what: str
    until: IsoTime | None = None
    run: Annotated[str, "The run that it is about."] | None = None


@dataclass
class Explanation:
    """How a chain stands, now or for a business date, and why."""

    chain: str
    date: str | None
    state: State
    reasons: list[Reason]


async def explain(context: Context, chain_id: str, written_date: str | None = None) -> Explanation:
    """Say what a chain waits for and until when, following what that waits for in turn."""
    chain = find_chain(context.project, chain_id)
    day = None if written_date is None else _read_day(written_date, chain.zone, context.store.now())
    nodes = await instance.serving_nodes(context)

    def query(connection: Connection) -> Explanation:
        inquiry = _Inquiry(connection, context, nodes)
        state, reasons = inquiry.of_chain(chain, day, 0)
        if state in ("running", "queued", "waiting"):
            reasons += inquiry.outlook(chain, day)
        if state != "success" and not any(node.role == "daemon" for node in nodes):
            reasons.insert(0, Reason(0, chain.id, "no daemon is running, so no trigger fires"))
        return Explanation(
            chain.id, day.isoformat() if day else None, state, reasons[:_MAX_REASONS]
        )

    return await context.store.read(query)


def _read_day(written: str, zone: tzinfo, now: float) -> date:
    try:
        day = day_of(written, zone, now) or _day_at(parse_instant(written, zone), zone)
    except (ValueError, OverflowError):
        day = None
    if day is None or day.year not in _YEARS:
        raise InvalidError(f'{written!r} is not a date, such as "2030-01-31" or "yesterday"')
    return day


def _day_at(instant: float, zone: tzinfo) -> date:
    return datetime.fromtimestamp(instant, zone).date()


def _span(day: date, zone: tzinfo) -> queries.Span:
    start, end = (datetime.combine(day + timedelta(n), time(), zone).timestamp() for n in (0, 1))
    return start, end


class _Found(NamedTuple):
    state: State
    reasons: list[Reason]


class _Inquiry:
    """One question. It blocks on the store, and on the disk for the files that a join lacks."""

    def __init__(self, connection: Connection, context: Context, nodes: Sequence[NodeInfo]) -> None:
        self._connection, self._context, self._nodes = connection, context, nodes
        self._project, self._now = context.project, context.store.now()
        self._followed = FollowedChains(lambda: context.transactor.project, context.store)
        self._explained: set[tuple[str, date | None]] = set()
        self._runs_left = _MAX_REASONS

    # Chains

    def of_chain(self, chain: Chain, day: date | None, depth: int) -> _Found:
        self._explained.add((chain.id, day))
        span = _span(day, chain.zone) if day else None
        found = self._under_way(chain, span, depth)
        if found is None:
            return self._at_rest(chain, day, span, depth)
        if found.state == "running" or not queries.all_start_later(
            self._connection, chain.id, span
        ):
            return found
        # What was booked with `start --at` does not keep the chain from running meanwhile.
        state, reasons = self._at_rest(chain, day, span, depth)
        pause = [one for one in self._pause(chain, depth) if one not in reasons]
        return _Found(state if state == "waiting" else "queued", reasons + pause + found.reasons)

    def _at_rest(
        self, chain: Chain, day: date | None, span: queries.Span | None, depth: int
    ) -> _Found:
        ran = queries.last_ended(self._connection, chain.id, span, counts_skips=False)
        last = queries.last_ended(self._connection, chain.id, span, counts_skips=True)
        ended = [row for row in (ran, last) if row][: 1 + (ran != last)]
        reasons = [self._of_ended(row, depth) for row in ended]
        if day and ended:  # all that may be left of the date is a later instant
            reasons += self._pause(chain, depth) if ran is None else ()
            return _Found(ended[0].status, reasons + self._still_to_come(chain, day, depth))
        is_due, waits = self._of_triggers(chain, day, depth)
        if is_due:
            reasons += self._pause(chain, depth)
        return _Found("waiting" if is_due else "not_due", reasons + waits)

    def outlook(self, chain: Chain, day: date | None) -> Iterator[Reason]:
        """When the run that is under way or due is likely to finish, and when it has to."""
        span, store = _span(day, chain.zone) if day else None, self._context.store
        estimator = Estimator(self._context.transactor.project, store, self._now)
        if rows := queries.unfinished(self._connection, chain.id, span, "running", 1)[0]:
            at, estimate = rows[0].scheduled_at, estimator.finish_of_run(rows[0])
        elif span and (due := self._followed.last_due(chain.id, *span)) not in (None, ANY_TIME):
            at, estimate = due or 0, estimator.finish(chain.id, due or 0)
        else:
            return
        if estimate and math.isfinite(estimate.expected):
            expected = self._time(chain.id, estimate.expected)
            yield Reason(0, chain.id, f"by its recent runs, it will finish at about {expected}")
        if deadline := estimator.deadline(chain.id, at):
            tense = "was" if deadline < self._now else "is"
            yield Reason(0, chain.id, f"its finish_by {tense} {self._time(chain.id, deadline)}")

    def _under_way(self, chain: Chain, span: queries.Span | None, depth: int) -> _Found | None:
        states, reasons = list[State](), list[Reason]()
        for status in ("running", "queued"):
            rows, count = queries.unfinished(self._connection, chain.id, span, status, _MAX_LISTED)
            for row in rows:
                states.append(status)
                reasons += self._of_run(row, depth)
            if count > len(rows):
                reasons.append(Reason(depth, chain.id, f"{count - len(rows)} more are {status}"))
        return _Found(states[0], reasons) if states else None

    def _of_ended(self, row: RunRow, depth: int) -> Reason:
        at = self._time(row.chain, row.ended_at or 0)
        if row.status == "skipped":
            firings = f"{row.count} firings were" if row.count > 1 else "a firing was"
            what = f"{firings} skipped at {at}"
        else:
            what = f"run {row.id} {_ENDINGS[row.status]} at {at}"
        return Reason(depth, row.chain, ": ".join(filter(None, (what, row.reason))), run=row.id)

    def _pause(self, chain: Chain, depth: int) -> list[Reason]:
        (row,) = chain_status.rows(self._connection, [chain.id])
        if row.paused_at is None:
            return []
        what = f"{chain.id} has been paused since {self._time(chain.id, row.paused_at)}"
        return [Reason(depth, chain.id, what, self._until(chain.id, row.paused_until))]

    def _of_other_chain(self, chain_id: str, day: date | None, depth: int) -> _Found:
        chain = self._project.chains.get(chain_id)
        if chain is None and self._context.may_see(chain_id):
            return _Found("not_due", [Reason(depth, chain_id, f"{chain_id} is not loaded")])
        if chain is None or (chain_id, day) in self._explained or depth > _MAX_DEPTH:
            return _Found("waiting", [])
        return self.of_chain(chain, day, depth)

    # What starts a chain

    def _of_triggers(self, chain: Chain, day: date | None, depth: int) -> tuple[bool, list[Reason]]:
        """Return whether anything may still start the chain, and what each trigger waits for."""
        entries = self._project.triggers.get(chain.id, ())
        found = [self._of_trigger(e, day, depth) for e in entries if not e.trigger.is_timed]
        if any(entry.trigger.is_timed for entry in entries):
            found.append(self._of_schedules(chain, day, depth))
        for cause in chain.causes:
            state, below = self._of_other_chain(cause.chain, day, depth + 1)
            at = f"process {cause.process} of " if cause.process else ""
            what = f"it runs after {at}chain {cause.chain}"
            found.append((state != "not_due", [Reason(depth, cause.chain, what), *below]))
        if not found:
            what = "it has no trigger, so it runs only by hand or when it is called"
            found.append((False, [Reason(depth, chain.id, what)]))
        return any(is_due for is_due, _ in found), [one for _, some in found for one in some]

    def _of_schedules(
        self, chain: Chain, day: date | None, depth: int
    ) -> tuple[bool, list[Reason]]:
        if day is None:
            at = next_firing(self._project, chain.id, self._now)
            what = "it waits for its schedule" if at else "its schedule has nothing coming up"
            blocked = self._blocked(chain, self._now, at or self._now + DAY, depth + 1)
            return at is not None, [
                Reason(depth, chain.id, what, self._until(chain.id, at)),
                *blocked,
            ]
        start, end = _span(day, chain.zone)
        slots = (slot for slot, _ in slots_of(self._project, chain.id, start, end))
        if (first := next((slot.at for slot in slots if slot.runs), None)) is None:
            none = [Reason(depth, chain.id, f"its schedule has no run on {day}")]
            return False, self._blocked(chain, start, end, depth) or none
        if first > self._now:
            return True, self._still_to_come(chain, day, depth)
        what = (
            f"it was due at {self._time(chain.id, first)}, but the store has no such run: the chain"
            " was added later, runner was down, or the run has been pruned"
        )
        return True, [Reason(depth, chain.id, what), *self._still_to_come(chain, day, depth)]

    def _still_to_come(self, chain: Chain, day: date, depth: int) -> list[Reason]:
        start, end = _span(day, chain.zone)
        at = next_firing(self._project, chain.id, max(self._now, start - 1e-3))
        if at is None or at >= end:
            return []
        return [Reason(depth, chain.id, "it waits for its schedule", self._until(chain.id, at))]

    def _blocked(self, chain: Chain, start: float, end: float, depth: int) -> list[Reason]:
        """The first instant in a range that the calendars skip or move."""
        slots = (slot for slot, _ in slots_of(self._project, chain.id, start, end))
        if (slot := next(slots, None)) is None or slot.runs:
            return []
        fate = f"moved to {self._time(chain.id, slot.moved_to)}" if slot.moved_to else "skipped"
        what = f"its run of {self._time(chain.id, slot.at)} is {fate}: {slot.reason}"
        return [Reason(depth, chain.id, what)]

    def _of_trigger(
        self, entry: TriggerEntry, day: date | None, depth: int
    ) -> tuple[bool, list[Reason]]:
        chain = self._project.chains[entry.chain]
        is_join = isinstance(entry.trigger, FollowingTrigger)
        lacks = list(self._lacks(chain, day, depth)) if is_join else []
        span = _span(day, chain.zone) if day and is_join and not lacks else None
        if span and self._followed.last_due(chain.id, *span) is None:
            return False, [Reason(depth, chain.id, f"nothing that it follows is due on {day}")]
        described = self._project.secrets.mask(entry.trigger.describe())
        reasons = lacks or [Reason(depth, chain.id, f"it waits for its trigger: {described}")]
        if outage := self._outages.get((chain.id, entry.key)):
            since = self._time(chain.id, outage.since)
            what = f"its source has been down since {since}: {outage.reason}"
            reasons.append(Reason(depth + 1, chain.id, what))
        gate = gate_of(self._project, entry)
        is_today = day in (None, _day_at(self._now, chain.zone))
        if gate and is_today and (obstacle := gate.obstacle(self._now)):
            opens_at = gate.opens_at(self._now, self._now + _DAYS_AHEAD * DAY)
            reasons.append(
                Reason(depth + 1, chain.id, f"it is {obstacle}", self._until(chain.id, opens_at))
            )
        return True, reasons

    def _lacks(self, chain: Chain, day: date | None, depth: int) -> Iterator[Reason]:
        """What a join lacks for a date or, with none, for each date that is partly there."""
        lacks = self._followed.waits_for(chain.id, _span(day, chain.zone)[0] if day else None)
        for what, other, at in lacks[:_MAX_LACKS]:
            followed = self._project.chains.get(other or "", chain)
            its_day = _day_at(at, followed.zone)
            text = self._project.secrets.mask(f"it waits for {what}, for {its_day}")
            yield Reason(depth, other or chain.id, text)
            if other:
                yield from self._of_other_chain(other, its_day, depth + 1).reasons
        if len(lacks) > _MAX_LACKS:
            yield Reason(depth, chain.id, f"it waits for {len(lacks) - _MAX_LACKS} more")

    @cached_property
    def _outages(self) -> dict[tuple[str, str], sources.Outage]:
        return sources.down(self._connection, self._project.triggers)

    # Runs under way

    def _of_run(self, row: RunRow, depth: int) -> Iterator[Reason]:
        self._runs_left -= 1
        since = self._time(row.chain, row.started_at or row.created_at)
        name = f"item {row.position}" if row.link == "item" else f"run {row.id}"
        name += f" of {row.chain}" if row.parent and row.link != "item" else ""
        yield Reason(depth, row.chain, f"{name} has been {row.status} since {since}", run=row.id)
        if self._runs_left < 0 or depth > _MAX_DEPTH:
            return
        _, _, run, attempts = read_progress(self._connection, self._project, [row])[row.seq]
        if run is None:
            return

        def reason(what: str, until: str | None = None) -> Reason:
            instant = parse_instant(until, UTC) if until else None
            return Reason(depth + 1, row.chain, what, self._until(row.chain, instant), row.id)

        found = waits_of(self._project, run, attempts, self._now, has_nodes=bool(self._nodes))
        waits = {one.process: one for one in found}
        if wait := waits.get(None):
            yield reason(f"it {wait.what}", wait.until)
            yield from self._behind_run(row, depth + 2)
        for attempt in islice((one for one in attempts if one.ended_at is None), _MAX_LACKS):
            if wait := waits.get(attempt.process):
                yield reason(*_sentence(attempt, wait))
                yield from self._of_rounds(run, attempt.process, attempts, depth + 2)
                yield from self._behind_attempt(run, attempt, depth + 2, is_due=not wait.until)
            elif attempt.process not in run.open_batches:
                since = self._time(row.chain, attempt.started_at or self._now)
                yield reason(f"{attempt.process} has been running since {since}")
                yield from self._of_rounds(run, attempt.process, attempts, depth + 2)
        counts = history.count_children(self._connection, row.seq) if run.open_batches else {}
        for process_id in sorted(run.open_batches)[:_MAX_LACKS]:
            batch, size = run.batches[process_id].number, run.batches[process_id].size
            progress = f": {_progress(counts.get(batch, {}), size)}" if size > 1 else ""
            yield reason(f"{process_id or 'it'} waits for its child runs{progress}")
            children = queries.unfinished_children(self._connection, row.seq, batch, _MAX_LISTED)
            for child in children:
                if self._context.may_see(child.chain):
                    yield from self._of_run(child, depth + 2)
        if deadline := run.deadlines.get(WHOLE_RUN):
            yield reason(f"its timeout ends it at {self._time(row.chain, deadline)}")

    def _of_rounds(
        self, run: RunState, process: str, attempts: Sequence[AttemptRow], depth: int
    ) -> Iterator[Reason]:
        """What the last round of a `repeat` found, and when it gives up."""
        chain = run.row.chain
        rounds = [one for one in attempts if one.process == process and one.summary]
        if rounds and (said := rounds[-1].summary or "").startswith("not yet"):
            yield Reason(depth, chain, self._project.secrets.mask(f"its last round said {said}"))
        if deadline := run.deadlines.get(process):
            yield Reason(depth, chain, f"its deadline is {self._time(chain, deadline)}")

    def _behind_run(self, row: RunRow, depth: int) -> Iterator[Reason]:
        chain = self._project.chains.get(row.chain)
        if row.held in ("pause", "blocked") and chain:
            yield from self._pause(chain, depth)
        elif self._nodes and not row.held:
            yield from self._holders(row.chain, row.queue, depth)

    def _behind_attempt(
        self, run: RunState, attempt: AttemptRow, depth: int, *, is_due: bool
    ) -> Iterator[Reason]:
        group = attempt.worker_group
        if attempt.status == "held":
            yield from self._holders(run.row.chain, attempt.queue, depth)
        elif is_due and attempt.started_at is None and not self._is_served(group):
            yield Reason(depth, run.row.chain, f"no node serves the worker group {group}")

    def _is_served(self, group: str) -> bool:
        """Outside a cluster, the daemon serves every group."""
        return not self._context.store.postgres or any(group in one.groups for one in self._nodes)

    def _holders(self, chain_id: str, line: str | None, depth: int) -> Iterator[Reason]:
        if line is None or pools.describe(line) is None:
            return
        if not (holders := self._holders_by_line.get(line, [])):
            what = "nobody holds it: it is reserved for an earlier waiter that needs more of it"
            yield Reason(depth, chain_id, what)
        shown = [one for one in holders if self._context.may_see(one.chain)][:_MAX_LISTED]
        for run_id, chain, process, _ in shown:
            who = f"process {process} in run {run_id}" if process else f"run {run_id}"
            yield Reason(depth, chain, f"{who} of {chain} holds it", run=run_id)
        if others := len(holders) - len(shown):
            yield Reason(depth, chain_id, f"other runs hold it: {others}")

    @cached_property
    def _holders_by_line(self) -> dict[str, list[pools.PoolUser]]:
        return pools.in_the_way(self._connection)

    def _until(self, chain_id: str, instant: float | None) -> str | None:
        """An instant in the zone of a chain."""
        chain = self._project.chains.get(chain_id, self._project)
        return None if instant is None else iso(instant, chain.zone)

    def _time(self, chain_id: str, instant: float) -> str:
        return f"{self._until(chain_id, instant)}".replace("T", " ")


def _sentence(attempt: AttemptRow, wait: Wait) -> tuple[str, str | None]:
    """An executor words its own wait, with or without a verb, and with or without its end."""
    what, until = wait.what, wait.until
    if attempt.is_parked and (attempt.started_at or 0) < attempt.due_at < NEVER:
        what, has_end = _UNTIL_IN_WORDS.subn("", what)
        until = iso(attempt.due_at) if has_end else None  # otherwise it may only look again then
    return f"{attempt.process}{'' if what.startswith('waits') else ':'} {what}", until


def _progress(counts: dict[str, int], size: int) -> str:
    ended = sum(count for status, count in counts.items() if status not in ("running", "queued"))
    failed = f", {counts['failed']:,} failed" if counts.get("failed") else ""
    return f"{ended:,} of {size:,} have ended{failed}"
