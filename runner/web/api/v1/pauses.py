"""Pausing and unpausing several chains, or all."""

from runner.admin import pauses
from runner.expressions.values import Json
from runner.sdk import schema as s
from runner.sdk.api import RouteGroup
from runner.sdk.errors import InvalidError
from runner.web.api.calls import CoreCall
from runner.web.api.shapes import schema_of

PAUSES = RouteGroup("Chains", "/api/v1")

TIME_TO_COME = {
    "type": ["string", "null"],
    "description": "An ISO time, the next such time of day (22:30), or a duration from now (2h).",
}
_WHICH = {
    "chains": s.array(s.text(), "Their ids.", minItems=1),
    "all": s.boolean("In place of `chains`: all chains and monitors that the caller may see."),
}


def _chain_ids(call: CoreCall) -> list[str] | None:
    if ("chains" in call.body) == call.body.get("all", False):
        raise InvalidError('give either "chains" or "all": true')
    chain_ids: list[str] | None = call.body.get("chains")
    return chain_ids


@PAUSES.route(
    "POST /pause",
    "Skip the firings of several chains, or of all",
    access="operate",
    is_scoped=True,
    body=s.record({**_WHICH, "until": TIME_TO_COME}, additionalProperties=False),
    answer=schema_of(pauses.Paused),
)
async def pause_chains(call: CoreCall) -> Json:
    return await pauses.pause(call.context, _chain_ids(call), call.body.get("until"))


@PAUSES.route(
    "POST /unpause",
    "End the pauses of several chains, or the pause of all",
    access="operate",
    is_scoped=True,
    body=s.record(_WHICH, additionalProperties=False),
    answer=schema_of(pauses.Unpaused),
)
async def unpause_chains(call: CoreCall) -> Json:
    return await pauses.unpause(call.context, _chain_ids(call))
