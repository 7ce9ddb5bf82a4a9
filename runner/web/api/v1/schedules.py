"""The forecast, blocked days, and backfills."""

import math
import time
from collections.abc import Callable, Mapping
from datetime import datetime, tzinfo
from functools import cache, partial
from typing import Annotated, TypeAlias

from runner.admin.backfill import BackfillResult, backfill
from runner.admin.forecast import BlockedDay, FiringInfo, blocked_days, forecast, schedule_zone
from runner.admin.lookup import find_chain
from runner.admin.outlook import Outlook
from runner.expressions.values import Json
from runner.plan.model import Chain, Project
from runner.sdk import schema as s
from runner.sdk.api import RouteGroup
from runner.sdk.errors import InvalidError
from runner.store.queries import chain_status
from runner.threads import in_thread
from runner.timing.instants import parse_instant
from runner.timing.wall import DAY
from runner.web.api.calls import CoreCall
from runner.web.api.inputs import flag
from runner.web.api.shapes import schema_of, shape

SCHEDULES = RouteGroup("Schedules", "/api/v1")

_FiringsOf: TypeAlias = Callable[[str, float, float, int], list[FiringInfo]]

MAX_FIRINGS = 10_000
_DEFAULT_LIMIT = 10
_DEFAULT_DAYS = 31
_RANGE = {
    "from": s.text("An ISO date or time, in the chain's zone unless it has an offset."),
    "to": s.text("Up to, but not including, this."),
}
_BACKFILL = s.record(
    {
        **_RANGE,
        "again": s.boolean("Also repeat the scheduled times that have already run."),
        "beyond_history": s.boolean("Also run instants that are older than the pruned history."),
    },
    required=_RANGE,
    additionalProperties=False,
)


@SCHEDULES.route(
    "GET /forecast",
    "Firings by time, from now unless `from` is given",
    access="read",
    is_scoped=True,
    query={
        "chain": s.text("Default: all."),
        **_RANGE,
        "limit": s.integer("Of each chain. Default: 10, or all with `to`.", minimum=1),
        "monitors": flag("Whether monitors are among all the chains.", default=True),
        "outlook": flag("Apply pauses, and add the runs of dependent chains.", default=False),
    },
    is_long=True,
    answer=shape(
        firings=list[FiringInfo],
        truncated=Annotated[
            bool, "There were too many: later chains, or later firings, are left out."
        ],
    ),
)
async def show_forecast(call: CoreCall) -> Json:
    project, named = call.context.project, call.query["chain"]
    chains = [find_chain(project, named)] if named else _all_chains(project, call.query["monitors"])
    firings_of: _FiringsOf = partial(forecast, project)
    if call.query["outlook"]:
        firings_of = Outlook(project, await call.context.store.read(chain_status.pauses)).firings
    return await in_thread(_forecast, project, chains, call.query, firings_of)


@SCHEDULES.route(
    "GET /chains/{id}/blocked-days",
    "The days that its calendars block, of the next 31 unless a range is given",
    access="read",
    is_scoped=True,
    query=_RANGE,
    is_long=True,
    answer=shape(days=list[BlockedDay]),
)
async def list_blocked_days(call: CoreCall) -> Json:
    project = call.context.project
    chain = find_chain(project, call.path["id"])
    start, end = _read_range(call.query, schedule_zone(project, chain.id), _DEFAULT_DAYS * DAY)
    return {"days": await in_thread(blocked_days, project, chain.id, start, end)}


@SCHEDULES.route(
    "POST /chains/{id}/backfill",
    "Queue a run for each instant of a past range that has had none",
    access="operate",
    is_scoped=True,
    body=_BACKFILL,
    answer=schema_of(BackfillResult),
)
async def backfill_chain(call: CoreCall) -> Json:
    chain = find_chain(call.context.project, call.path["id"])
    choices = {key: value for key, value in call.body.items() if key not in _RANGE}
    start, end = _read_range(call.body, schedule_zone(call.context.project, chain.id))
    return await backfill(call.context, chain.id, start, end, **choices)


def _all_chains(project: Project, with_monitors: bool) -> list[Chain]:
    """Return the chains with the monitors last, so that those are the first to be cut."""
    chains = [chain for chain in project.chains.values() if chain.id not in project.monitors]
    return chains + [project.chains[name] for name in project.monitors if with_monitors]


def _forecast(
    project: Project, chains: list[Chain], query: Mapping[str, Json], firings_of: _FiringsOf
) -> Json:
    limit = query["limit"] or (MAX_FIRINGS + 1 if query["to"] else _DEFAULT_LIMIT)
    range_in = cache(lambda zone: _read_range(query, zone))
    range_in(project.zone)  # a bad time is reported with no chains too
    firings: list[FiringInfo] = []
    for chain in chains:
        if not (room := MAX_FIRINGS + 1 - len(firings)):
            break
        start, end = range_in(schedule_zone(project, chain.id))
        firings += firings_of(chain.id, start, end, min(limit, MAX_FIRINGS + 1))[:room]
    kept = sorted(firings[:MAX_FIRINGS], key=lambda firing: datetime.fromisoformat(firing.at))
    return {"firings": kept, "truncated": len(firings) > MAX_FIRINGS}


def _read_range(
    given: Mapping[str, Json], zone: tzinfo, length: float = math.inf
) -> tuple[float, float]:
    def read(name: str, default: float) -> float:
        try:
            return default if given[name] is None else parse_instant(given[name], zone)
        except ValueError as error:
            hint = "; in a URL, write + as %2B" if " " in given[name] else ""
            raise InvalidError(f"{name}: {error}{hint}") from None

    start = read("from", time.time())
    return start, read("to", start + length)
