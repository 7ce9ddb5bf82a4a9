"""Signing in by OpenID Connect."""

import logging
import secrets
from collections.abc import Mapping
from typing import Annotated

from starlette.responses import JSONResponse

from runner.admin.actors import Actor
from runner.expressions.values import Json
from runner.plan.build.oidc import is_on_this_machine
from runner.sdk.api import IsoTime, RouteGroup
from runner.servers.errors import RefusalError
from runner.timing.instants import iso_millis
from runner.web.api.calls import CoreCall
from runner.web.api.shapes import shape
from runner.web.throttle import Throttle

log = logging.getLogger("runner.api")

OIDC = RouteGroup("Single sign-on", "/api/v1")

_throttle = Throttle()

_RETURNS_TO = Annotated[str, "The web UI's address, to which the provider sends the browser back."]
_FLOW = Annotated[str, "A secret that the browser keeps until it is back."]


@OIDC.route(
    "GET /login/oidc",
    "The name of the provider that people sign in at, if there is one",
    is_open=True,
    answer=shape(title=str | None),
)
async def describe_provider(call: CoreCall) -> Json:
    settings = call.settings.get("oidc")
    return {"title": settings.get("title", "single sign-on") if settings else None}


@OIDC.route(
    "POST /login/oidc/begin",
    "Where to send a browser to sign in",
    is_open=True,
    body=shape(returns_to=_RETURNS_TO),
    answer=shape(url=str, flow=_FLOW),
)
async def begin_sign_in(call: CoreCall) -> Json:
    settings = _settings(call)
    from runner.web.oidc import Provider  # it needs the extra

    url, flow = await Provider(settings).begin(_returns_to(call))
    return JSONResponse({"url": url, "flow": flow})


@OIDC.route(
    "POST /login/oidc/finish",
    "Trade the provider's code for a token that expires",
    is_open=True,
    body=shape(returns_to=_RETURNS_TO, flow=_FLOW, state=str, code=str),
    answer=shape(token=str, expires_at=IsoTime),
)
async def finish_sign_in(call: CoreCall) -> Json:
    settings, body = _settings(call), call.body
    from runner.web.oidc import Provider, actor_of

    # Nobody is named yet, so only the limit for an address applies.
    mark_successful = _throttle.attempt(call.address, secrets.token_hex(8))
    try:
        provider, returns_to = Provider(settings), _returns_to(call)
        claims = await provider.finish(body["flow"], body["state"], body["code"], returns_to)
        actor = actor_of(claims, settings)
        _check_name_is_free(actor.name, call.settings)
    except RefusalError as error:
        log.warning("a sign-in from %s failed: %s", call.address, error, extra={"once": True})
        raise
    mark_successful()
    await call.services.auth.record_sign_in(actor, call.address)
    token, expires_at = call.services.auth.issue(actor)
    return JSONResponse({"token": token, "expires_at": iso_millis(expires_at)})


def _settings(call: CoreCall) -> Mapping[str, Json]:
    if "oidc" not in call.settings:
        raise RefusalError(404, "there is no provider to sign in at: see general.api.oidc")
    return dict(call.settings["oidc"])


def _returns_to(call: CoreCall) -> str:
    """Return the page's address if it is this daemon's, so that no code goes to another site."""
    config, given = call.context.project.config, str(call.body["returns_to"])
    is_local = "public_url" not in config.general and is_on_this_machine(given)
    if given.rstrip("/").lower() != config.public_url.lower() and not is_local:
        hint = "open that address, or correct general.public_url"
        raise RefusalError(400, f"sign-ins return to {config.public_url}/: {hint}")
    return given


def _check_name_is_free(name: str, api: Mapping[str, Json]) -> None:
    """Approvals and the audit trail go by name, so a name must stand for one caller."""
    users, tokens = api.get("users", ()), api.get("tokens", ())
    taken = ["link", *(user["user"] for user in users)]
    taken += (one.get("name") or f"token {number}" for number, one in enumerate(tokens, 1))
    for entry in (*users, *tokens, *api["oidc"]["roles"].values()):
        taken += Actor.of(name, entry, "read").groups
    if name.casefold() in map(str.casefold, taken) or name.casefold().startswith("os:"):
        raise RefusalError(403, f"the name {name} is taken by a user, token or group of the config")
