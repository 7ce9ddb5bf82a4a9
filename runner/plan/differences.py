"""What differs between two versions of a project: its settings, its chains and its firings."""

import heapq
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal

from runner.expressions.secrets import MASK, is_secret_name
from runner.expressions.values import Json
from runner.plan.model import Project
from runner.plan.schema.unknown_keys import OWN_PREFIX
from runner.plan.timetables import timed_entries, timetable_of
from runner.plan.values.parameters import note_secrets
from runner.timing.instants import iso
from runner.timing.slots import Timetable

_MAX_SLOTS = 50_000
"""Of one schedule. A month of minutes is fewer."""
_MAX_LISTED = 100
_CALL = re.compile(r"@\w+\(")
_HOLDS_OWN_KEYS = re.compile(r"|general|(processes|finally)\[[^]]*\]")
"""Elsewhere a key that starts with `x-` may be data, such as a header."""


@dataclass(frozen=True)
class Change:
    """A value that was set, changed or removed. None stands for one that is not set."""

    path: str
    old: Json
    new: Json


@dataclass(frozen=True)
class Firings:
    """The instants at which only one of two versions of a chain runs."""

    count: int = 0
    first: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ChainDifference:
    """How one chain differs."""

    chain: str
    status: Literal["added", "removed", "changed"]
    changes: list[Change]
    firings_lost: Firings
    firings_gained: Firings
    compared_until: str
    """Earlier than was asked if the schedule is very dense."""


@dataclass(frozen=True)
class Differences:
    """How a project differs from an older version of it. Secrets are masked."""

    config: list[Change]
    chains: list[ChainDifference]


def compare(old: Project, new: Project, start: float, end: float) -> Differences:
    """Compare two projects, and their firings from `start` until before `end`."""
    for project in (old, new):
        _note_config_secrets(project)

    def masked(value: Json, path: str) -> Json:
        if isinstance(value, dict):
            return {key: masked(child, key) for key, child in value.items()}
        if isinstance(value, list):
            return [masked(child, "") for child in value]
        if value is not None and is_secret_name(path) and not _CALL.search(str(value)):
            return MASK  # even one that is too short to be masked wherever it stands
        return new.secrets.mask_all(old.secrets.mask_all(value))

    def changes(before: Json, after: Json) -> list[Change]:
        found = _changes(before, after, "")
        return [Change(path, masked(one, path), masked(other, path)) for path, one, other in found]

    chains = []
    for chain_id in dict.fromkeys((*new.chains, *old.chains)):
        is_in_both = chain_id in old.chains and chain_id in new.chains
        found = changes(_settings(old, chain_id), _settings(new, chain_id)) if is_in_both else []
        lost, gained, until = _moved_firings(old, new, chain_id, start, end)
        if found or lost.count or gained.count or not is_in_both:
            status: Literal["added", "removed", "changed"] = (
                "changed" if is_in_both else "added" if chain_id in new.chains else "removed"
            )
            chains.append(ChainDifference(chain_id, status, found, lost, gained, until))
    return Differences(changes(_config(old), _config(new)), chains)


def _note_config_secrets(project: Project) -> None:
    """Have the secrets of each entry masked, whether or not a chain uses it."""
    note_secrets(project.config.place.value(), {}, project.secrets)
    for kind, entries in project.config.entries.items():
        for entry in entries.values():
            if plugin := project.registry.find(kind, entry.type or ""):
                note_secrets(dict(entry.parameters), plugin.schema, project.secrets)


def _config(project: Project) -> Json:
    """Return the config as it is written, but for a plan inside it."""
    written = project.config.place.value()
    general = {key: value for key, value in written.get("general", {}).items() if key != "plan"}
    return written | {"general": general, "$schema": None}


def _settings(project: Project, chain_id: str) -> Json:
    """Return a chain with its defaults filled in, so that a changed default shows where it acts."""
    if chain_id in project.monitors:
        return project.monitors[chain_id]
    written = project.places[chain_id].value()
    return {"triggers": written.get("triggers"), **project.chains[chain_id].document}


def _changes(old: Json, new: Json, path: str) -> Iterator[tuple[str, Json, Json]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in dict.fromkeys((*new, *old)):
            if not (key.startswith(OWN_PREFIX) and _HOLDS_OWN_KEYS.fullmatch(path)):
                yield from _changes(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif (before := _entries(old)) and (after := _entries(new)):
        for name in dict.fromkeys((*after, *before)):
            yield from _changes(before.get(name), after.get(name), f"{path}[{name}]")
        orders = [n for n in before if n in after], [n for n in after if n in before]
        if orders[0] != orders[1]:
            yield f"{path} (order)", *orders
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield path, old, new


def _entries(node: Json) -> Mapping[object, Json] | None:
    """Return a list of objects by their ids, or by their positions if they have none."""
    if not (isinstance(node, list) and all(isinstance(one, dict) for one in node)):
        return None
    by_id: dict[object, Json] = {one["id"]: one for one in node if isinstance(one.get("id"), str)}
    return by_id if len(by_id) == len(node) else dict(enumerate(node))


def _moved_firings(
    old: Project, new: Project, chain_id: str, start: float, end: float
) -> tuple[Firings, Firings, str]:
    """Return the firings that are lost, those that are gained, and how far they were compared."""
    zone = (new if chain_id in new.chains else old).chains[chain_id].zone
    timetables = [
        [timetable_of(project, entry) for entry in timed_entries(project, chain_id)]
        for project in (old, new)
    ]
    if timetables[0] == timetables[1]:
        return Firings(), Firings(), iso(end, zone)
    (before, old_end), (after, new_end) = (_instants(one, start, end) for one in timetables)
    end = min(old_end, new_end)

    def only_in(one: set[float], other: set[float]) -> Firings:
        instants = sorted(at for at in one - other if at < end)
        return Firings(len(instants), [iso(at, zone) for at in instants[:_MAX_LISTED]])

    return only_in(before, after), only_in(after, before), iso(end, zone)


def _instants(timetables: list[Timetable], start: float, end: float) -> tuple[set[float], float]:
    """Return the instants that run, and the time up to which those are all."""
    each = (timetable.slots(start, end) for timetable in timetables)
    slots = list(islice(heapq.merge(*each, key=lambda slot: slot.at), _MAX_SLOTS))
    return {slot.at for slot in slots if slot.runs}, slots[-1].at if len(
        slots
    ) == _MAX_SLOTS else end
