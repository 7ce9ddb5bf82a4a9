"""/health, for load balancers and supervisors."""

from starlette.responses import JSONResponse

from runner.expressions.values import Json
from runner.servers.errors import RefusalError
from runner.web.api.calls import Call
from runner.web.api.routing import Family
from runner.web.api.shapes import TEXT, shape

HEALTH = Family("Monitoring", "/")


@HEALTH.route("GET /health", "503 while the store is down", is_open=True, answer=shape(status=TEXT))
async def check_health(call: Call) -> Json:
    if not await call.services.probe.is_store_up():
        raise RefusalError(503, "the store is down or full")
    return JSONResponse({"status": "ok"})
