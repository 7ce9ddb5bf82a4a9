"""Runnerty's REST API, under `basePath`. A chain there is what its latest run is here."""

from collections.abc import Awaitable
from contextlib import suppress

from starlette.responses import JSONResponse, Response

from runner.admin import control, history
from runner.admin.finding import find_chain
from runner.engine.admit import ManualRun
from runner.expressions.values import Json
from runner.plan.problems import unknown
from runner.sdk import schema as s
from runner.sdk.errors import ConflictError, NotFoundError
from runner.servers.errors import RefusalError
from runner.web.api import shapes
from runner.web.api.absorbed.runnerty_views import describe_chains, names_of
from runner.web.api.calls import Call
from runner.web.api.health import check_health
from runner.web.api.routing import Family

RUNNERTY = Family(
    "Runnerty",
    None,
    lambda status, message: {"message": "Unauthorized" if status == 401 else message},
    is_lenient=True,
)

_CHAIN_FIELDS = "chainsFieldsResponse"
_PROCESS_FIELDS = "processFieldsResponse"
_MAX_STOPPED = 10_000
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
async def runnerty_health(call: Call) -> Json:
    return await check_health(call)


@RUNNERTY.route(
    "POST /auth",
    "Log in",
    is_open=True,
    body=s.record({"user": s.text(), "password": s.text()}),
    answer=shapes.shape(
        success=shapes.BOOLEAN, message=shapes.TEXT, token=shapes.optional(shapes.TEXT)
    ),
)
async def runnerty_log_in(call: Call) -> Json:
    user, password = call.body.get("user", ""), call.body.get("password", "")
    if login := await call.services.gate.log_in(user, password, call.address):
        return JSONResponse({"success": True, "message": "Logged in.", "token": login[0]})
    return {"success": False, "message": "Authentication failed."}


@RUNNERTY.route("GET /chains", "Every chain", is_long=True)
async def runnerty_chains(call: Call) -> Json:
    return [_shown(call, chain) for chain in await describe_chains(call.context)]


@RUNNERTY.route(
    "GET /chains/status/{status}", "The chains that are stop, running, end or error", is_long=True
)
async def runnerty_chains_by_status(call: Call) -> Json:
    chains = await describe_chains(call.context)
    return [_shown(call, chain) for chain in chains if chain["status"] == call.path["status"]]


@RUNNERTY.route("GET /chain/{id}/{uid}", "A chain")
async def runnerty_chain(call: Call) -> Json:
    return _shown(call, await _chain(call, call.path["id"], call.path["uid"]))


@RUNNERTY.route("GET /processes/{id}/{uid}", "A chain's processes")
async def runnerty_processes(call: Call) -> Json:
    chain = await _chain(call, call.path["id"], call.path["uid"])
    return [_only(call, _PROCESS_FIELDS, process) for process in chain["processes"]]


@RUNNERTY.route("GET /process/{id}/{uid}/{process}", "A process")
async def runnerty_process(call: Call) -> Json:
    chain = await _chain(call, call.path["id"], call.path["uid"])
    return _only(call, _PROCESS_FIELDS, _process(chain, call.path["process"]))


@RUNNERTY.route("POST /chain/forceStart/{id}", "Queue a run", body=_START, media_type="text/plain")
async def runnerty_start(call: Call) -> Json:
    given = call.body.get
    asked = ManualRun(given("custom_values"), given("input") or None, given("processId") or None)
    await control.start(call.context, call.path["id"], asked)
    return Response()


@RUNNERTY.route("POST /chain/stop/{id}/{uid}", "Kill its running runs")
async def runnerty_stop(call: Call) -> Json:
    chain = await _chain(call, call.path["id"], call.path["uid"])
    for run in await history.list_runs(
        call.context, chain["id"], status="running", limit=_MAX_STOPPED
    ):
        with suppress(ConflictError):  # it ended meanwhile
            await control.kill(call.context, run["id"])
    return ""


@RUNNERTY.route("POST /process/retry", "Resume the run in which it failed", body=_PROCESS)
async def runnerty_retry_process(call: Call) -> Json:
    run_id = await _run_with_process(call, "error")
    return await _locked_on_conflict(control.resume(call.context, run_id))


@RUNNERTY.route("POST /process/end", "Count it as succeeded without running it", body=_PROCESS)
async def runnerty_end_process(call: Call) -> Json:
    run_id = await _run_with_process(call, "stop", "error")
    go_on = call.body.get("continueChain") in (True, "true")
    ending = control.end_process(call.context, run_id, call.body["processId"], go_on=go_on)
    return await _locked_on_conflict(ending)


@RUNNERTY.route("POST /process/kill", "Kill a running process", body=_PROCESS)
async def runnerty_kill_process(call: Call) -> Json:
    run_id = await _run_with_process(call, "running")
    killing = control.kill_process(call.context, run_id, call.body["processId"])
    return await _locked_on_conflict(killing)


async def _chain(call: Call, chain_id: str, uid: str | None) -> dict[str, Json]:
    project = call.context.project
    names = names_of(project, find_chain(project, chain_id)).values()
    if uid and uid not in names:
        raise NotFoundError(unknown(f"uid of {chain_id}", uid, names))
    return (await describe_chains(call.context, chain_id))[0]


def _process(chain: Json, process_id: str) -> Json:
    processes = {process["id"]: process for process in chain["processes"]}
    if process_id not in processes:
        raise NotFoundError(unknown("process", process_id, processes))
    return processes[process_id]


async def _run_with_process(call: Call, *statuses: str) -> str:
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


def _shown(call: Call, chain: dict[str, Json]) -> Json:
    processes = [_only(call, _PROCESS_FIELDS, process) for process in chain["processes"]]
    return _only(call, _CHAIN_FIELDS, chain | {"processes": processes})


def _only(call: Call, setting: str, fields: dict[str, Json]) -> Json:
    wanted = call.settings.get(setting) or fields
    return {name: value for name, value in fields.items() if name in wanted}
