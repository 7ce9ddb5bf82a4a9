"""/health, for load balancers and supervisors."""

from starlette.responses import JSONResponse

from runner.admin.health import parts_down
from runner.expressions.values import Json
from runner.sdk.api import RouteGroup
from runner.web.api.calls import CoreCall
from runner.web.api.shapes import shape

HEALTH = RouteGroup("Monitoring", "/")


@HEALTH.route(
    "GET /health",
    "503 while the store or a part of the core is down. `down` names any lesser part that is",
    is_open=True,
    answer=shape(status=str),
)
async def check_health(call: CoreCall) -> Json:
    await call.admin.check_store()
    down = await parts_down(call.context)
    return JSONResponse({"status": "degraded", "down": down} if down else {"status": "ok"})
