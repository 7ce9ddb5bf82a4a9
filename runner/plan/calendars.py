"""Which calendars there are, and which a chain or trigger names."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from runner.expressions.values import Json
from runner.plan.model import CalendarRule, Config
from runner.plan.problems import Problems, unknown
from runner.plan.sources import Place
from runner.sdk import schema as s

CALENDAR_SETTINGS = {
    "calendarsPath": s.text("A folder of .ics files, each a calendar named after the file."),
    "calendarsFolder": s.text("Same as `calendarsPath`."),
    "calendars": s.mapping(s.text(), "More calendars, by name."),
}


def read_rule(*documents: Mapping[str, Json]) -> CalendarRule:
    """What the `calendars` objects of a chain and a trigger say together."""

    def names(*keys: str) -> tuple[str, ...]:
        written = [document.get(key) or () for document in documents for key in keys]
        return tuple(dict.fromkeys(name for one in written for name in _listed(one)))

    return CalendarRule(names("enable", "allow"), names("disable", "disallow"))


def _listed(written: Json) -> Iterable[str]:
    return [written] if isinstance(written, str) else written


def load_calendars(
    config: Config, uses: Iterable[tuple[CalendarRule, Place]], problems: Problems
) -> Mapping[str, Json]:
    """The calendars that the plan names."""
    folder = config.general.get("calendarsFolder") or config.general.get("calendarsPath")
    known = {path.stem: path for path in Path(config.folder, folder or "calendars").glob("*.ics")}
    for rule, place in uses:
        for name in (*rule.enable, *rule.disable):
            if name not in known:
                problems.error(place, unknown("calendar", name, known))
    return known
