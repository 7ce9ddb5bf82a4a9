"""Approvals: the inbox, and answering."""

from typing import Annotated

from runner.admin import approvals, history
from runner.expressions.values import Json
from runner.sdk import schema as s
from runner.sdk.api import RouteGroup, RunInfo, page_size
from runner.web.api.calls import CoreCall
from runner.web.api.shapes import schema_of, shape

APPROVALS = RouteGroup("Approvals", "/api/v1")

_ANSWER = s.record(
    {
        "values": s.mapping(description="Those that the approval's `parameters` ask for."),
        "note": s.text("A note to keep with the run and in the audit trail."),
        "process": s.text("Needed only if the run waits for several approvals."),
    }
)


@APPROVALS.route(
    "GET /approvals",
    "What waits for an approval, oldest run first",
    access="read",
    is_scoped=True,
    query={
        "after": s.text("The `next` of the page before."),
        "limit": {**page_size(50), "minimum": 1},
    },
    answer=shape(
        approvals=list[approvals.Approval],
        total=int,
        next=Annotated[str, "Pass it as `after` for the next page."] | None,
    ),
)
async def list_approvals(call: CoreCall) -> Json:
    listed, total, following = await approvals.list_approvals(call.context, **call.query)
    return {"approvals": listed, "total": total, "next": following}


@APPROVALS.route(
    "POST /runs/{id}/approve",
    "Approve what a run waits for",
    access="operate",
    is_scoped=True,
    body=_ANSWER,
    answer=schema_of(RunInfo),
)
async def approve_run(call: CoreCall) -> Json:
    return await _answer(call, approves=True)


@APPROVALS.route(
    "POST /runs/{id}/reject",
    "Reject it, which fails the process",
    access="operate",
    is_scoped=True,
    body=_ANSWER,
    answer=schema_of(RunInfo),
)
async def reject_run(call: CoreCall) -> Json:
    return await _answer(call, approves=False)


async def _answer(call: CoreCall, *, approves: bool) -> RunInfo:
    run_id = await approvals.answer(call.context, call.path["id"], approves=approves, **call.body)
    return await history.get_run(call.context, run_id)
