"""Starts a chain at the times of a cron expression, or once."""

import contextlib
import math
import re
from collections.abc import Iterable, Iterator
from datetime import date, timedelta, tzinfo

from runner.sdk import (
    ParameterError,
    Parameters,
    Trigger,
    hookimpl,
    iso,
    parse_duration,
    parse_instant,
    parse_zone,
    schema,
)
from runner_trigger_schedule.clock import instants
from runner_trigger_schedule.cron import DIALECTS, EVERY_KIND_OF_YEAR, Cron, parse, year_begins
from runner_trigger_schedule.fields import CronError
from runner_trigger_schedule.words import in_words

_STARTS_WITH_YEAR = re.compile(r"\s*\d{4}")
_ZONE_PREFIX = re.compile(r"\s*(?:CRON_)?TZ=(\S+)\s+")  # as Kubernetes and Go's cron write it
_RULE = "A cron expression, an alias such as @daily, or an ISO time for a single run."


class ScheduleTrigger(Trigger):
    """The `schedule` trigger. See docs/reference/triggers/schedules.md."""

    type = "schedule"
    implied_by = ("schedule_interval",)
    overlap = "skip"
    schema = schema.record(
        {
            "schedule_interval": {
                **schema.record(
                    {"rule": schema.text(_RULE), "tz": schema.text("An IANA time zone.")},
                    _RULE,
                    required=["rule"],
                ),
                "type": ["string", "object"],
            },
            "cron_dialect": schema.choice(DIALECTS, "Default: chosen from the expression."),
            "start_date": schema.text("Nothing fires before this ISO date or time."),
            "end_date": schema.text("Nothing fires after this ISO date or time."),
            "offset": schema.duration("Fire this much later than the expression says."),
        },
        required=["schedule_interval"],
    )

    def __init__(self, parameters: Parameters, zone: tzinfo) -> None:
        super().__init__(parameters, zone)
        rule, keys = parameters["schedule_interval"], ["schedule_interval"]
        if not isinstance(rule, str):
            if rule.get("tz"):
                with _reporting_at(*keys, "tz"):
                    self.zone = parse_zone(rule["tz"])
            rule, keys = rule["rule"], [*keys, "rule"]
        with _reporting_at(*keys):
            if prefix := _ZONE_PREFIX.match(rule):
                own, rule = parse_zone(prefix[1]), rule[prefix.end() :]
                if own != self.zone and (self.zone is not zone or "timezone" in parameters):
                    raise ValueError(f"it names two time zones, {own} and {self.zone}: remove one")
                self.zone = own
            self._rule = self._read_rule(rule)
        self._offset = parse_duration(parameters["offset"]) if "offset" in parameters else 0.0
        self._start, self._end = -math.inf, math.inf
        if parameters.get("start_date"):
            with _reporting_at("start_date"):
                self._start = parse_instant(parameters["start_date"], self.zone)
        if parameters.get("end_date"):
            with _reporting_at("end_date"):
                self._end = _just_after(parameters["end_date"], self.zone)
        self._check_bounds()

    def _read_rule(self, written: str) -> Cron | float:
        if _STARTS_WITH_YEAR.match(written):
            return parse_instant(written, self.zone)
        try:
            cron = parse(written, self.parameters.get("cron_dialect"))
        except CronError as error:
            raise ValueError(f"bad cron expression {written[:100]!r}: {error}") from None
        if not cron.is_fixed_time and len(cron.months) < 12 and len(cron.hours) < 24:
            years = cron.years or EVERY_KIND_OF_YEAR
            span = year_begins(years[0] - 1), year_begins(years[-1] + 2)
            if next(instants(cron, self.zone, *span), None) is None:
                raise ValueError(
                    f"{written!r} can never fire, as clocks in {self.zone} skip all its times: "
                    "choose another hour"
                )
        return cron

    def _check_bounds(self) -> None:
        bounds = [key for key in ("start_date", "end_date") if self.parameters.get(key)]
        if bounds and next(self.occurrences(-math.inf, math.inf), None) is None:
            cause = (
                "end_date is before start_date"
                if self._end <= self._start
                else f"none of its times is within {' and '.join(bounds)}"
            )
            raise ParameterError(
                f"the schedule can never fire, as {cause}: move or remove the date", bounds[-1]
            )

    def occurrences(self, start: float, end: float) -> Iterator[float]:
        start, end, offset = max(start, self._start), min(end, self._end), self._offset
        # Subtracting a fraction may round, so search a second wider and judge the sums.
        due: Iterable[float] = (
            instants(self._rule, self.zone, start - offset - 1, end - offset + 1)
            if isinstance(self._rule, Cron)
            else [self._rule]
        )
        return (instant + offset for instant in due if start <= instant + offset < end)

    def supplies(self) -> tuple[()]:
        return ()

    def describe(self) -> str:
        if not isinstance(self._rule, Cron):
            return f"once, at {iso(self._rule + self._offset, self.zone)}"
        words = [in_words(self._rule)]
        if self._offset:
            words.append(f"delayed by {round(self._offset, 3):.12g}s")
        for key, label in (("start_date", "from"), ("end_date", "until")):
            if self.parameters.get(key):
                words.append(f"{label} {self.parameters[key]}")
        return ", ".join(words)


def _just_after(written: str, zone: tzinfo) -> float:
    """Where an inclusive bound ends. A date with no time takes in its whole day."""
    with contextlib.suppress(ValueError, OverflowError):
        return parse_instant(str(date.fromisoformat(written.strip()) + timedelta(days=1)), zone)
    return math.nextafter(parse_instant(written, zone), math.inf)


@contextlib.contextmanager
def _reporting_at(*keys: str) -> Iterator[None]:
    """Turn a `ValueError` in the block into a `ParameterError` for these keys."""
    try:
        yield
    except ValueError as error:
        raise ParameterError(str(error), *keys) from None


@hookimpl
def runner_triggers() -> list[type[Trigger]]:
    return [ScheduleTrigger]
