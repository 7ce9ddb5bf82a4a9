"""A monitor is a short way to write a scheduled chain with one http process."""

import math
import zlib
from collections.abc import Mapping
from datetime import UTC
from functools import lru_cache
from itertools import islice, pairwise

from runner.expressions.values import Json
from runner.plan.model import Project
from runner.plan.registry import Kind
from runner.plan.schema.plan import (
    CALENDARS,
    CHAIN_DEFAULTS,
    RETRY_KEYS,
    TIMEZONE,
    either,
    identifier,
)
from runner.plan.source.positions import Keys, Place, Source
from runner.sdk import schema as s
from runner.timing.durations import parse_duration

EVERY_MINUTE = "* * * * *"
CHECK = "check"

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
_ALERTS = {**either("object", "array", of=_ALERT), "items": _ALERT}

MONITOR_DEFAULTS = {
    "schedule": s.text("A cron expression. Default: every minute."),
    "cron_dialect": s.text(),
    "timezone": TIMEZONE,
    "calendars": CALENDARS,
    "spread": either(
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
    **RETRY_KEYS,
    "alert": {**_ALERTS, "description": "Who hears that it is down, and that it is up again."},
    "recovery": {**_ALERTS, "description": "Who hears that it is up again, in place of `alert`."},
    "alerts": CHAIN_DEFAULTS["alerts"],
    "retention": CHAIN_DEFAULTS["retention"],
    "circuit": s.text(),
    "worker_group": s.text(),
    "namespace": s.text(),
}
MONITOR = s.record(
    {
        "id": identifier("Unique among chains and monitors."),
        "name": s.text(),
        "description": s.text(),
        "endpoint": s.text("The URL to check.", minLength=1),
        **MONITOR_DEFAULTS,
        "disable": s.boolean("Do not load it."),
        "meta": s.anything("Free for your own notes."),
    },
    required=["id", "endpoint"],
)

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
_OF_PROCESS = (*RETRY_KEYS, "circuit")
_OF_REQUEST = {"url": "endpoint", "data": "body"} | {
    key: key for key in ("method", "headers", "success_statuses", "contains", "timeout")
}
_OF_TRIGGER = {"schedule_interval": "schedule", "cron_dialect": "cron_dialect", "offset": "spread"}
_ALERT_EVENTS = ("on_alert", "on_recover", "on_overdue")


def with_monitor_defaults(written: Json, project: Project) -> dict[str, Json]:
    defaults = project.config.document.get("defaults", {}).get("monitor", {})
    monitor = {"schedule": EVERY_MINUTE, "method": "GET", "timeout": "10s"} | defaults | written
    for key in ("headers", "alerts"):
        if key in defaults and key in written:
            monitor[key] = defaults[key] | written[key]
    return monitor  # type: ignore[no-any-return]


def chain_defaults(project: Project) -> dict[str, Json]:
    """Only what concerns alerts: a message or an output file for every check would be a flood."""
    defaults = project.config.document.get("defaults", {}).get("chain", {})
    events = defaults.get("notifications", {})
    kept = {key: defaults[key] for key in ("alerts", "retention") if key in defaults}
    return {"chain": kept | {"notifications": {e: events[e] for e in _ALERT_EVENTS if e in events}}}


def expand(monitor: Mapping[str, Json], place: Place, project: Project) -> Place:
    """The chain, in a source that reports its mistakes at the monitor's keys."""

    def by_type(kind: Kind, name: str) -> dict[str, Json]:
        # An entry of the same name may hold credentials that are not meant for this endpoint.
        return {"id": f"runnerty/{name}" if name in project.config.entries[kind] else name}

    def renamed(names: Mapping[str, str]) -> dict[str, Json]:
        return {key: monitor[own] for key, own in names.items() if own in monitor}

    def notifications(written: Json) -> list[Json]:
        return [
            one
            if "id" in one
            else by_type("notifier", "webhook")
            | {"url" if k == "endpoint" else k: v for k, v in one.items()}
            for one in (written if isinstance(written, list) else [written])
        ]

    trigger = by_type("trigger", "schedule") | renamed(_OF_TRIGGER)
    if trigger.pop("offset", None):
        trigger["offset"] = _offset(monitor, project.registry.find("trigger", "schedule"))
    process = {"id": CHECK, "exec": by_type("executor", "http") | renamed(_OF_REQUEST)}
    process |= {key: monitor[key] for key in _OF_PROCESS if key in monitor}
    if monitor["method"].upper() in ("GET", "HEAD"):
        process["on_lost"] = "rerun"  # our own crash is no reason to call the endpoint down
    events = {
        "on_alert": monitor.get("alert"),
        "on_recover": monitor.get("recovery", monitor.get("alert")),
    }
    chain = {key: monitor[key] for key in _OF_CHAIN if key in monitor} | {
        "quiet": True,
        "triggers": [trigger],
        "processes": [process],
        "notifications": {e: notifications(one) for e, one in events.items() if one is not None},
    }
    return Place(
        Source(place.source.name, chain, origin=lambda keys: place.below(_own_keys(keys, monitor)))
    )


def _own_keys(keys: Keys, monitor: Mapping[str, Json]) -> Keys:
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


def _offset(monitor: Mapping[str, Json], schedule: Json) -> int:
    """Milliseconds, fixed by the id so that every node and every restart agrees."""
    interval = _interval(schedule, monitor["schedule"], monitor.get("cron_dialect"))
    spread = (
        interval if monitor["spread"] is True else min(parse_duration(monitor["spread"]), interval)
    )
    tenths = int(spread * 10) if math.isfinite(spread) else 0
    return zlib.crc32(monitor["id"].encode()) % tenths * 100 if tenths else 0


@lru_cache(maxsize=1024)
def _interval(schedule: Json, expression: str, dialect: str | None) -> float:
    """The shortest gap among a schedule's first instants. A bad schedule is reported elsewhere."""
    parameters = {"schedule_interval": expression} | ({"cron_dialect": dialect} if dialect else {})
    try:
        instants = (
            islice(schedule(parameters, UTC).occurrences(0, math.inf), 10) if schedule else ()
        )
        return min((later - earlier for earlier, later in pairwise(instants)), default=math.inf)
    except ValueError:
        return math.inf
