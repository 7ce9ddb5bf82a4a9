"""The audit trail."""

from typing import Annotated

from runner.admin import audit
from runner.expressions.values import Json
from runner.sdk import schema as s
from runner.sdk.api import RouteGroup, page_size
from runner.web.api.calls import CoreCall
from runner.web.api.shapes import shape

AUDIT = RouteGroup("Audit", "/api/v1")


@AUDIT.route(
    "GET /audit",
    "Who has changed what, newest first",
    access="read",
    is_scoped=True,
    query={
        "chain": s.text("With --grep: search only this chain's runs."),
        "run": s.text("Only the actions on this run."),
        "who": s.text("Only the actions of this user or token."),
        "before": s.text("The `next` of the page before."),
        "limit": {**page_size(50), "minimum": 1},
    },
    answer=shape(
        entries=list[audit.AuditEntry],
        next=Annotated[str, "Pass it as `before` for the next page."] | None,
    ),
)
async def list_audit(call: CoreCall) -> Json:
    entries, following = await audit.list_entries(call.context, **call.query)
    return {"entries": entries, "next": following}
