"""The four routes of Mercury's scheduler. A job is a chain, and stopping it pauses it."""

import asyncio
import time

from runner.sdk import InvalidError, Json, hookimpl, iso_millis
from runner.sdk import schema as s
from runner.sdk.api import Call, ChainStatus, RouteGroup

MERCURY = RouteGroup(
    "Mercury", "/api/jobs", lambda status, text: {"status": status, "message": text, "error": text}
)

_FIELDS = {"type": s.text(), "message": s.text(), "time": s.text(format="date-time")}
_DONE = s.record(_FIELDS, required=_FIELDS)


@MERCURY.route("GET /", "Every chain, by name", access="read", is_scoped=True, is_long=True)
async def mercury_jobs(call: Call) -> Json:
    loaded_at = call.admin.daemon().started_at
    created = iso_millis(loaded_at)

    def describe(chain: ChainStatus) -> dict[str, Json]:
        schedules = (trigger.get("schedule_interval") for trigger in chain.triggers)
        first: Json = next(iter(chain.document["processes"]), {})
        job = {
            "name": chain.name,
            "description": chain.description or chain.name,
            "cron_schedule": next(filter(None, schedules), None),
            "service": first.get("id"),
            "parameters": call.admin.mask(first.get("exec", {}).get("parameters", {})),
            "created": created,
            "start_time": None if chain.paused_at else _time(chain.unpaused_at) or created,
            "stop_time": _time(chain.paused_at),
            "last_execution": _time(chain.last_started_at),
            "iterations": chain.successes + chain.failures + chain.running,
        }
        return {key: value for key, value in job.items() if value is not None}

    chains = await call.admin.chains()
    jobs = await asyncio.to_thread(
        lambda: [describe(chain) for chain in sorted(chains, key=lambda chain: chain.name)]
    )
    return {"total": len(jobs), "time": iso_millis(time.time()), "jobs": jobs}


@MERCURY.route("DELETE /{name}", "Pause a chain", access="operate", is_scoped=True, answer=_DONE)
async def mercury_stop(call: Call) -> Json:
    name = call.path["name"]
    if not await call.admin.pause(call.admin.find_chain(name)):
        raise InvalidError(f"Job {name} already stopped")
    return _done("stop", f"Job {name} stopped")


@MERCURY.route("PUT /{name}", "End its pause", access="operate", is_scoped=True, answer=_DONE)
async def mercury_start(call: Call) -> Json:
    name = call.path["name"]
    if not await call.admin.unpause(call.admin.find_chain(name)):
        raise InvalidError(f"Job {name} already started")
    return _done("start", f"Job {name} started")


@MERCURY.route(
    "POST /{name}",
    "Run it now, unless it is paused",
    access="operate",
    is_scoped=True,
    answer=_DONE,
)
async def mercury_execute(call: Call) -> Json:
    name = call.path["name"]
    chain = await call.admin.chain(call.admin.find_chain(name))
    if chain.paused_at:
        raise InvalidError(f"Job {name} is stopped")
    await call.admin.start(chain.id)
    return _done("execute", f"Job {name} executed")


def _time(instant: float | None) -> str | None:
    return None if instant is None else iso_millis(instant)


def _done(kind: str, message: str) -> Json:
    return {"type": kind, "message": message, "time": iso_millis(time.time())}


@hookimpl
def runner_routes() -> list[RouteGroup]:
    return [MERCURY]
