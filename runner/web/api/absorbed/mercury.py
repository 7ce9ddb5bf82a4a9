"""The four routes of Mercury's scheduler. A job is a chain, and stopping it pauses it."""

import time

from sqlalchemy import Connection, select

from runner.admin import control
from runner.admin.chains import read_rows
from runner.admin.finding import find_chain
from runner.admin.history import moment
from runner.expressions.values import Json
from runner.plan.model import Chain
from runner.sdk.errors import InvalidError
from runner.store import tables
from runner.store.queries import counters
from runner.store.queries.counters import ChainRow
from runner.web.api import shapes
from runner.web.api.calls import Call
from runner.web.api.routing import Family

MERCURY = Family(
    "Mercury", "/api/jobs", lambda status, text: {"status": status, "message": text, "error": text}
)

_DONE = shapes.shape(type=shapes.TEXT, message=shapes.TEXT, time=shapes.TIME)


@MERCURY.route("GET /", "Every chain, by name", is_long=True)
async def mercury_jobs(call: Call) -> Json:
    project, loaded_at = call.context.project, call.context.node.started_at

    def describe(chain: Chain, row: ChainRow, last_start: float | None) -> dict[str, Json]:
        schedules = (one.parameters.get("schedule_interval") for one in project.triggers[chain.id])
        first: Json = next(iter(chain.document["processes"]), {})
        job = {
            "name": chain.name,
            "description": chain.description or chain.name,
            "cron_schedule": next(filter(None, schedules), None),
            "service": first.get("id"),
            "parameters": project.secrets.mask_all(first.get("exec", {}).get("parameters", {})),
            "created": moment(loaded_at),
            "start_time": None if row.paused_at else moment(row.unpaused_at or loaded_at),
            "stop_time": moment(row.paused_at),
            "last_execution": moment(last_start),
            "iterations": row.successes + row.failures + row.running,
        }
        return {key: value for key, value in job.items() if value is not None}

    def query(connection: Connection) -> list[dict[str, Json]]:
        rows, chains, runs = counters.read_chains(connection), tables.chains.c, tables.runs.c
        last = select(chains.id, runs.started_at).where(runs.seq == chains.last_run)
        starts = dict(connection.execute(last).all())
        return [
            describe(chain, rows.get(chain.id) or ChainRow(chain.id), starts.get(chain.id))
            for chain in sorted(project.chains.values(), key=lambda chain: chain.name)
            if chain.id not in project.monitors
        ]

    jobs = await call.context.store.read(query)
    return {"total": len(jobs), "time": moment(time.time()), "jobs": jobs}


@MERCURY.route("DELETE /{name}", "Pause a chain", answer=_DONE)
async def mercury_stop(call: Call) -> Json:
    if not await control.pause(call.context, _chain_id(call)):
        raise InvalidError(f"Job {call.path['name']} already stopped")
    return _done(call, "stop", "stopped")


@MERCURY.route("PUT /{name}", "End its pause", answer=_DONE)
async def mercury_start(call: Call) -> Json:
    if not await control.unpause(call.context, _chain_id(call)):
        raise InvalidError(f"Job {call.path['name']} already started")
    return _done(call, "start", "started")


@MERCURY.route("POST /{name}", "Run it now, unless it is paused", answer=_DONE)
async def mercury_execute(call: Call) -> Json:
    chain_id = _chain_id(call)
    (row,) = await call.context.store.read(lambda connection: read_rows(connection, [chain_id]))
    if row.paused_at:
        raise InvalidError(f"Job {call.path['name']} is stopped")
    await control.start(call.context, chain_id)
    return _done(call, "execute", "executed")


def _chain_id(call: Call) -> str:
    """By id, or else by a name that only one chain has."""
    project, name = call.context.project, call.path["name"]
    named = [] if name in project.chains else [c for c in project.chains.values() if c.name == name]
    if len(named) > 1:
        raise InvalidError(f"{len(named)} chains are named {name!r}: use an id")
    return (named[0] if named else find_chain(project, name)).id


def _done(call: Call, kind: str, verb: str) -> Json:
    return {"type": kind, "message": f"Job {call.path['name']} {verb}", "time": moment(time.time())}
