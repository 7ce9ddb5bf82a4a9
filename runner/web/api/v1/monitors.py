"""Monitors and their checks, and circuit breakers."""

from runner.admin import circuits, monitors
from runner.expressions.values import Json
from runner.sdk import schema as s
from runner.sdk.api import OFFSET, CheckInfo, RouteGroup, page_size
from runner.web.api.calls import CoreCall
from runner.web.api.shapes import schema_of, shape

MONITORS = RouteGroup("Monitors and circuits", "/api/v1")


@MONITORS.route(
    "GET /monitors",
    "The monitors, those that are down first",
    access="read",
    is_scoped=True,
    query={
        "search": s.text("Part of the id, name, description or endpoint.", default=""),
        "state": s.choice(monitors.STATES),
        "offset": OFFSET,
        "limit": page_size(100),
    },
    answer=schema_of(monitors.MonitorPage),
)
async def list_monitors(call: CoreCall) -> Json:
    return await monitors.list_monitors(call.context, **call.query)


@MONITORS.route(
    "GET /monitors/{id}",
    "A monitor",
    access="read",
    is_scoped=True,
    answer=schema_of(monitors.MonitorDetails),
)
async def show_monitor(call: CoreCall) -> Json:
    return await monitors.show_monitor(call.context, call.path["id"])


@MONITORS.route(
    "GET /monitors/{id}/checks",
    "Its checks, newest first",
    access="read",
    is_scoped=True,
    query={"offset": OFFSET, "limit": page_size(100)},
    answer=shape(checks=list[CheckInfo]),
)
async def list_checks(call: CoreCall) -> Json:
    return {"checks": await monitors.list_checks(call.context, call.path["id"], **call.query)}


@MONITORS.route(
    "GET /circuits",
    "The circuit breakers",
    access="read",
    is_scoped=True,
    answer=shape(circuits=list[circuits.CircuitInfo]),
)
async def list_circuits(call: CoreCall) -> Json:
    return {"circuits": await circuits.list_circuits(call.context)}


@MONITORS.route(
    "POST /circuits/{name}/reset",
    "Close a circuit and clear its counters",
    access="operate",
    is_scoped=True,
    answer=shape(name=str),
)
async def reset_circuit(call: CoreCall) -> Json:
    await circuits.reset_circuit(call.context, call.path["name"])
    return {"name": call.path["name"]}
