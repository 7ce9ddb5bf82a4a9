"""Which calendars there are, and which a chain or trigger names."""

import hashlib
import json
import time
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from weakref import WeakValueDictionary

from runner.expressions.secrets import Secrets
from runner.expressions.values import Json
from runner.plan.absent_secrets import lacks_secret, only_checks
from runner.plan.model import CalendarRule, Config
from runner.plan.problems import Problem, Problems, unknown
from runner.plan.schema.calendars import DEFAULT_REFRESH
from runner.plan.source.feeds import Feed, feed_url
from runner.plan.source.positions import Place
from runner.plan.source.reading import MAX_FILE_BYTES
from runner.sdk.encoding import connection_url
from runner.sdk.helpers.globs import Glob
from runner.timing.calendars import Calendar, Event
from runner.timing.durations import parse_duration
from runner.timing.gate import Calendars
from runner.timing.wall import DAY, moment_of

_WARNING_DAYS = 30
_MIN_REFRESH = 1.0

_loaded: WeakValueDictionary[tuple[str, bytes, str], Calendar] = WeakValueDictionary()
"""So that a reload neither parses nor expands a calendar that has not changed."""


def read_rule(*documents: Mapping[str, Json]) -> CalendarRule:
    """What the `calendars` objects of a chain and a trigger say together."""

    def names(*keys: str) -> tuple[str, ...]:
        written = [document.get(key) or () for document in documents for key in keys]
        return tuple(dict.fromkeys(name for one in written for name in _listed(one)))

    return CalendarRule(names("enable", "allow"), names("disable", "disallow"))


def _listed(written: Json) -> Iterable[str]:
    return [written] if isinstance(written, str) else written


def load_calendars(
    config: Config,
    uses: Iterable[tuple[CalendarRule, Place]],
    problems: Problems,
    files: list[Path],
    secrets: Secrets,
) -> Calendars:
    """The calendars that the plan names. Each file that it looks for is added to `files`."""
    places: dict[str, list[Place]] = {}
    for rule, place in uses:
        for name in (*rule.enable, *rule.disable):
            places.setdefault(name, []).append(place)
    calendars = Calendars()
    if places:
        shelf = _Shelf(config, problems, files)
        for name in places:
            if lacks_secret(_settings(config, name), secrets):
                calendars[name] = Calendar(name, [])
                if not only_checks(secrets):
                    here = config.place / "general" / "calendars" / name
                    problems.error(here, "its address holds a secret that is not set")
            elif calendar := shelf.load(name, places[name]):
                calendars[name] = calendar
    return calendars


def feed_of(config: Config, name: str) -> Feed | None:
    settings = _settings(config, name)
    if url := feed_url(connection_url(settings.get("url") or settings.get("path", ""))):
        refresh = parse_duration(settings.get("refresh", DEFAULT_REFRESH))
        return Feed(url, max(refresh, _MIN_REFRESH), config.state_folder)
    return None


def running_out(calendar: Calendar, now: float) -> str | None:
    """The warning for a calendar that says nothing of the time ahead."""
    if not calendar.events:
        return f"the calendar {calendar.name} has no events, so it covers nothing"
    if calendar.ends_by > now + _WARNING_DAYS * DAY:
        return None
    state = "has run out" if calendar.ends_by <= now else "runs out soon"
    last_day = moment_of(calendar.ends_by - 1).date()
    return f"the calendar {calendar.name} {state}: it has no event after {last_day}"


def _settings(config: Config, name: str) -> Mapping[str, Json]:
    written = config.general.get("calendars", {}).get(name, {})
    return {"path": written} if isinstance(written, str) else written


class _Shelf:
    def __init__(self, config: Config, problems: Problems, files: list[Path]) -> None:
        self._config = config
        self._problems = problems
        self._files = files
        self._general = config.place / "general"
        folder = config.general.get("calendarsFolder") or config.general.get("calendarsPath")
        if config.general.get("calendarsPath", folder) != folder:
            message = 'it has no effect beside "calendarsFolder": remove one'
            problems.error(self._general / "calendarsPath", message)
        self._folder = self._find(folder or "calendars")
        found = map(Path, Glob("*.[iI][cC][sS]", matches_hidden=True).find(str(self._folder)))
        self._in_folder = {path.stem: path for path in found}

    def load(self, name: str, uses: list[Place]) -> Calendar | None:
        settings, here = _settings(self._config, name), self._general / "calendars" / name
        feed = feed_of(self._config, name)
        if "url" in settings and "path" in settings:
            self._problems.error(here / "path", 'it has no effect beside "url": remove one')
        if "refresh" in settings and not feed:
            self._problems.warning(
                here / "refresh", "it has no effect: a file is read as it changes"
            )
        if feed:
            path = self._fetch(name, feed, here)
        elif "url" in settings:
            self._problems.error(here / "url", "expected an http, https or webcal address")
            path = None
        elif "path" in settings:
            path = self._find(settings["path"], self._folder)
        else:
            path = self._from_folder(name, uses)
        if path is None:
            return None
        self._files.append(path)
        calendar = self._read(name, path, settings, here if settings else uses[0])
        if calendar and (warning := running_out(calendar, time.time())):
            if settings:
                self._problems.warning(here, warning)
            else:
                self._problems.add(Problem(str(path), None, "", warning, is_error=False))
        return calendar

    def _find(self, written: str, *more_folders: Path) -> Path:
        """In the working directory, then beside the config, where `/calendars/` may be too."""
        beside = [Path(one, written.lstrip("/")) for one in (self._config.folder, *more_folders)]
        missing = Path(written) if Path(written).is_absolute() else beside[0]
        return next((path for path in (Path(written), *beside) if path.exists()), missing)

    def _from_folder(self, name: str, uses: list[Place]) -> Path | None:
        if name not in self._in_folder:
            self._files.append(self._folder / f"{name}.ics")
            known = {*self._in_folder, *self._config.general.get("calendars", ())} - {name}
            mend = f"there is no {name}.ics in {self._folder}"
            for place in uses:
                self._problems.error(place, unknown("calendar", name, sorted(known), mend))
        return self._in_folder.get(name)

    def _fetch(self, name: str, feed: Feed, place: Place) -> Path | None:
        failure = feed.update()
        message = f"cannot fetch the calendar {name}: {failure}"
        if not feed.copy.exists():
            self._problems.error(place, message, is_temporary=True)
            return None
        if failure:
            self._problems.warning(place, f"{message}; using the last good copy")
        return feed.copy

    def _read(
        self, name: str, path: Path, settings: Mapping[str, Json], place: Place
    ) -> Calendar | None:
        from runner.timing.ics import read_events
        from runner.timing.ics_lines import CalendarError

        try:
            with path.open("rb") as file:
                raw = file.read(MAX_FILE_BYTES)
            key = name, hashlib.sha256(raw).digest(), json.dumps(settings, sort_keys=True)
            if (calendar := _loaded.get(key)) is None:
                slips: list[CalendarError] = []
                events = read_events(raw, slips)
                if _filters_on_lost_letters(events, settings):
                    raise CalendarError("not UTF-8, so filter it by words with no accents")
                wanted = [one for one in events if _is_wanted(one, settings)]
                calendar = _loaded[key] = Calendar(name, wanted, slips)
            for slip in calendar.slips[:1]:
                message = f"{slip}; {len(calendar.slips)} past event(s) or date(s) are left out"
                self._problems.add(Problem(str(path), slip.line, "", message, is_error=False))
            return calendar
        except OSError as error:
            self._problems.error(place, f"cannot read the calendar {path}: {error.strerror}")
        except CalendarError as error:
            self._problems.add(Problem(str(path), error.line, "", str(error)))
        return None


def _filters_on_lost_letters(events: Iterable[Event], settings: Mapping[str, Json]) -> bool:
    filters = json.dumps([settings.get("include"), settings.get("exclude")], ensure_ascii=False)
    texts = (text for one in events for text in (one.summary, one.description, *one.categories))
    return not filters.isascii() and any("\ufffd" in text for text in texts)


def _is_wanted(event: Event, settings: Mapping[str, Json]) -> bool:
    is_included = not settings.get("include") or _matches(event, settings["include"])
    return is_included and not _matches(event, settings.get("exclude", {}))


def _matches(event: Event, written: Mapping[str, Json]) -> bool:
    def wanted(key: str) -> list[str]:
        return [_folded(one) for one in _listed(written.get(key, ()))]

    return (
        any(one in _folded(event.summary) for one in wanted("summary"))
        or any(one in _folded(event.description) for one in wanted("description"))
        or any(one in map(_folded, event.categories) for one in wanted("category"))
    )


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
