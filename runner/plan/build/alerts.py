"""Warning of a rule for lateness that nobody would hear of, or that a sound chain would break."""

import heapq
import time
from collections.abc import Iterator
from itertools import islice, pairwise

from runner.expressions.values import Json, as_number
from runner.plan.model import Chain, Project
from runner.plan.problems import Problems
from runner.timing.durations import brief
from runner.timing.wall import DAY

_INSTANTS_AHEAD = 200
_DAYS_AHEAD = 800
_SHORTEST_BARE_SILENCE = 1000


def check_alerts(project: Project, problems: Problems) -> None:
    """Check the rules that chains have written themselves, not those from the defaults."""
    for chain in project.chains.values():
        if chain.alerts and chain.id not in project.monitors:
            place = project.places[chain.id]
            for key, message in _findings(project, chain, place.value().get("alerts") or {}):
                problems.warning(place / "alerts" / key, message)


def _findings(project: Project, chain: Chain, written: Json) -> Iterator[tuple[str, str]]:
    events = chain.document.get("notifications", {})
    unheard = (
        "this alert has no recipient: add notifications.on_overdue, which may be an empty list"
    )
    if "on_overdue" not in events and "on_alert" not in events:
        if "finish_by" in written and "on_at_risk" not in events:
            yield "finish_by", unheard
        if "expect_every" in written:
            yield "expect_every", unheard
    if "expect_every" not in written or not (chain.alerts and chain.alerts.expect_every):
        return
    if (number := as_number(written["expect_every"])) and number < _SHORTEST_BARE_SILENCE:
        yield "expect_every", f"a bare number is milliseconds: write a unit, as in {number}h"
    elif (gap := _longest_gap(project, chain)) >= chain.alerts.expect_every:
        advice = "make it longer than that, or use overdue"
        yield (
            "expect_every",
            f"its schedule has gaps of {brief(gap)}, which would cause false alerts: {advice}",
        )


def _longest_gap(project: Project, chain: Chain) -> float:
    """The longest wait between its next firings, or 0 if schedules alone do not say."""
    entries, now = project.triggers.get(chain.id, ()), time.time()
    if chain.causes or any(one.calendars or not one.trigger.is_timed for one in entries):
        return 0
    try:
        each = [one.trigger.occurrences(now, now + _DAYS_AHEAD * DAY) for one in entries]
        instants = islice(heapq.merge(*each), _INSTANTS_AHEAD)
        return max((later - at for at, later in pairwise(instants)), default=0)
    except Exception:  # the clock reports a trigger that crashes
        return 0
