"""/health, for load balancers and supervisors."""

from sqlalchemy import select

from runner.admin.api.calls import Call
from runner.admin.api.routing import Family
from runner.admin.api.shapes import TEXT, shape
from runner.expressions.values import Json
from runner.servers.errors import RefusalError
from runner.store.connecting import StoreError
from runner.store.tables import settings

HEALTH = Family("Monitoring", "/")


@HEALTH.route("GET /health", "503 while the store is down", is_open=True, answer=shape(status=TEXT))
async def check_health(call: Call) -> Json:
    try:
        await call.engine.store.read(lambda c: c.scalar(select(settings.c.name).limit(1)))
    except StoreError:
        raise RefusalError(503, "the store cannot be reached") from None
    return {"status": "ok"}
