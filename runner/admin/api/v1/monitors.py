"""Monitors and their checks, and circuit breakers."""

from runner.admin import circuits, monitors
from runner.admin.api import shapes
from runner.admin.api.calls import Call
from runner.admin.api.inputs import OFFSET, page_size
from runner.admin.api.routing import Family
from runner.expressions.values import Json
from runner.sdk import schema as s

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
    return await monitors.list_monitors(call.engine, **call.query)


@MONITORS.route("GET /monitors/{id}", "A monitor", answer=shapes.MONITOR_IN_FULL)
async def show_monitor(call: Call) -> Json:
    return await monitors.show_monitor(call.engine, call.path["id"])


@MONITORS.route(
    "GET /monitors/{id}/checks",
    "Its checks, newest first",
    query={"offset": OFFSET, "limit": page_size(100)},
    answer=shapes.CHECKS,
)
async def list_checks(call: Call) -> Json:
    return {"checks": await monitors.list_checks(call.engine, call.path["id"], **call.query)}


@MONITORS.route("GET /circuits", "The circuit breakers", answer=shapes.CIRCUITS)
async def list_circuits(call: Call) -> Json:
    return {"circuits": await circuits.list_circuits(call.engine)}


@MONITORS.route(
    "POST /circuits/{name}/reset",
    "Close a circuit and clear its counters",
    answer=shapes.shape(name=shapes.TEXT),
)
async def reset_circuit(call: Call) -> Json:
    await circuits.reset_circuit(call.engine, call.path["name"])
    return {"name": call.path["name"]}
