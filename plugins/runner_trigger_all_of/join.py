"""What each business date needs, and what it has. Everything here may block."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import NamedTuple

from runner.sdk import Json
from runner.sdk.chains import ANY_TIME, Chains, Success
from runner.sdk.following import Lack
from runner.sdk.helpers.dated import DatedPattern
from runner.sdk.helpers.files import Settling, stamp_of
from runner.sdk.helpers.globs import UNFINISHED, expand
from runner_trigger_all_of.periods import Period

FIRED = "fired"
"""What the state holds for a date that has had its firing."""


class Settings(NamedTuple):
    """The parameters of one `all_of` trigger."""

    chains: Sequence[str]
    patterns: Sequence[DatedPattern]
    per: str
    zone: tzinfo
    settle: float


@dataclass
class Record:
    """The successes that one date has had. It is stored, as runs are pruned."""

    done: dict[str, list[str]] = field(default_factory=dict)
    """For each chain, the days or the hour for which it has succeeded."""
    latest: float = 0
    """When the last of them ended."""
    is_old: bool = False
    """The date was complete before the trigger came to be."""


class Verdict(NamedTuple):
    """How one date stands."""

    lacks: list[Lack]
    files: list[str]
    latest: float
    """When the last thing that it has arrived."""


class Join:
    """One look at the chains and the files, on top of the stored state."""

    def __init__(
        self, settings: Settings, chains: Chains, state: Mapping[str, Json], settling: Settling
    ) -> None:
        self._settings = settings
        self._chains = chains
        self._state = state
        self._settling = settling
        self.changed: dict[str, Record] = {}
        """By date, the records to store."""
        self._files = [self._find(pattern) for pattern in settings.patterns]

    def open_dates(self) -> list[Period]:
        """Return the dates that have something, and have not fired, oldest first."""
        names = {*self._state, *self.changed, *(name for some in self._files for name in some)}
        return [
            Period(self._settings.per, name)
            for name in sorted(names)
            if not self.has_fired(name) and self._is_a_date(name)
        ]

    def has_fired(self, name: str) -> bool:
        return bool(self._state.get(name) == FIRED)

    def record(self, name: str) -> Record:
        if name in self.changed:
            return self.changed[name]
        stored = self._state.get(name, {})
        return Record(**stored | {"done": dict(stored.get("done", {}))})

    def add(self, chain: str, successes: Sequence[Success]) -> None:
        """Count a chain's successes toward their dates."""
        per, zone = self._settings.per, self.zone_of(chain)
        for success in sorted(successes, reverse=True):
            name = Period.at(per, success.scheduled_at, zone).name
            part = Period.at("day" if per == "month" else per, success.scheduled_at, zone)
            if self.has_fired(name) or part.name in (record := self.record(name)).done.get(
                chain, ()
            ):
                continue
            if success.is_by_hand or not self._is_early(chain, success.scheduled_at, part):
                record.done[chain] = [*record.done.get(chain, ()), part.name]
                record.latest = max(record.latest, success.ended_at)
                self.changed[name] = record

    def judge(self, date: Period) -> Verdict:
        record, at = self.record(date.name), date.bounds(self._settings.zone)[0]
        lacks = [one for chain in self._settings.chains for one in self._lacks(chain, date, record)]
        files, latest = [], record.latest
        for pattern, found in zip(self._settings.patterns, self._files, strict=True):
            # A file's name cannot tell the two hours apart that the clock shows twice.
            paths = found.get(Period.of(date.per, date.start.replace(fold=0)).name, ())
            stamps = {path: stamp for path in paths if (stamp := stamp_of(path))}
            if not stamps:
                lacks.append(Lack(f"the file {self._wanted(pattern, date)}", None, at))
            for path, stamp in stamps.items():
                if not self._settling.is_complete(path, stamp):
                    lacks.append(Lack(f"the file {path}, which is still being written", None, at))
                files.append(f"./{path}" if path.startswith("-") else path)  # never an option
                latest = max(latest, stamp.changed / 1e9)
        return Verdict(lacks, files, latest)

    def _lacks(self, chain: str, date: Period, record: Record) -> Iterator[Lack]:
        zone, done = self.zone_of(chain), record.done.get(chain, ())
        if date.name in done or (due := self._chains.last_due(chain, *date.bounds(zone))) is None:
            return
        if date.per != "month" or due == ANY_TIME:
            if not done:
                yield Lack(f"chain {chain}", chain, max(due, date.bounds(zone)[0]))
            return
        for day in date.days():
            due = None if day.name in done else self._chains.last_due(chain, *day.bounds(zone))
            if due is not None:
                yield Lack(f"chain {chain} for {day.name}", chain, max(due, day.bounds(zone)[0]))

    def _is_early(self, chain: str, at: float, part: Period) -> bool:
        """Whether a run was for an instant of its schedule that another follows in that period."""
        last = self._chains.last_due(chain, *part.bounds(self.zone_of(chain)))
        return last is not None and at < last and self._chains.last_due(chain, at, at + 0.001) == at

    def zone_of(self, chain: str) -> tzinfo:
        """A run's day is the one in its own chain's zone. An hour is the same everywhere."""
        return self._settings.zone if self._settings.per == "hour" else self._chains.zone(chain)

    def _is_a_date(self, name: str) -> bool:
        """The state also holds the trigger's origin, and dates of an earlier `per`."""
        try:
            date = Period(self._settings.per, name)
            return Period.of(date.per, date.start) == date
        except ValueError:
            return False

    def _find(self, pattern: DatedPattern) -> dict[str, list[str]]:
        """Return the paths that match, by date."""
        found = defaultdict(list)
        takes_any = pattern.glob.endswith(UNFINISHED)
        for path in expand(pattern.glob):
            if (takes_any or not path.endswith(UNFINISHED)) and (date := pattern.date_of(path)):
                found[Period.of(self._settings.per, date).name].append(os.path.normpath(path))
        return found

    def _wanted(self, pattern: DatedPattern, date: Period) -> str:
        is_finer = len(pattern.units) > {"month": 2, "day": 3, "hour": 4}[date.per]
        return f"{pattern.glob} for {date.name}" if is_finer else pattern.for_date(date.start)
