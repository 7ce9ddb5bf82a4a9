"""RUOK's jobs, as they are posted to or listed by its /v1/jobs."""

import contextlib
from collections.abc import Mapping

from runner.expressions.data import parse_json
from runner.expressions.values import Json, show
from runner.importers.imported import Imported, count_of, id_from, present, text_of
from runner.importers.literal import literal

_REQUIRED = ("name", "cronexp", "endpoint", "httpmethod", "successStatuses")
_ALERT = ("alertStrategy", "alertEndpoint", "alertMethod")
_ALERT_DETAILS = ("alertHeaders", "alertPayload")
_HISTORY = (
    *("lastExecution", "shouldExecuteAt", "lastResponseAt", "lastMessage", "lastStatusCode"),
    *("succeeded", "status", "claimedBy", "createdAt"),
)
_KEYS = ("id", "maxRetries", "headers", *_REQUIRED, *_ALERT, *_ALERT_DETAILS, *_HISTORY)
_SPELLINGS = {key.lower(): key for key in _KEYS}


def convert(jobs: list[Json]) -> Imported:
    imported = Imported().take_each(jobs, _take)
    if imported.jobs:
        imported.note(
            "all jobs",
            "RUOK ignored maxRetries and alerted on every failed check; "
            "a monitor retries, alerts once, and tells of the recovery",
        )
    return imported


def monitor_of(job: Mapping[str, Json]) -> dict[str, Json]:
    """An entry for a plan's `monitors`. Raises `ValueError` for a job that RUOK would refuse.

    Nothing in the job is evaluated, so it may come from outside.
    """
    job = _respelt(job)
    if missing := [key for key in _REQUIRED if not job.get(key)]:
        raise ValueError(f"missing {', '.join(missing)}")
    name = text_of(job, "name", required=True)
    settings = present(
        schedule=text_of(job, "cronexp"),
        cron_dialect="cronexpr",
        endpoint=text_of(job, "endpoint"),
        method=_method(job, "httpmethod"),
        headers=_headers(job, "headers"),
        success_statuses=_statuses(job["successStatuses"]),
        retries=count_of(job, "maxRetries", 1),
        alert=_alert(job),
    )
    if "payload" in (alert := settings.get("alert", {})):
        # That payload says that it is down, so the recovery gets the standard one.
        settings["recovery"] = {key: value for key, value in alert.items() if key != "payload"}
    return {"id": id_from(text_of(job, "id") or name), "name": name, **literal(settings)}


def _take(imported: Imported, where: str, job: dict[str, Json]) -> None:
    monitor, job = monitor_of(job), _respelt(job)
    imported.add(where, "monitor", monitor)
    imported.note_unknown_keys(where, job, _KEYS)
    if "alert" not in monitor and (unused := [key for key in _ALERT_DETAILS if job.get(key)]):
        imported.note(where, f"{' and '.join(unused)} not carried over: there is no alertEndpoint")


def _respelt(job: Mapping[str, Json]) -> dict[str, Json]:
    """Return a job with its keys in their usual case. RUOK reads them in any case."""
    return {_SPELLINGS.get(key.lower(), key): value for key, value in job.items()}


def _alert(job: Mapping[str, Json]) -> dict[str, Json] | None:
    missing = [key for key in _ALERT if not text_of(job, key)]
    if len(missing) == len(_ALERT):
        return None
    if missing:
        raise ValueError(f"an alert also needs {' and '.join(missing)}")
    if text_of(job, "alertStrategy").lower() != "http":
        raise ValueError("alertStrategy must be http")
    return present(
        endpoint=text_of(job, "alertEndpoint"),
        method=_method(job, "alertMethod"),
        headers=_headers(job, "alertHeaders"),
        payload=job.get("alertPayload"),
    )


def _statuses(written: Json) -> list[int]:
    with contextlib.suppress(ValueError):
        if isinstance(written, list):
            return [int(show(status)) for status in written]
    raise ValueError("successStatuses must be a list of numbers, such as [200]")


def _method(job: Mapping[str, Json], key: str) -> str:
    method = text_of(job, key).upper()
    if method not in ("GET", "POST"):
        raise ValueError(f"{key} must be GET or POST")
    return method


def _headers(job: Mapping[str, Json], key: str) -> dict[str, str]:
    """Read headers from an object, or from JSON in a string as RUOK documents them."""
    headers = job.get(key) or {}
    if isinstance(headers, str):
        with contextlib.suppress(ValueError):
            headers = parse_json(headers) or {}
    if not isinstance(headers, dict):
        raise ValueError(f"{key} must be a JSON object, or a string that holds one")
    return {name: show(value) for name, value in headers.items()}
