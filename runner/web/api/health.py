"""/health, for load balancers and supervisors."""

from starlette.responses import JSONResponse

from runner.expressions.values import Json
from runner.sdk.api import Call, RouteGroup
from runner.web.api.shapes import shape

HEALTH = RouteGroup("Monitoring", "/")


@HEALTH.route("GET /health", "503 while the store is down", is_open=True, answer=shape(status=str))
async def check_health(call: Call) -> Json:
    await call.admin.check_store()
    return JSONResponse({"status": "ok"})
