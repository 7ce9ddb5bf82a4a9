"""What an importer makes: jobs for a plan, and notes on all that it could not carry over."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from runner.expressions.values import Json

OVERLAPPING = {"max_concurrent_runs": 100}
"""For the chain of a job whose source starts it whether or not the last run has ended."""

_MAX_ID_LENGTH = 80


class SourceError(ValueError):
    """The source as a whole cannot be read."""


class Note(NamedTuple):
    """A remark on something in the source that could not be carried over as it was."""

    where: str
    message: str
    left_out: bool = False
    """A whole job is missing from the plan, not just a detail of one."""

    def __str__(self) -> str:
        return f"{self.where}: {'left out: ' * self.left_out}{self.message}"


class Job(NamedTuple):
    """One imported chain or monitor."""

    where: str
    """Its place in the source."""
    kind: Literal["chain", "monitor"]
    document: dict[str, Json]


@dataclass
class Imported:
    """The result of an import: its jobs and its notes."""

    jobs: list[Job] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    timezone: str | None = None
    _ids: set[str] = field(default_factory=set)
    _clashes: Counter[str] = field(default_factory=Counter)

    def add(self, where: str, kind: Literal["chain", "monitor"], document: dict[str, Json]) -> None:
        """Add a job. If its id is taken, it gets a numbered one."""
        wanted = document["id"]
        while document["id"] in self._ids:
            self._clashes[wanted] += 1
            document["id"] = f"{wanted}-{self._clashes[wanted] + 1}"
        if document["id"] != wanted:
            self.note(where, f"its id is {document['id']}, as an earlier job has {wanted}")
        self._ids.add(document["id"])
        self.jobs.append(Job(where, kind, document))

    def note(self, where: str, message: str) -> None:
        self.notes.append(Note(where, message))

    def leave_out(self, where: str, reason: str) -> None:
        self.notes.append(Note(where, reason, left_out=True))

    def note_unknown_keys(self, where: str, job: Mapping[str, Json], known: Iterable[str]) -> None:
        if unknown := sorted(map(str, job.keys() - set(known))):
            self.note(where, f"unknown keys are not carried over: {', '.join(unknown)}")

    def take_each(
        self, jobs: list[Json], take: Callable[["Imported", str, dict[str, Json]], None]
    ) -> "Imported":
        """Convert a list of objects. One for which `take` raises `ValueError` is left out."""
        for number, job in enumerate(jobs, 1):
            name = job.get("name") if isinstance(job, dict) else None
            where = f"job {number}" + (f" ({name})" if name and isinstance(name, str) else "")
            try:
                if not isinstance(job, dict):
                    raise ValueError("it is not an object with keys")
                take(self, where, job)
            except ValueError as error:
                self.leave_out(where, str(error))
        return self

    def config(self) -> dict[str, Json]:
        chains = [job.document for job in self.jobs if job.kind == "chain"]
        used = {
            "triggers": {one["id"] for chain in chains for one in chain.get("triggers", ())},
            "executors": {one["exec"]["id"] for chain in chains for one in chain["processes"]},
        }
        entries = {
            key: [{"id": t, "type": t} for t in sorted(types)] for key, types in used.items()
        }
        return present(general=present(timezone=self.timezone), **entries)

    def plan(self) -> dict[str, Json]:
        chains = [job.document for job in self.jobs if job.kind == "chain"]
        monitors = [job.document for job in self.jobs if job.kind == "monitor"]
        return {"chains": chains, **present(monitors=monitors)}


def present(**keys: Json) -> dict[str, Json]:
    """Return the keys whose values are not empty."""
    return {key: value for key, value in keys.items() if value not in (None, "", [], {})}


def id_from(name: str) -> str:
    """An id that needs no quoting in a command line or a URL."""
    composed = unicodedata.normalize("NFC", name)
    return re.sub(r"[^\w.-]+", "-", composed).strip("-.")[:_MAX_ID_LENGTH] or "job"


def text_of(job: Mapping[str, Json], key: str, *, required: bool = False) -> str:
    value = job.get(key)
    if isinstance(value, dict | list):
        raise ValueError(f"{key} must be text")
    text = "" if value is None else str(value).strip()
    if required and not text:
        raise ValueError(f"{key} is missing")
    return text


def count_of(job: Mapping[str, Json], key: str, default: int) -> int:
    text = text_of(job, key) or str(default)
    if not re.fullmatch(r"[0-9]{1,9}(\.0)?", text):
        raise ValueError(f"{key} must be a whole number, not {text!r}")
    return int(float(text))
