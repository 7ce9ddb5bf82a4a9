"""Starts a chain once for a business date, when other chains and files are all there for it."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from datetime import tzinfo

from runner.sdk import Json, ParameterError, Parameters, Trigger, hookimpl, parse_duration, schema
from runner.sdk.chains import ALL_DATES, Chains
from runner.sdk.following import FollowingTrigger, Lack
from runner.sdk.helpers.dated import DATE, DATE_FORMAT, DatedPattern
from runner.sdk.helpers.files import DEFAULT_SETTLE, Settling
from runner.sdk.helpers.globs import split_root
from runner_trigger_all_of.join import Join, Settings
from runner_trigger_all_of.periods import FORMATS, Period

_FINEST = {"hour": "HH", "day": "DD", "month": "MM"}
_MIN_POLL = 0.05
_INSTANT = 0.0005


class AllOfTrigger(FollowingTrigger):
    """The `all_of` trigger. See docs/reference/triggers/business-dates.md."""

    type = "all_of"
    gives_way = True
    on_blocked = "next"
    every_node = False
    schema = schema.record(
        {
            "chains": schema.texts("The chains that must have succeeded for the date."),
            "files": schema.texts("Patterns with {date}, each of which must match a file."),
            "per": schema.choice(FORMATS, "How long a business date is. Default: day."),
            "date_format": DATE_FORMAT,
            "settle": schema.duration(
                f"How long a file must stay unchanged. Default: {DEFAULT_SETTLE}."
            ),
            "poll": schema.duration("The wait between two checks. Default: 1s."),
            "initial": schema.boolean("Fire for the dates that were complete at the first start."),
        },
        dependentRequired={"date_format": ["files"], "settle": ["files"]},
    )

    def __init__(self, parameters: Parameters, zone: tzinfo) -> None:
        super().__init__(parameters, zone)
        per = parameters.get("per", "day")
        chains, self._files = (_listed(parameters.get(key, [])) for key in ("chains", "files"))
        if not (chains or self._files):
            raise ValueError('give "chains" or "files" to wait for')
        patterns = [_pattern(one, parameters.get("date_format"), per) for one in self._files]
        settle = parse_duration(parameters.get("settle", DEFAULT_SETTLE))
        self._settings = Settings(chains, patterns, per, zone, settle)
        self._interval = parse_duration(parameters.get("poll", "1s"))
        if self._interval < _MIN_POLL:
            raise ParameterError('it is under 50 ms: write a unit, as in "5s"', "poll")
        self._has_begun = asyncio.Event()

    def describe(self) -> str:
        inputs = ", ".join([*self._settings.chains, *self._files])
        return f"once for each {self._settings.per} that has {inputs}"

    def supplies(self) -> Collection[str]:
        return ("files",)

    def folders(self) -> Sequence[str]:
        return [split_root(pattern.glob)[0] for pattern in self._settings.patterns]

    def follows(self) -> Collection[str]:
        return self._settings.chains

    async def run(self) -> None:
        from runner_trigger_all_of.watch import Watch

        watch = Watch(self.context, self._settings, self.parameters.get("initial", False))
        await watch.run(self._interval, self._has_begun)

    async def started(self) -> None:
        await self._has_begun.wait()

    def last_due(self, chains: Chains, start: float, end: float) -> float | None:
        """A date is due unless all its chains have it off."""
        settings = self._settings
        while True:
            bounds = Period.at(settings.per, end - _INSTANT, self.zone).bounds(self.zone)
            if (end := bounds[0]) < start:
                return None
            due = (chains.last_due(one, *bounds) is not None for one in settings.chains)
            if not settings.chains or any(due):
                return end

    def waits_for(
        self, chains: Chains, state: Mapping[str, Json], at: float | None
    ) -> Sequence[Lack]:
        join = Join(self._settings, chains, state, Settling(self._settings.settle))
        asked = None if at is None else Period.at(self._settings.per, at, self.zone)
        for chain in self._settings.chains:
            span = asked.bounds(join.zone_of(chain)) if asked else ALL_DATES
            join.add(chain, chains.successes(chain, dates=span))
        dates = [asked] if asked else join.open_dates()
        waiting = (date for date in dates if not join.has_fired(date.name))
        return [lack for date in waiting for lack in join.judge(date).lacks]


def _listed(written: str | list[str]) -> list[str]:
    return list(dict.fromkeys([written] if isinstance(written, str) else written))


def _pattern(written: str, date_format: str | None, per: str) -> DatedPattern:
    if DATE not in written:
        raise ParameterError(f"{written!r} needs {DATE}, to tell which date a file is for", "files")
    pattern = DatedPattern(written, date_format or "YYYYMMDD")
    if _FINEST[per] not in pattern.units:
        message = f"a file's date must name its {per}: give a date_format with {_FINEST[per]}"
        raise ParameterError(message, "date_format" if date_format else "files")
    return pattern


@hookimpl
def runner_triggers() -> list[type[Trigger]]:
    return [AllOfTrigger]
