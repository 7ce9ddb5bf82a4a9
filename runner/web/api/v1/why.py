"""Why a chain has not run or finished."""

from runner.admin.why import Explanation, explain
from runner.expressions.values import Json
from runner.sdk import schema as s
from runner.sdk.api import RouteGroup
from runner.web.api.calls import CoreCall
from runner.web.api.shapes import schema_of

WHY = RouteGroup("Chains", "/api/v1")


@WHY.route(
    "GET /chains/{id}/why",
    "What it waits for and until when, or how its run has ended",
    access="read",
    is_scoped=True,
    query={"for": s.text("A business date, `today` or `yesterday`. Default: how it stands now.")},
    answer=schema_of(Explanation),
)
async def explain_chain(call: CoreCall) -> Json:
    return await explain(call.context, call.path["id"], call.query["for"] or None)
