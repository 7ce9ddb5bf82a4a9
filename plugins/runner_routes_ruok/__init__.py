"""RUOK's /v1 routes. A job is a monitor, and its results are that monitor's checks."""

import time
import uuid
from datetime import datetime

from runner.sdk import InvalidError, Json, NotFoundError, Reply, hookimpl, iso_millis
from runner.sdk import schema as s
from runner.sdk.api import OFFSET, Call, CheckInfo, MonitorStatus, RouteGroup, page_size

RUOK = RouteGroup("RUOK", "/v1", lambda _, text: {"error": text, "message": text})

_JOB = s.mapping(description="name, cronexp, endpoint, httpmethod, successStatuses, and more.")
_PAGE = {"limit": page_size(10), "offset": OFFSET}
_MESSAGE = s.record({"message": s.text()}, required=["message"], title="Message")
_SAVED = {"message": "job created"}  # RUOK says so after an update too
_RUOKS_MAX_JOBS = 10_000
_NOT_CHECKED = {
    "lastExecution": None,
    "lastResponseAt": None,
    "lastMessage": "",
    "lastStatusCode": 0,
    "succeeded": "",
}


@RUOK.route("POST /jobs", "Store a monitor", access="full", body=_JOB, status=201, answer=_MESSAGE)
async def ruok_create(call: Call) -> Json:
    job_id = str(uuid.uuid4())
    await call.admin.import_job("ruok", call.body, job_id)
    return Reply(201, _SAVED, {"location": f"/v1/jobs/{job_id}"})


@RUOK.route(
    "PUT /jobs/{id}",
    "Replace a monitor",
    access="full",
    is_scoped=True,
    body=_JOB,
    status=202,
    answer=_MESSAGE,
)
async def ruok_update(call: Call) -> Json:
    try:
        job_id = str(uuid.UUID(call.path["id"]))
    except ValueError:
        raise InvalidError("the id must be a UUID") from None
    await call.admin.import_job("ruok", call.body, job_id, replace=True)
    return _SAVED


@RUOK.route("GET /jobs", "The monitors, oldest first", access="read", is_scoped=True, query=_PAGE)
async def ruok_jobs(call: Call) -> Json:
    admin, jobs = call.admin, []
    ids = admin.monitor_ids()
    for monitor in await admin.monitors(ids[call.query["offset"] :][: call.query["limit"]]):
        checks, upcoming = await admin.checks(monitor.id, limit=1), monitor.next_check_at
        jobs.append(
            {
                "id": monitor.id,
                **_request(call, monitor),
                **_alert(admin.mask(monitor.settings.get("alert"))),
                **(_outcome(checks[0]) if checks else _NOT_CHECKED),
                "shouldExecuteAt": None if upcoming is None else iso_millis(upcoming),
                "createdAt": _micro(monitor.created_at),
            }
        )
    return {"claimedJobs": len(ids), **call.query, "jobs": jobs}


@RUOK.route(
    "GET /jobs/{id}", "A monitor's checks, newest first", access="read", is_scoped=True, query=_PAGE
)
async def ruok_results(call: Call) -> Json:
    job_id = call.path["id"]
    checks = await call.admin.checks(job_id, **call.query)
    if not checks:
        raise NotFoundError(f"there are no such results for {job_id}")
    (monitor,) = await call.admin.monitors([job_id])
    job = {"jobId": job_id, **_request(call, monitor), "createdAt": _micro(monitor.created_at)}
    results = [
        {"id": check.run_id, **job, **_outcome(check), "shouldExecuteAt": check.at}
        for check in checks
    ]
    return {"jobId": job_id, **call.query, "jobResults": results}


@RUOK.route("GET /instance", "This daemon", access="read", is_scoped=True)
async def ruok_instance(call: Call) -> Json:
    daemon, count = call.admin.daemon(), len(call.admin.monitor_ids())
    tls_version = await call.admin.store_tls()
    return {
        "appName": daemon.node_id,
        "dbConnected": tls_version is not None,
        "dbURL": daemon.store,
        "tlsActive": bool(tls_version),
        "tlsVersion": tls_version or "",
        "claimedJobs": count,
        "startedAtMicro": _micro(daemon.started_at),
        "upTimeMicro": _micro(time.time() - daemon.started_at),
        "maxJobs": max(_RUOKS_MAX_JOBS, count),
    }


@RUOK.route("GET /status", "OK", access="read", is_scoped=True, media_type="text/plain")
async def ruok_status(_: Call) -> Json:
    return Reply(body="OK")


@RUOK.route(
    "GET /health",
    "OK, or 503 while the store is down",
    access="read",
    is_scoped=True,
    media_type="text/plain",
)
async def ruok_health(call: Call) -> Json:
    await call.admin.check_store()
    return Reply(body="OK")


def _request(call: Call, monitor: MonitorStatus) -> dict[str, Json]:
    settings = monitor.settings
    return {
        "name": monitor.name,
        "cronexp": settings["schedule"],
        "maxRetries": settings.get("retries", 0),
        "endpoint": settings["endpoint"],
        "httpmethod": settings["method"].upper(),
        "headers": call.admin.mask(settings.get("headers", {})),
        "successStatuses": settings.get("success_statuses", list(range(200, 300))),
        "status": "claimed",
        "claimedBy": call.admin.daemon().node_id,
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


def _outcome(check: CheckInfo) -> dict[str, Json]:
    ended_at = datetime.fromisoformat(check.at).timestamp() + check.latency_ms / 1000
    return {
        "lastExecution": check.at,
        "lastResponseAt": iso_millis(ended_at),
        "lastMessage": check.summary or check.error or "",
        "lastStatusCode": check.code or 0,
        "succeeded": "ok" if check.ok else "error",
    }


def _micro(seconds: float) -> int:
    return round(seconds * 1e6)


@hookimpl
def runner_routes() -> list[RouteGroup]:
    return [RUOK]
