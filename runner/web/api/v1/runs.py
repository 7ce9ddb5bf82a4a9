"""Runs: listing, showing and killing them."""

from typing import Annotated

from runner.admin import control, history
from runner.expressions.values import Json
from runner.sdk import schema as s
from runner.sdk.api import RouteGroup, RunInfo, page_size
from runner.web.api.calls import CoreCall
from runner.web.api.inputs import flag
from runner.web.api.shapes import schema_of, shape

RUNS = RouteGroup("Runs", "/api/v1")


@RUNS.route(
    "GET /runs",
    "Runs, newest first",
    access="read",
    is_scoped=True,
    query={
        "chain": s.text("With --grep: search only this chain's runs."),
        "status": s.choice(history.STATUSES),
        "parent": s.text("Only the children of this run."),
        "process": s.text("With `parent`: only the items or other children of this process."),
        "before": s.text("The `next` of the page before."),
        "limit": {**page_size(50), "minimum": 1},
        "quiet": flag("Include the successes of quiet chains and monitors.", default=False),
    },
    answer=shape(
        runs=list[RunInfo], next=Annotated[str, "Pass it as `before` for the next page."] | None
    ),
)
async def list_runs(call: CoreCall) -> Json:
    query, limit = call.query, call.query["limit"]
    runs = await history.list_runs(
        call.context,
        query["chain"],
        process=query["process"],
        status=query["status"],
        parent=query["parent"],
        before=query["before"],
        limit=limit + 1,
        include_quiet=query["quiet"],
    )
    return {"runs": runs[:limit], "next": runs[limit - 1].id if len(runs) > limit else None}


@RUNS.route(
    "GET /runs/{id}",
    "A run with its processes and attempts",
    access="read",
    is_scoped=True,
    answer=schema_of(history.RunDetails),
)
async def show_run(call: CoreCall) -> Json:
    return await history.show_run(call.context, call.path["id"])


@RUNS.route(
    "POST /runs/{id}/kill",
    "End a queued or running run",
    access="operate",
    is_scoped=True,
    answer=schema_of(RunInfo),
)
async def kill_run(call: CoreCall) -> Json:
    return await control.kill(call.context, call.path["id"])
