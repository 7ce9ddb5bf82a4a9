"""Telling which scheduler a source is from, and handing it to that importer."""

import re
from pathlib import PurePath

from runner.expressions.values import Json
from runner.importers import crontab, mercury, ruok, tilloo
from runner.importers.imported import Imported, SourceError
from runner.plan.problems import Problems
from runner.plan.source.reading import parse_source

_STARTS_AS_JSON = re.compile(r"\s*(?:[\[{]|//|/\*)")
_JOBS_KEY = re.compile(r"""^ *["']?jobs["']? *:""", re.MULTILINE)


def convert(text: str, path: str, own_user: str, named: str | None = None) -> tuple[str, Imported]:
    """The source's format, recognised unless `named`, and its jobs. Raises `SourceError`."""
    text = re.sub(r"\r\n?", "\n", text)
    for number, line in enumerate(text.split("\n"), 1):
        if "\ufffd" in line and not line.lstrip().startswith("#"):
            raise SourceError(f"line {number} is not UTF-8: save the file as UTF-8")
    if named in ("tilloo", "ruok") or (not named and _STARTS_AS_JSON.match(text)):
        jobs = _json_jobs(text)
        named = named or _format_of_jobs(jobs)
        if named != "mercury":
            return named, (tilloo if named == "tilloo" else ruok).convert(jobs)
    if named == "mercury" or (not named and _JOBS_KEY.search(text)):
        return "mercury", mercury.convert(text)
    if not named and not any(map(crontab.is_crontab_line, text.split("\n"))):
        raise SourceError(
            "found no job of a crontab, a Mercury cron.yaml, a Tilloo backup or RUOK job JSON"
        )
    if not named and (path == "/etc/crontab" or path.startswith("/etc/cron.d/")):
        named = "system-crontab"
    has_users = named == "system-crontab" if named else None
    may_be_a_copy = path.endswith("/etc/crontab") or PurePath(path).parent.name == "cron.d"
    imported = crontab.convert(text, own_user, has_users=has_users, suspects_users=may_be_a_copy)
    return named or "crontab", imported


def _json_jobs(text: str) -> list[Json]:
    """One job, a list of them, or a listing with the key `jobs`."""
    problems = Problems()
    source = parse_source("", text, problems)
    if source is None or problems.error_count:
        first = problems.all()[0]
        raise SourceError(f"line {first.line}: {first.message}" if first.line else first.message)
    jobs = source.data.get("jobs", [source.data]) if isinstance(source.data, dict) else source.data
    if not isinstance(jobs, list) or not jobs:
        raise SourceError("expected a job, or a list of jobs")
    return jobs


def _format_of_jobs(jobs: list[Json]) -> str:
    keys = {key.lower() for job in jobs if isinstance(job, dict) for key in job}
    for name, marks in (
        ("ruok", {"cronexp", "httpmethod"}),
        ("mercury", {"service"}),
        ("tilloo", {"path", "queuename"}),
    ):
        if keys & marks:
            return name
    raise SourceError("this JSON has neither Tilloo's `path` nor RUOK's `cronexp`")
