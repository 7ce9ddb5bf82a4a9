"""Logging in, and the instance as a whole."""

from typing import Annotated

from starlette.responses import JSONResponse

from runner.admin import control, instance, pools, pruning
from runner.expressions.values import Json
from runner.sdk import schema as s
from runner.sdk.api import Access, IsoTime, RouteGroup, page_size
from runner.sdk.errors import InvalidError
from runner.servers.errors import RefusalError
from runner.timing.durations import parse_duration
from runner.timing.instants import iso_millis
from runner.web.api.calls import CoreCall
from runner.web.api.shapes import field_types, schema_of, shape

INSTANCE = RouteGroup("Instance", "/api/v1")

_INSTANCE = shape(
    "Instance",
    **field_types(instance.InstanceInfo),
    user=Annotated[str, "The name of the caller's user or token."],
    access=Access,
    groups=list[str],
    scope=Annotated[list[str], "The patterns of the chains that the caller is limited to."] | None,
    reload_problems=Annotated[list[str], "Why the last reload failed. Empty when all is well."],
    stranded=Annotated[dict[str, int], "The held runs of each chain that has left the plan."],
)


@INSTANCE.route(
    "GET /login", "Whether users log in with a password", is_open=True, answer=shape(users=bool)
)
async def describe_login(call: CoreCall) -> Json:
    return {"users": bool(call.services.auth.users)}


@INSTANCE.route(
    "POST /login",
    "Trade a password for a token that expires",
    is_open=True,
    body=shape(user=str, password=str),
    answer=shape(token=str, expires_at=IsoTime),
)
async def log_in(call: CoreCall) -> Json:
    login = await call.services.auth.log_in(call.body["user"], call.body["password"], call.address)
    if login is None:
        raise RefusalError(401, "wrong user or password")
    return JSONResponse({"token": login[0], "expires_at": iso_millis(login[1])})


@INSTANCE.route(
    "GET /instance",
    "This daemon, and what the token may do",
    access="read",
    is_scoped=True,
    answer=_INSTANCE,
)
async def show_instance(call: CoreCall) -> Json:
    context, actor = call.context, call.context.actor
    stranded = await control.stranded(context)
    return vars(instance.describe_instance(context)) | {
        "user": actor.name,
        "access": actor.access,
        "groups": actor.groups,
        "scope": actor.chains,
        "reload_problems": call.services.reload_problems() if actor.chains is None else [],
        "stranded": {name: count for name, count in stranded.items() if context.may_see(name)},
    }


@INSTANCE.route(
    "GET /nodes",
    "The nodes on this store, and the worker groups",
    access="read",
    answer=shape(nodes=list[instance.NodeInfo], groups=list[instance.GroupInfo]),
)
async def list_nodes(call: CoreCall) -> Json:
    context = call.context
    return {
        "nodes": await instance.list_nodes(context),
        "groups": await instance.list_groups(context),
    }


@INSTANCE.route(
    "GET /pools",
    "The pools and named queues, with who holds each and who waits for it",
    access="read",
    is_scoped=True,
    query={"limit": page_size(50)},
    answer=shape(pools=list[pools.PoolInfo]),
)
async def list_pools(call: CoreCall) -> Json:
    return {"pools": await pools.list_pools(call.context, limit=call.query["limit"])}


@INSTANCE.route(
    "POST /prune",
    "Delete the runs that have outlived their retention now",
    access="full",
    body=s.record(
        {"older_than": s.text("In place of every retention, such as `7d`.")},
        additionalProperties=False,
    ),
    answer=schema_of(pruning.PruneResult),
)
async def prune(call: CoreCall) -> Json:
    written = call.body.get("older_than")
    if written and not written.rstrip()[-1:].isalpha():  # a bare number would be milliseconds
        raise InvalidError("older_than needs a unit, such as 7d")
    try:
        age = None if written is None else parse_duration(written)
    except ValueError as error:
        raise InvalidError(f"older_than: {error}") from None
    return await pruning.prune(call.context, older_than=age)
