"""What `tilloo-cli backup` prints."""

import re

from runner.expressions.values import Json, show
from runner.importers.imported import OVERLAPPING, Imported, count_of, id_from, present, text_of
from runner.importers.literal import literal

_DEFAULT_QUEUE = "tilloo.worker"
_ALERT_THRESHOLD = "1h"
_SETTINGS = (
    *("_id", "name", "path", "args", "description", "schedule", "queueName", "enabled", "mutex"),
    *("timeout", "failuresBeforeAlert", "deleted"),
)
_HISTORY = ("__v", "createdAt", "updatedAt", "lastRanAt", "lastStatus")
# A number after a slash is a step, not a month.
_MONTH_NUMBER = re.compile(r"(?<![/0-9])[0-9]{1,2}(?![0-9])")
_EVERY_DAY = re.compile(r"(\*|1-31)(/1)?|1/1")
_EVERY_WEEKDAY = re.compile(r"(\*|0-[67]|1-7|sun-sat)(/1)?|0/1", re.IGNORECASE)


def convert(jobs: list[Json]) -> Imported:
    imported = Imported().take_each(jobs, _take)
    if imported.jobs:
        imported.note(
            "all jobs",
            "a backup does not say who gets alerts: add a notifier for on_alert and on_recover",
        )
    return imported


def _take(imported: Imported, where: str, job: dict[str, Json]) -> None:
    if _flag(job, "deleted", default=False):
        raise ValueError("it was deleted")
    path = text_of(job, "path", required=True)
    name = text_of(job, "name") or path
    arguments = job.get("args") or []
    if not isinstance(arguments, list):
        raise ValueError("args must be a list")
    timeout, queue = count_of(job, "timeout", 0), text_of(job, "queueName")
    process = present(
        id="run",
        exec={"id": "shell", "argv": literal([path, *map(show, arguments)])},
        timeout=f"{timeout}s" if timeout else None,
    )
    schedule = text_of(job, "schedule")
    chain = present(
        id=id_from(name),
        name=name,
        description=text_of(job, "description"),
        disable=None if _flag(job, "enabled", default=True) else True,
        triggers=[_trigger(schedule, imported, where)] if schedule else None,
        **({} if _flag(job, "mutex", default=True) else OVERLAPPING),
        worker_group=None if queue == _DEFAULT_QUEUE else queue,
        alerts={
            "after_failures": max(1, count_of(job, "failuresBeforeAlert", 1)),
            "repeat_after": _ALERT_THRESHOLD,
        },
        processes=[process],
    )
    imported.add(where, "chain", chain)
    imported.note_unknown_keys(where, job, _SETTINGS + _HISTORY)
    if "disable" in chain:
        imported.note(where, 'it was disabled: remove "disable" to load it')
    if "worker_group" in chain:
        imported.note(where, f"in a cluster it needs a worker of the group {queue}")


def _trigger(schedule: str, imported: Imported, where: str) -> dict[str, Json]:
    fields = schedule.split()
    if len(fields) in (5, 6):
        *times, day, month, weekday = fields
        shifted = _MONTH_NUMBER.sub(lambda number: str(int(number[0]) + 1), month)
        if shifted != month:
            imported.note(where, f"Tilloo counts months from 0, so {month} is written {shifted}")
        # To Tilloo, a day field that takes every day says nothing, however it is spelt.
        day = "*" if _EVERY_DAY.fullmatch(day) else day
        weekday = "*" if _EVERY_WEEKDAY.fullmatch(weekday) else weekday
        if "*" not in (day, weekday):
            imported.note(
                where, "it runs when either day field matches; early Tilloo versions wanted both"
            )
        fields = [*times, day, shifted, weekday]
    return {"id": "schedule", "schedule_interval": literal(" ".join(fields))}


def _flag(job: dict[str, Json], key: str, *, default: bool) -> bool:
    written = text_of(job, key).lower()
    if written not in ("", "true", "false"):
        raise ValueError(f"{key} must be true or false, not {written!r}")
    return written == "true" if written else default
