"""Monitors: a short way to write a scheduled chain with one http process."""

import math
import zlib
from collections.abc import Callable, Mapping
from datetime import UTC, tzinfo
from functools import lru_cache, partial
from itertools import islice, pairwise
from typing import TypeAlias

from runner.sdk import Expansion, Json, Parameters, Shorthand, Trigger, hookimpl, parse_duration
from runner.sdk import schema as s
from runner.sdk.errors import InvalidError
from runner.sdk.plugin import Keys
from runner.sdk.shorthand import FindTrigger

_TriggerClass: TypeAlias = Callable[[Parameters, tzinfo], Trigger]

_ALERT = s.record(
    {
        "id": s.text("A notifier. Its parameters may follow."),
        "endpoint": s.text("Or a URL to call."),
        "method": s.text(),
        "headers": s.mapping(s.scalar()),
        "payload": s.anything("Default: what happened, as JSON."),
    },
    additionalProperties=True,
    anyOf=[{"required": ["id"]}, {"required": ["endpoint"]}],
)
_ALERTS = {**s.either("object", "array", of=_ALERT), "items": _ALERT}

_DEFAULTS = {
    "schedule": s.text("A cron expression. Default: every minute."),
    "cron_dialect": s.text(),
    "timezone": s.TIMEZONE,
    "calendars": s.CALENDARS,
    "spread": s.either(
        "boolean",
        "string",
        "number",
        of=s.duration("Scatter checks over this long; true is the interval."),
    ),
    "method": s.text("Default: GET."),
    "headers": s.mapping(s.scalar()),
    "body": s.anything("An object is sent as JSON."),
    "success_statuses": s.array(s.integer(minimum=100, maximum=599), "Default: 200 to 299."),
    "contains": s.text("The reply must hold this text."),
    "timeout": s.duration("Default: 10s."),
    **s.RETRY_KEYS,
    "alert": {**_ALERTS, "description": "Who hears that it is down, and that it is up again."},
    "recovery": {**_ALERTS, "description": "Who hears that it is up again, in place of `alert`."},
    "alerts": s.ALERTS,
    "retention": s.RETENTION,
    "circuit": s.text(),
    "worker_group": s.text(),
    "namespace": s.text(),
}
_MONITOR = s.record(
    {
        "id": s.identifier("Unique among chains and monitors."),
        "name": s.text(),
        "description": s.text(),
        "endpoint": s.text("The URL to check.", minLength=1),
        **_DEFAULTS,
        "disable": s.boolean("Do not load it."),
        "meta": s.anything("Free for your own notes."),
    },
    required=["id", "endpoint"],
)

_BUILT_IN_DEFAULTS = {"schedule": "* * * * *", "method": "GET", "timeout": "10s"}

# Where a monitor's keys go. Their order is part of the chain's version, so it must not change.
_OF_CHAIN = (
    "id",
    "name",
    "description",
    "timezone",
    "calendars",
    "alerts",
    "retention",
    "namespace",
    "disable",
    "worker_group",
)
_OF_PROCESS = (*s.RETRY_KEYS, "circuit")
_OF_REQUEST = {"url": "endpoint", "data": "body"} | {
    key: key for key in ("method", "headers", "success_statuses", "contains", "timeout")
}
_OF_TRIGGER = {"schedule_interval": "schedule", "cron_dialect": "cron_dialect", "offset": "spread"}
_ALERT_EVENTS = ("on_alert", "on_recover", "on_overdue")


class MonitorShorthand(Shorthand):
    """A chain that checks a URL on a schedule, and alerts when the URL goes down or recovers."""

    type = "monitor"
    schema = _MONITOR
    defaults_schema = s.record(_DEFAULTS)

    @classmethod
    def set_option(cls, entry: dict[str, Json], name: str, value: Json) -> None:
        match name:
            case "command" | "overlap":
                raise InvalidError(f"--{name} does not apply to a monitor")
            case "url":
                entry["endpoint"] = value
            case "alert":
                entry["alert"] = {"endpoint" if "://" in value else "id": value}
            case _:
                super().set_option(entry, name, value)

    def __init__(self, config: Mapping[str, Json], find_trigger: FindTrigger) -> None:
        super().__init__(config, find_trigger)
        defaults = config.get("defaults", {})
        self._defaults: dict[str, Json] = defaults.get("monitor", {})
        self._chain_defaults = {"chain": _alert_defaults(defaults.get("chain", {}))}
        self._schedule = _by_type("schedule", config.get("triggers", ()))
        self._http = _by_type("http", config.get("executors", ()))
        self._webhook = _by_type("webhook", config.get("notifiers", ()))

    def expand(self, entry: dict[str, Json]) -> Expansion:
        monitor = _BUILT_IN_DEFAULTS | self._defaults | entry
        for key in ("headers", "alerts"):
            if key in self._defaults and key in entry:
                monitor[key] = self._defaults[key] | entry[key]
        events = {
            "on_alert": monitor.get("alert"),
            "on_recover": monitor.get("recovery", monitor.get("alert")),
        }
        chain = {key: monitor[key] for key in _OF_CHAIN if key in monitor} | {
            "quiet": True,
            "triggers": [self._trigger(monitor)],
            "processes": [self._process(monitor)],
            "notifications": {
                event: self._notifications(one) for event, one in events.items() if one is not None
            },
        }
        return Expansion(monitor, chain, self._chain_defaults, partial(_own_keys, monitor))

    def _trigger(self, monitor: Mapping[str, Json]) -> dict[str, Json]:
        trigger = self._schedule | _renamed(monitor, _OF_TRIGGER)
        if trigger.pop("offset", None):
            trigger["offset"] = _offset(monitor, self.find_trigger("schedule"))
        return trigger

    def _process(self, monitor: Mapping[str, Json]) -> dict[str, Json]:
        request = self._http | _renamed(monitor, _OF_REQUEST) | {"check_only": True}
        process = {"id": "check", "exec": request}
        process |= {key: monitor[key] for key in _OF_PROCESS if key in monitor}
        if monitor["method"].upper() in ("GET", "HEAD"):
            process["on_lost"] = "rerun"  # our own crash is no reason to call the endpoint down
        return process

    def _notifications(self, written: Json) -> list[Json]:
        return [
            one
            if "id" in one
            else self._webhook | {"url" if k == "endpoint" else k: v for k, v in one.items()}
            for one in (written if isinstance(written, list) else [written])
        ]


def _alert_defaults(defaults: Mapping[str, Json]) -> dict[str, Json]:
    """Return the chain defaults that concern alerts. The others would act on every check."""
    events = defaults.get("notifications", {})
    kept = {key: defaults[key] for key in ("alerts", "retention") if key in defaults}
    return kept | {"notifications": {e: events[e] for e in _ALERT_EVENTS if e in events}}


def _by_type(name: str, entries: Json) -> dict[str, Json]:
    """Return a reference to a plugin itself, past any of the config's entries with that id."""
    # Such an entry may hold credentials that are not meant for this endpoint.
    return {"id": f"runnerty/{name}" if any(one["id"] == name for one in entries) else name}


def _renamed(monitor: Mapping[str, Json], names: Mapping[str, str]) -> dict[str, Json]:
    return {key: monitor[own] for key, own in names.items() if own in monitor}


def _own_keys(monitor: Mapping[str, Json], keys: Keys) -> Keys:
    """Return where the monitor writes what its chain has at these keys."""
    match keys:
        case ("triggers", _, str(key), *rest) if key in _OF_TRIGGER:
            return _OF_TRIGGER[key], *rest
        case ("processes", _, "exec", str(key), *rest) if key in _OF_REQUEST:
            return _OF_REQUEST[key], *rest
        case ("processes", _, key, *rest) if key in _OF_PROCESS:
            return key, *rest
        case ("notifications", event, index, *rest):
            key = "recovery" if event == "on_recover" and "recovery" in monitor else "alert"
            own = ["endpoint" if one == "url" else one for one in rest]
            return (key, index, *own) if isinstance(monitor.get(key), list) else (key, *own)
    return keys if keys and keys[0] in _OF_CHAIN else ()


def _offset(monitor: Mapping[str, Json], schedule: _TriggerClass | None) -> int:
    """Return the delay of its checks in milliseconds. The id fixes it, so all nodes agree."""
    interval = _interval(schedule, monitor["schedule"], monitor.get("cron_dialect"))
    spread = (
        interval if monitor["spread"] is True else min(parse_duration(monitor["spread"]), interval)
    )
    tenths = int(spread * 10) if math.isfinite(spread) else 0
    return zlib.crc32(monitor["id"].encode()) % tenths * 100 if tenths else 0


@lru_cache(maxsize=1024)
def _interval(schedule: _TriggerClass | None, expression: str, dialect: str | None) -> float:
    """Return the shortest gap among a schedule's first instants, or infinity for a bad one."""
    parameters = {"schedule_interval": expression} | ({"cron_dialect": dialect} if dialect else {})
    try:
        instants = (
            islice(schedule(parameters, UTC).occurrences(0, math.inf), 10) if schedule else ()
        )
        return min((later - earlier for earlier, later in pairwise(instants)), default=math.inf)
    except ValueError:
        return math.inf


@hookimpl
def runner_shorthands() -> list[type[Shorthand]]:
    return [MonitorShorthand]
