"""Chains and processes in Runnerty's words."""

from sqlalchemy import Connection

from runner.admin import history
from runner.admin.chains import latest_runs
from runner.admin.context import Context
from runner.expressions.template import evaluate
from runner.expressions.values import ExpressionError, Json
from runner.plan.model import Chain, Project
from runner.plan.values.scopes import GlobalScope
from runner.store.queries.runs import RunRow
from runner.timing.durations import humanized

_CHAINS_AT_A_TIME = 500
_STATUSES = {
    "success": "end",
    "failed": "error",
    "killed": "error",
    "pending": "stop",
    "ignored": "ignored",
}


def names_of(project: Project, chain: Chain) -> dict[str, str]:
    try:
        exec_id = str(evaluate(chain.exec_id, GlobalScope(project, chain.zone)))
    except ExpressionError:
        exec_id = ""
    return {"uId": f"{chain.id}_main"} | ({"execId": exec_id} if exec_id else {})


async def describe_chains(context: Context, only: str | None = None) -> list[dict[str, Json]]:
    project = context.project
    ids = [only] if only else [name for name in project.chains if name not in project.monitors]

    def query(connection: Connection) -> list[dict[str, Json]]:
        described = []
        for start in range(0, len(ids), _CHAINS_AT_A_TIME):
            some = ids[start : start + _CHAINS_AT_A_TIME]
            runs = latest_runs(connection, some)
            progress = history.read_progress(connection, project, list(runs.values()))
            for name in some:
                run = runs.get(name)
                known = progress[run.seq] if run else {"values": {}, "processes": []}
                described.append(_chain(project, project.chains[name], run, known))
        return described

    return await context.store.read(query)


def _chain(project: Project, chain: Chain, run: RunRow | None, progress: Json) -> dict[str, Json]:
    never_run = (
        {**history.describe_process(p), "status": "pending"} for p in chain.processes.values()
    )
    written = project.secrets.mask_all(chain.document.get("custom_values", {}))
    latest = history.describe_run(project, run) if run else {"status": "pending"}
    return {
        "id": chain.id,
        **names_of(project, chain),
        "name": chain.name,
        "status": "stop" if latest["status"] == "killed" else _status(latest),
        **({"run_id": run.id} if run else {}),
        **_times(latest),
        "custom_values": written | progress["values"],
        "processes": [_process(process) for process in progress["processes"] or never_run],
    }


def _process(process: Json) -> dict[str, Json]:
    kept = {key: process[key] for key in ("id", "name", "retries")}
    return kept | {"status": _status(process)} | _times((process.get("attempts") or [{}])[-1])


def _status(subject: Json) -> str:
    return _STATUSES.get(subject["status"], "running")


def _times(subject: Json) -> dict[str, Json]:
    times = {key: subject[key] for key in ("started_at", "ended_at") if subject.get(key)}
    seconds = subject.get("seconds")
    return times if seconds is None else times | {"duration_humanized": humanized(seconds)}
