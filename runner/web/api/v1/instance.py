"""Logging in, and the instance as a whole."""

from starlette.responses import JSONResponse

from runner.admin import instance, pruning
from runner.admin.history import moment
from runner.expressions.values import Json
from runner.sdk import schema as s
from runner.sdk.errors import InvalidError
from runner.servers.errors import RefusalError
from runner.timing.durations import parse_duration
from runner.web.api import shapes
from runner.web.api.calls import Call
from runner.web.api.routing import Family

INSTANCE = Family("Instance", "/api/v1")


@INSTANCE.route(
    "GET /login", "Whether users log in with a password", is_open=True, answer=shapes.LOGIN_KIND
)
async def describe_login(call: Call) -> Json:
    return {"users": bool(call.services.gate.users)}


@INSTANCE.route(
    "POST /login",
    "Trade a password for a token that expires",
    is_open=True,
    body=shapes.CREDENTIALS,
    answer=shapes.LOGIN,
)
async def log_in(call: Call) -> Json:
    login = await call.services.gate.log_in(call.body["user"], call.body["password"], call.address)
    if login is None:
        raise RefusalError(401, "wrong user or password")
    return JSONResponse({"token": login[0], "expires_at": moment(login[1])})


@INSTANCE.route("GET /instance", "This daemon, and what the token may do", answer=shapes.INSTANCE)
async def show_instance(call: Call) -> Json:
    more = {"access": call.access, "reload_problems": call.services.reload_problems()}
    return instance.describe_instance(call.context) | more


@INSTANCE.route("GET /nodes", "The nodes on this store, and the worker groups", answer=shapes.NODES)
async def list_nodes(call: Call) -> Json:
    context = call.context
    return {
        "nodes": await instance.list_nodes(context),
        "groups": await instance.list_groups(context),
    }


@INSTANCE.route(
    "POST /prune",
    "Delete the runs that have outlived their retention now",
    body=s.record(
        {"older_than": s.text("In place of every retention, such as `7d`.")},
        additionalProperties=False,
    ),
    answer=shapes.PRUNED,
)
async def prune(call: Call) -> Json:
    written = call.body.get("older_than")
    if written and not written.rstrip()[-1:].isalpha():  # a bare number would be milliseconds
        raise InvalidError("older_than needs a unit, such as 7d")
    try:
        age = None if written is None else parse_duration(written)
    except ValueError as error:
        raise InvalidError(f"older_than: {error}") from None
    return await pruning.prune(call.context, older_than=age)
