"""Runnerty's REST API, under `basePath`. A chain there is what its latest run is here."""

from collections.abc import Awaitable
from contextlib import suppress

from starlette.responses import JSONResponse, Response

from runner.admin import control, history, redoing
from runner.admin.context import Context
from runner.admin.history import Progress
from runner.admin.lookup import find_chain
from runner.admin.processes import AttemptInfo, ProcessInfo, describe_process
from runner.engine.firings import ManualRun
from runner.expressions.template import evaluate
from runner.expressions.values import ExpressionError, Json
from runner.plan.model import Chain, Project
from runner.plan.problems import unknown
from runner.plan.values.scopes import GlobalScope
from runner.sdk import schema as s
from runner.sdk.api import RouteGroup, RunInfo
from runner.sdk.errors import ConflictError, NotFoundError
from runner.servers.errors import RefusalError
from runner.store.db.connect import Connection
from runner.store.queries.history import running_or_last
from runner.timing.durations import humanized
from runner.web.api.calls import CoreCall
from runner.web.api.health import check_health
from runner.web.api.shapes import shape

RUNNERTY = RouteGroup(
    "Runnerty",
    None,
    lambda status, message: {"message": "Unauthorized" if status == 401 else message},
    takes_forms=True,
    takes_query_token=True,
)

_CHAIN_FIELDS = "chainsFieldsResponse"
_PROCESS_FIELDS = "processFieldsResponse"
_MAX_STOPPED = 10_000
_CHAINS_AT_A_TIME = 500
_STATUSES = {
    "success": "end",
    "failed": "error",
    "killed": "error",
    "pending": "stop",
    "ignored": "ignored",
}
"""Runnerty's word for a status. For any other it is `running`."""
_START = s.record(
    {
        "custom_values": {"type": ["object", "null"]},
        "input": {"type": ["array", "object", "null"]},
        "processId": {"type": ["string", "null"]},
    }
)
_PROCESS = s.record(
    {"chainId": s.text(), "uniqueId": s.text(), "processId": s.text(), "continueChain": {}},
    required=["chainId", "processId"],
)


@RUNNERTY.route("GET /health", "The same as /health", is_open=True)
async def runnerty_health(call: CoreCall) -> Json:
    return await check_health(call)


@RUNNERTY.route(
    "POST /auth",
    "Log in",
    is_open=True,
    body=s.record({"user": s.text(), "password": s.text()}),
    answer=shape("", ("token",), success=bool, message=str, token=str),
)
async def runnerty_log_in(call: CoreCall) -> Json:
    user, password = call.body.get("user", ""), call.body.get("password", "")
    if login := await call.services.auth.log_in(user, password, call.address):
        return JSONResponse({"success": True, "message": "Logged in.", "token": login[0]})
    return {"success": False, "message": "Authentication failed."}


@RUNNERTY.route("GET /chains", "Every chain", access="read", is_scoped=True, is_long=True)
async def runnerty_chains(call: CoreCall) -> Json:
    return [_shown(call, chain) for chain in await _describe_chains(call.context)]


@RUNNERTY.route(
    "GET /chains/status/{status}",
    "The chains that are stop, running, end or error",
    access="read",
    is_scoped=True,
    is_long=True,
)
async def runnerty_chains_by_status(call: CoreCall) -> Json:
    chains = await _describe_chains(call.context)
    return [_shown(call, chain) for chain in chains if chain["status"] == call.path["status"]]


@RUNNERTY.route("GET /chain/{id}/{uid}", "A chain", access="read", is_scoped=True)
async def runnerty_chain(call: CoreCall) -> Json:
    return _shown(call, await _chain(call, call.path["id"], call.path["uid"]))


@RUNNERTY.route("GET /processes/{id}/{uid}", "A chain's processes", access="read", is_scoped=True)
async def runnerty_processes(call: CoreCall) -> Json:
    chain = await _chain(call, call.path["id"], call.path["uid"])
    return [_only(call, _PROCESS_FIELDS, process) for process in chain["processes"]]


@RUNNERTY.route("GET /process/{id}/{uid}/{process}", "A process", access="read", is_scoped=True)
async def runnerty_process(call: CoreCall) -> Json:
    chain = await _chain(call, call.path["id"], call.path["uid"])
    return _only(call, _PROCESS_FIELDS, _process(chain, call.path["process"]))


@RUNNERTY.route(
    "POST /chain/forceStart/{id}",
    "Queue a run",
    access="operate",
    is_scoped=True,
    body=_START,
    media_type="text/plain",
)
async def runnerty_start(call: CoreCall) -> Json:
    given = call.body.get
    asked = ManualRun(given("custom_values"), given("input") or None, given("processId") or None)
    await control.start(call.context, call.path["id"], asked)
    return Response()


@RUNNERTY.route(
    "POST /chain/stop/{id}/{uid}", "Kill its running runs", access="operate", is_scoped=True
)
async def runnerty_stop(call: CoreCall) -> Json:
    chain = await _chain(call, call.path["id"], call.path["uid"])
    for run in await history.list_runs(
        call.context, chain["id"], status="running", limit=_MAX_STOPPED
    ):
        with suppress(ConflictError):  # it ended meanwhile
            await control.kill(call.context, run.id)
    return ""


@RUNNERTY.route(
    "POST /process/retry",
    "Resume the run in which it failed",
    access="operate",
    is_scoped=True,
    body=_PROCESS,
)
async def runnerty_retry_process(call: CoreCall) -> Json:
    run_id = await _run_with_process(call, "error")
    return await _locked_on_conflict(redoing.resume(call.context, run_id))


@RUNNERTY.route(
    "POST /process/end",
    "Count it as succeeded without running it",
    access="operate",
    is_scoped=True,
    body=_PROCESS,
)
async def runnerty_end_process(call: CoreCall) -> Json:
    run_id = await _run_with_process(call, "stop", "error")
    go_on = call.body.get("continueChain") in (True, "true")
    ending = control.end_process(call.context, run_id, call.body["processId"], go_on=go_on)
    return await _locked_on_conflict(ending)


@RUNNERTY.route(
    "POST /process/kill", "Kill a running process", access="operate", is_scoped=True, body=_PROCESS
)
async def runnerty_kill_process(call: CoreCall) -> Json:
    run_id = await _run_with_process(call, "running")
    killing = control.kill_process(call.context, run_id, call.body["processId"])
    return await _locked_on_conflict(killing)


async def _chain(call: CoreCall, chain_id: str, uid: str | None) -> dict[str, Json]:
    project = call.context.project
    names = _names_of(project, find_chain(project, chain_id)).values()
    if uid and uid not in names:
        raise NotFoundError(unknown(f"uid of {chain_id}", uid, names))
    return (await _describe_chains(call.context, chain_id))[0]


def _process(chain: Json, process_id: str) -> Json:
    processes = {process["id"]: process for process in chain["processes"]}
    if process_id not in processes:
        raise NotFoundError(unknown("process", process_id, processes))
    return processes[process_id]


async def _run_with_process(call: CoreCall, *statuses: str) -> str:
    chain = await _chain(call, call.body["chainId"], call.body.get("uniqueId"))
    process = _process(chain, call.body["processId"])
    if "run_id" not in chain:
        raise RefusalError(423, f"{chain['id']} has not run yet")
    if process["status"] not in statuses:
        wanted = " or ".join(statuses)
        raise RefusalError(
            423, f"the status of {process['id']} is {process['status']}, not {wanted}"
        )
    return str(chain["run_id"])


async def _locked_on_conflict(operation: Awaitable[object]) -> str:
    try:
        await operation
    except ConflictError as error:
        raise RefusalError(423, str(error)) from None
    return ""


def _shown(call: CoreCall, chain: dict[str, Json]) -> Json:
    processes = [_only(call, _PROCESS_FIELDS, process) for process in chain["processes"]]
    return _only(call, _CHAIN_FIELDS, chain | {"processes": processes})


def _only(call: CoreCall, setting: str, fields: dict[str, Json]) -> Json:
    wanted = call.settings.get(setting) or fields
    return {name: value for name, value in fields.items() if name in wanted}


# Chains and processes in Runnerty's words


def _names_of(project: Project, chain: Chain) -> dict[str, str]:
    try:
        exec_id = str(evaluate(chain.exec_id, GlobalScope(project, chain.zone)))
    except ExpressionError:
        exec_id = ""
    return {"uId": f"{chain.id}_main"} | ({"execId": exec_id} if exec_id else {})


async def _describe_chains(context: Context, only: str | None = None) -> list[dict[str, Json]]:
    project = context.project
    ids = [only] if only else [name for name in project.chains if name not in project.monitors]

    def query(connection: Connection) -> list[dict[str, Json]]:
        described = []
        for start in range(0, len(ids), _CHAINS_AT_A_TIME):
            some = ids[start : start + _CHAINS_AT_A_TIME]
            rows = running_or_last(connection, some)
            progress = history.read_progress(connection, project, list(rows.values()))
            for name in some:
                row = rows.get(name)
                run = history.describe_run(project, row) if row else None
                known = progress[row.seq] if row else Progress({}, [])
                described.append(_describe_chain(project, project.chains[name], run, known))
        return described

    return await context.store.read(query)


def _describe_chain(
    project: Project, chain: Chain, run: RunInfo | None, progress: Progress
) -> dict[str, Json]:
    processes = [
        _describe_process(one, one.status, one.attempts[-1] if one.attempts else None)
        for one in progress.processes
    ] or [
        _describe_process(describe_process(one), "pending", None)
        for one in chain.processes.values()
    ]
    written = project.secrets.mask_all(chain.document.get("custom_values", {}))
    status = run.status if run and run.status != "killed" else "pending"
    return {
        "id": chain.id,
        **_names_of(project, chain),
        "name": chain.name,
        "status": _STATUSES.get(status, "running"),
        **({"run_id": run.id} if run else {}),
        **({"reason": run.reason} if run and run.reason else {}),
        **_times(run),
        "custom_values": written | progress.values,
        "processes": processes,
    }


def _describe_process(
    process: ProcessInfo, status: str, last: AttemptInfo | None
) -> dict[str, Json]:
    return {
        "id": process.id,
        "name": process.name,
        "retries": process.retries,
        "status": _STATUSES.get(status, "running"),
        **_times(last),
    }


def _times(subject: RunInfo | AttemptInfo | None) -> dict[str, Json]:
    if subject is None:
        return {}
    times = {
        "started_at": subject.started_at,
        "ended_at": subject.ended_at,
        "duration_humanized": None if subject.seconds is None else humanized(subject.seconds),
    }
    return {key: value for key, value in times.items() if value is not None}
