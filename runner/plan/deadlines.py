"""A chain's `finish_by`: when its deadlines are, and which runs each of them is for."""

from collections.abc import Iterator, Sequence
from datetime import tzinfo
from typing import NamedTuple

from runner.plan.following import last_run, opens
from runner.plan.model import Chain, Project, TriggerEntry
from runner.plan.timetables import gate_of, gate_of_run, timetable_of
from runner.sdk.chains import ALL_DATES, ANY_TIME, Chains, Progress, Success
from runner.sdk.following import FollowingTrigger
from runner.timing.wall import DAY, instant_at, reading_at

ANY_SOURCE = ""
DEPENDENCY = "dependency"
INSTANT = 0.001
"""Two business instants that are closer than this are the same."""

_LONGEST_DATE = 32 * DAY
_DATES_BACK = 3


class Due(NamedTuple):
    """A run that is expected."""

    source: str
    """The key of the trigger that is to start it, `DEPENDENCY` or `ANY_SOURCE`."""
    at: float
    """Its `SCHEDULED_AT`."""
    ready: float
    """When it can start at the earliest. For a join, that is when its last chain is due."""
    date_start: float
    """The midnight before `at`."""


def deadline_after(chain: Chain, instant: float) -> float:
    """Return the first deadline after an instant."""
    return min(at for at in _deadlines_around(chain, instant) if at > instant)


def deadline_before(chain: Chain, instant: float) -> float:
    return max(at for at in _deadlines_around(chain, instant) if at < instant)


def _deadlines_around(chain: Chain, instant: float) -> Iterator[float]:
    assert chain.alerts
    assert chain.alerts.finish_by is not None
    today = reading_at(instant, chain.zone) // DAY * DAY + chain.alerts.finish_by
    return (instant_at(chain.zone, today + days * DAY) for days in range(-2, 3))


class Agenda:
    """Which runs the chains of a project are to have. Its methods may block."""

    def __init__(self, project: Project, chains: Chains) -> None:
        self._project = project
        self._chains = chains
        self._ready: dict[tuple[str, float], float] = {}

    def due_by(self, chain: Chain, deadline: float) -> list[Due]:
        """Return the runs that a deadline is for: each source's last since the deadline before."""
        start = deadline_before(chain, deadline)
        if (dues := self._due_within(chain, start, deadline)) is not None:
            return dues
        # Nothing says when it runs, so it has to run once on each day that its calendars allow.
        entries = self._project.triggers.get(chain.id, ())
        gates = [gate_of(self._project, one) for one in entries]
        midnight = _midnight(deadline - INSTANT, chain.zone)
        gates = gates or [gate_of_run(self._project, chain, ANY_SOURCE)]
        is_open = any(opens(gate, midnight, deadline) for gate in gates)
        return [Due(ANY_SOURCE, start, start, start)] if is_open else []

    def due_at(self, chain: Chain, at: float, source: str = ANY_SOURCE) -> Due:
        """Return the run of a business instant."""
        return Due(source, at, self._ready_at(chain, at), _midnight(at, chain.zone))

    def upstream(self, chain: Chain, at: float) -> Iterator[tuple[Chain, float]]:
        """Yield the chains that have to succeed before that run starts, each with its instant."""
        needs = [(one.chain, at) for one in chain.causes if self._is_due_at(one.chain, at)]
        for entry in self._project.triggers.get(chain.id, ()):
            if isinstance(entry.trigger, FollowingTrigger) and entry.trigger.follows():
                lacks = entry.trigger.waits_for(_NothingDone(self._chains), {}, at)
                needs += [(lack.chain, lack.at) for lack in lacks if lack.chain]
        chains = self._project.chains
        return ((chains[name], instant) for name, instant in needs if name in chains)

    def _is_due_at(self, chain_id: str, at: float) -> bool:
        return self._chains.last_due(chain_id, at, at + INSTANT) is not None

    def _ready_at(self, chain: Chain, at: float) -> float:
        if (chain.id, at) not in self._ready:
            before = (self._ready_at(*one) for one in self.upstream(chain, at))
            self._ready[chain.id, at] = max((at, *before))
        return self._ready[chain.id, at]

    def _due_within(self, chain: Chain, start: float, end: float) -> list[Due] | None:
        """Return None if no schedule says when the chain runs."""
        found: list[list[Due]] = []
        for entry in self._project.triggers.get(chain.id, ()):
            if entry.trigger.is_timed:
                at = last_run(timetable_of(self._project, entry), start, end)
                found.append([] if at is None else [self.due_at(chain, at, entry.key)])
            elif isinstance(entry.trigger, FollowingTrigger):
                found.append(self._joined_within(chain, entry, entry.trigger, start, end))
        causes = (self._project.chains.get(one.chain) for one in chain.causes if not one.process)
        theirs = (self._due_within(cause, start, end) for cause in causes if cause)
        if known := [dues for dues in theirs if dues is not None]:
            last = max((due.at for dues in known for due in dues), default=None)
            found.append([] if last is None else [self.due_at(chain, last, DEPENDENCY)])
        return [due for dues in found for due in dues] if found else None

    def _joined_within(
        self, chain: Chain, entry: TriggerEntry, trigger: FollowingTrigger, start: float, end: float
    ) -> list[Due]:
        before = end
        for _ in range(_DATES_BACK):
            at = trigger.last_due(self._chains, start - _LONGEST_DATE, before)
            if at is None or at == ANY_TIME:
                break
            due, before = self.due_at(chain, at, entry.key), at
            if due.ready < end:
                is_open = opens(gate_of(self._project, entry), due.ready, end)
                return [due] if due.ready >= start and is_open else []
        return []


class _NothingDone:
    """The chains as if none had succeeded, so that what a date lacks is all that it needs."""

    def __init__(self, chains: Chains) -> None:
        self._chains = chains

    def zone(self, chain_id: str) -> tzinfo:
        return self._chains.zone(chain_id)

    def last_due(self, chain_id: str, start: float, end: float) -> float | None:
        return self._chains.last_due(chain_id, start, end)

    async def progress(self, chain_ids: Sequence[str]) -> Progress:
        return Progress(dict.fromkeys(chain_ids, 0), 0)

    def successes(
        self, chain_id: str, ended_after: float = 0, dates: tuple[float, float] = ALL_DATES
    ) -> Sequence[Success]:
        return ()


def _midnight(instant: float, zone: tzinfo) -> float:
    return instant_at(zone, reading_at(instant, zone) // DAY * DAY)
