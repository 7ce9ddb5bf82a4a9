"""Monitors and their checks, and circuit breakers."""

from runner.admin import circuits, monitors
from runner.expressions.values import Json
from runner.sdk import schema as s
from runner.web.api import shapes
from runner.web.api.calls import Call
from runner.web.api.inputs import OFFSET, page_size
from runner.web.api.routing import Family

MONITORS = Family("Monitors and circuits", "/api/v1")


@MONITORS.route(
    "GET /monitors",
    "The monitors, those that are down first",
    query={
        "search": s.text("Part of the id, name, description or endpoint.", default=""),
        "state": s.choice(monitors.STATES),
        "offset": OFFSET,
        "limit": page_size(100),
    },
    answer=shapes.MONITORS,
)
async def list_monitors(call: Call) -> Json:
    return await monitors.list_monitors(call.context, **call.query)


@MONITORS.route("GET /monitors/{id}", "A monitor", answer=shapes.MONITOR_IN_FULL)
async def show_monitor(call: Call) -> Json:
    return await monitors.show_monitor(call.context, call.path["id"])


@MONITORS.route(
    "GET /monitors/{id}/checks",
    "Its checks, newest first",
    query={"offset": OFFSET, "limit": page_size(100)},
    answer=shapes.CHECKS,
)
async def list_checks(call: Call) -> Json:
    return {"checks": await monitors.list_checks(call.context, call.path["id"], **call.query)}


@MONITORS.route("GET /circuits", "The circuit breakers", answer=shapes.CIRCUITS)
async def list_circuits(call: Call) -> Json:
    return {"circuits": await circuits.list_circuits(call.context)}


@MONITORS.route(
    "POST /circuits/{name}/reset",
    "Close a circuit and clear its counters",
    answer=shapes.shape(name=shapes.TEXT),
)
async def reset_circuit(call: Call) -> Json:
    await circuits.reset_circuit(call.context, call.path["name"])
    return {"name": call.path["name"]}
