"""Resuming a run, and running it anew."""

from runner.admin import redoing
from runner.expressions.values import Json
from runner.sdk import schema as s
from runner.sdk.api import RouteGroup, RunInfo
from runner.web.api.calls import CoreCall
from runner.web.api.shapes import schema_of

REDOING = RouteGroup("Runs", "/api/v1")


@REDOING.route(
    "POST /runs/{id}/resume",
    "Go on from its failed processes",
    access="operate",
    is_scoped=True,
    body=s.record(
        {
            "done": s.array(s.text(), "The processes to count as done by hand."),
            "note": s.text("With `done`: what was done.", maxLength=redoing.MAX_NOTE_LENGTH),
            "latest": s.boolean("Use the current plan, not the one that the run started with."),
        },
        additionalProperties=False,
    ),
    answer=schema_of(RunInfo),
)
async def resume_run(call: CoreCall) -> Json:
    return await redoing.resume(call.context, call.path["id"], redoing.Resumption(**call.body))


@REDOING.route(
    "POST /runs/{id}/rerun",
    "Start a new run with the same values and date, on the current plan",
    access="operate",
    is_scoped=True,
    answer=schema_of(RunInfo),
)
async def rerun_run(call: CoreCall) -> Json:
    return await redoing.rerun(call.context, call.path["id"])
