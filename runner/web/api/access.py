"""The one place that decides whether a caller may use a route."""

from itertools import pairwise

from runner.admin.context import Context
from runner.admin.lookup import find_chain, find_visible_run
from runner.sdk.errors import ForbiddenError
from runner.web.api.routing import Endpoint

_OF_CHAINS = ("chains", "monitors", "stored")


async def check_access(
    context: Context, endpoint: Endpoint, path: dict[str, str]
) -> dict[str, str]:
    """Raise unless the context's actor may call an endpoint. Returns the path's values.

    What lies outside its `chains` is not found, as if it did not exist.
    """
    actor, route = context.actor, endpoint.route
    if not actor.may(route.needed_access):
        raise ForbiddenError(
            f"this needs {route.needed_access} access, and you have {actor.access}"
        )
    if actor.chains is None:
        return path
    if not route.is_scoped:
        raise ForbiddenError("this concerns all chains, and you are limited to some")
    checked = dict(path)
    for collection, segment in pairwise(endpoint.segments if endpoint.is_built_in else ()):
        if segment != "{id}":
            continue
        if collection == "runs":  # by its whole id, so that no other run fits it later
            checked["id"] = (await find_visible_run(context, path["id"])).id
        elif collection in _OF_CHAINS and not context.may_see(path["id"]):
            find_chain(context.project, path["id"])
    return checked
