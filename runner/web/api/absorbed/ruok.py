"""RUOK's /v1 routes. A job is a monitor, and its results are that monitor's checks."""

import asyncio
import time
import uuid
from datetime import datetime

from sqlalchemy import Connection, select
from starlette.responses import JSONResponse, PlainTextResponse

from runner.admin import instance, monitors
from runner.admin.history import moment
from runner.expressions.values import Json
from runner.importers.ruok import monitor_of
from runner.plan.timetables import next_firing
from runner.sdk import schema as s
from runner.sdk.errors import InvalidError, NotFoundError
from runner.store import tables
from runner.store.db.connect import StoreError
from runner.store.queries.stored_chains import StoredRow
from runner.web.api import shapes
from runner.web.api.calls import Call
from runner.web.api.health import check_health
from runner.web.api.inputs import OFFSET, page_size
from runner.web.api.routing import Family

RUOK = Family("RUOK", "/v1", lambda _, text: {"error": text, "message": text})

_JOB = s.mapping(description="name, cronexp, endpoint, httpmethod, successStatuses, and more.")
_PAGE = {"limit": page_size(10), "offset": OFFSET}
_SAVED = {"message": "job created"}  # after an update too
_RUOKS_MAX_JOBS = 10_000


@RUOK.route("POST /jobs", "Store a monitor", body=_JOB, status=201, answer=shapes.MESSAGE)
async def ruok_create(call: Call) -> Json:
    job_id = str(uuid.uuid4())
    await call.services.editor.add("monitor", [_monitor(call.body, job_id)])
    return JSONResponse(_SAVED, 201, {"location": f"/v1/jobs/{job_id}"})


@RUOK.route("PUT /jobs/{id}", "Replace a monitor", body=_JOB, status=202, answer=shapes.MESSAGE)
async def ruok_update(call: Call) -> Json:
    try:
        job_id = str(uuid.UUID(call.path["id"]))
    except ValueError:
        raise InvalidError("the id must be a UUID") from None

    def rewrite(before: StoredRow) -> Json:
        if before.kind != "monitor":
            raise NotFoundError(f"{job_id} is not a monitor")
        return _monitor(call.body, job_id)

    await call.services.editor.update(job_id, rewrite)
    return _SAVED


@RUOK.route("GET /jobs", "The monitors, oldest first", query=_PAGE)
async def ruok_jobs(call: Call) -> Json:
    context, known = call.context, call.context.project.monitors
    ids = list(known)[call.query["offset"] :][: call.query["limit"]]
    mask_all = context.project.secrets.mask_all
    created, jobs = await _created_at(call, ids), []
    for name in ids:
        checks = await monitors.list_checks(context, name, limit=1)
        job = _request(call, name) | _alert(mask_all(known[name].get("alert")))
        upcoming = await asyncio.to_thread(next_firing, context.project, name, time.time())
        times = {"shouldExecuteAt": moment(upcoming), "createdAt": created[name]}
        jobs.append({"id": name} | job | _outcome(next(iter(checks), {})) | times)
    return {"claimedJobs": len(known), **call.query, "jobs": jobs}


@RUOK.route("GET /jobs/{id}", "A monitor's checks, newest first", query=_PAGE)
async def ruok_results(call: Call) -> Json:
    job_id = call.path["id"]
    checks = await monitors.list_checks(call.context, job_id, **call.query)
    if not checks:
        raise NotFoundError(f"there are no such results for {job_id}")
    request = _request(call, job_id)
    job = {"jobId": job_id, **request, "createdAt": (await _created_at(call, [job_id]))[job_id]}
    results = [
        {"id": check["run_id"], **job, **_outcome(check), "shouldExecuteAt": check["at"]}
        for check in checks
    ]
    return {"jobId": job_id, **call.query, "jobResults": results}


@RUOK.route("GET /instance", "This daemon")
async def ruok_instance(call: Call) -> Json:
    context, described = call.context, instance.describe_instance(call.context)
    try:
        tls_version = await context.store.read(_tls_version)
    except StoreError:
        tls_version = None
    return {
        "appName": context.node.id,
        "dbConnected": tls_version is not None,
        "dbURL": described["store"],
        "tlsActive": bool(tls_version),
        "tlsVersion": tls_version or "",
        "claimedJobs": described["monitors"],
        "startedAtMicro": _micro(context.node.started_at),
        "upTimeMicro": _micro(time.time() - context.node.started_at),
        "maxJobs": max(_RUOKS_MAX_JOBS, described["monitors"]),
    }


@RUOK.route("GET /status", "OK", media_type="text/plain")
async def ruok_status(_: Call) -> Json:
    return PlainTextResponse("OK")


@RUOK.route("GET /health", "OK, or 503 while the store is down", media_type="text/plain")
async def ruok_health(call: Call) -> Json:
    await check_health(call)
    return PlainTextResponse("OK")


def _monitor(job: Json, job_id: str) -> dict[str, Json]:
    try:
        return monitor_of(job) | {"id": job_id}
    except ValueError as error:
        raise InvalidError(str(error)) from None


def _request(call: Call, job_id: str) -> dict[str, Json]:
    project = call.context.project
    monitor = project.monitors[job_id]
    return {
        "name": project.chains[job_id].name,
        "cronexp": monitor["schedule"],
        "maxRetries": monitor.get("retries", 0),
        "endpoint": monitor["endpoint"],
        "httpmethod": monitor["method"].upper(),
        "headers": project.secrets.mask_all(monitor.get("headers", {})),
        "successStatuses": monitor.get("success_statuses", list(range(200, 300))),
        "status": "claimed",
        "claimedBy": call.context.node.id,
    }


def _alert(alert: Json) -> dict[str, Json]:
    alert = alert if isinstance(alert, dict) and "endpoint" in alert else {}
    return {
        "alertStrategy": "http" if alert else "",
        "alertEndpoint": alert.get("endpoint", ""),
        "alertMethod": alert.get("method", "POST" if alert else ""),
        "alertHeaders": alert.get("headers", {}),
        "alertPayload": alert.get("payload", ""),
    }


def _outcome(check: Json) -> dict[str, Json]:
    started = check.get("at")
    ended = started and datetime.fromisoformat(started).timestamp() + check["latency_ms"] / 1000
    return {
        "lastExecution": started,
        "lastResponseAt": moment(ended),
        "lastMessage": check.get("summary") or check.get("error") or "",
        "lastStatusCode": check.get("code") or 0,
        "succeeded": {True: "ok", False: "error", None: ""}[check.get("ok")],
    }


async def _created_at(call: Call, ids: list[str]) -> dict[str, int]:
    """A monitor in a file counts from the daemon's start."""

    def query(connection: Connection) -> dict[str, int]:
        stored = tables.stored_chains.c
        rows = connection.execute(select(stored.id, stored.created_at).where(stored.id.in_(ids)))
        return {name: _micro(created_at) for name, created_at in rows}

    return dict.fromkeys(ids, _micro(call.context.node.started_at)) | await call.context.store.read(
        query
    )


def _tls_version(connection: Connection) -> str:
    if connection.dialect.name != "postgresql":
        return ""
    query = "SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    return connection.exec_driver_sql(query).scalar() or ""


def _micro(seconds: float) -> int:
    return round(seconds * 1e6)
