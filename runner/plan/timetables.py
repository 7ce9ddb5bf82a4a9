"""When the triggers of a loaded project fire, given its calendars."""

import contextlib
import hashlib
import json
import math
from collections.abc import Callable

from runner.plan.model import CalendarRule, Chain, Project, TriggerEntry
from runner.plan.schema.plan import TRIGGER_KEYS
from runner.timing.gate import Gate
from runner.timing.slots import Timetable, just_after
from runner.timing.wall import DAY

_SORTED_JSON = json.JSONEncoder(sort_keys=True)
_MAX_DAYS = 3660
_MAX_BLOCKED_IN_A_ROW = 400


def timed_entries(project: Project, chain_id: str) -> list[TriggerEntry]:
    return [entry for entry in project.triggers.get(chain_id, ()) if entry.trigger.is_timed]


def gate_of(project: Project, entry: TriggerEntry) -> Gate | None:
    """Return the calendars that a trigger obeys, or None if it obeys none."""
    rule = entry.calendars
    if rule and entry.trigger.obeys_calendars:
        return project.calendars.gate(rule.enable, rule.disable, entry.zone)
    return None


def rule_of_run(project: Project, chain: Chain, trigger: str) -> CalendarRule:
    """Return the calendars of the trigger that started a run, or else those of its chain."""
    entries = project.triggers.get(chain.id, ())
    return next((one.calendars for one in entries if one.key == trigger), chain.calendars)


def gate_of_run(project: Project, chain: Chain, trigger: str) -> Gate | None:
    rule = rule_of_run(project, chain, trigger)
    return project.calendars.gate(rule.enable, rule.disable, chain.zone) if rule else None


def calendar_of(project: Project, chain: Chain, trigger: str) -> Callable[[float], bool] | None:
    """Return the test of an instant that `Scope.calendar` gives in a run."""
    gate = gate_of_run(project, chain, trigger)
    return gate.allows if gate else None


def timetable_of(project: Project, entry: TriggerEntry) -> Timetable:
    """Return a timed trigger's instants, together with its calendars."""
    own = {k: v for k, v in entry.parameters.items() if k != "id" and k not in TRIGGER_KEYS}
    text = _SORTED_JSON.encode([entry.type, str(entry.zone), own])
    schedule = hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
    return Timetable(schedule, entry.trigger.occurrences, gate_of(project, entry), entry.on_blocked)


def next_firing(project: Project, chain_id: str, after: float) -> float | None:
    """Return the next instant that the calendars let run, or None if there is none in sight."""
    found = []
    for entry in timed_entries(project, chain_id):
        timetable = timetable_of(project, entry)
        end = after + _MAX_DAYS * DAY if timetable.gate else math.inf
        with contextlib.suppress(Exception):  # the clock reports a trigger that crashes
            found.append(timetable.next_run(just_after(after), end, _MAX_BLOCKED_IN_A_ROW))
    return min((instant for instant in found if instant is not None), default=None)
