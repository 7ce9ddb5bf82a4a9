"""Listing, showing, starting and pausing chains."""

from typing import Annotated

from runner.admin import chains, control, pauses
from runner.engine.firings import ManualRun
from runner.expressions.values import Json
from runner.sdk import schema as s
from runner.sdk.api import OFFSET, IsoTime, RouteGroup, RunInfo, page_size
from runner.web.api.calls import CoreCall
from runner.web.api.inputs import flag
from runner.web.api.shapes import schema_of, shape
from runner.web.api.v1.pauses import TIME_TO_COME

CHAINS = RouteGroup("Chains", "/api/v1")

_START = s.record(
    {
        "custom_values": {"type": ["object", "null"], "description": "Values for this run."},
        "input_values": {"type": ["array", "object", "null"], "description": "Its input items."},
        "process": {"type": ["string", "null"], "description": "Run only this process."},
        "process_dependents": s.boolean("And those that depend on it."),
        "for": {"type": ["string", "null"], "description": "Its business date, in ISO form."},
        "at": TIME_TO_COME,
    },
    additionalProperties=False,
)
_CHANGED = Annotated[bool, "False if it was so already."]


@CHAINS.route(
    "GET /chains",
    "The chains in the plan's order, each with how it stands",
    access="read",
    is_scoped=True,
    query={
        "search": s.text("Part of the id, name or description.", default=""),
        "state": s.choice(chains.STATES),
        "offset": OFFSET,
        "limit": page_size(100),
        "history": s.integer("Recent runs to add to each.", minimum=0, maximum=50, default=0),
        "monitors": flag("Whether monitors are listed too.", default=True),
    },
    answer=schema_of(chains.ChainPage),
)
async def list_chains(call: CoreCall) -> Json:
    query = dict(call.query)
    return await chains.list_chains(call.context, with_monitors=query.pop("monitors"), **query)


@CHAINS.route(
    "GET /chains/{id}",
    "A chain with its processes",
    access="read",
    is_scoped=True,
    answer=schema_of(chains.ChainDetails),
)
async def show_chain(call: CoreCall) -> Json:
    return await chains.show_chain(call.context, call.path["id"])


@CHAINS.route(
    "POST /chains/{id}/start",
    "Queue a run, whatever calendars or a pause say",
    access="operate",
    is_scoped=True,
    body=_START,
    answer=schema_of(RunInfo),
)
async def start_chain(call: CoreCall) -> Json:
    body = dict(call.body)
    date, at = body.pop("for", None), body.pop("at", None)
    return await control.start(call.context, call.path["id"], ManualRun(**body), date=date, at=at)


@CHAINS.route(
    "POST /chains/{id}/pause",
    "Skip its firings from now on",
    access="operate",
    is_scoped=True,
    body=s.record({"until": TIME_TO_COME}, additionalProperties=False),
    answer=shape(paused=bool, changed=_CHANGED, until=IsoTime | None),
)
async def pause_chain(call: CoreCall) -> Json:
    done = await pauses.pause(call.context, [call.path["id"]], call.body.get("until"))
    return {"paused": True, "changed": bool(done.changed), "until": done.until}


@CHAINS.route(
    "POST /chains/{id}/unpause",
    "End a pause",
    access="operate",
    is_scoped=True,
    answer=shape(paused=bool, changed=_CHANGED),
)
async def unpause_chain(call: CoreCall) -> Json:
    return {"paused": False, "changed": await control.unpause(call.context, call.path["id"])}


@CHAINS.route(
    "POST /chains/{id}/drop-backlog",
    "End its queued runs, also if it has left the plan",
    access="operate",
    is_scoped=True,
    answer=shape(dropped=int),
)
async def drop_backlog(call: CoreCall) -> Json:
    return {"dropped": await control.drop_backlog(call.context, call.path["id"])}
