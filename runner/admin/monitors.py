"""Monitors: how each endpoint stands, and its checks."""

from collections import Counter

from sqlalchemy import Connection, select

from runner.admin import chains
from runner.admin.context import Context
from runner.admin.history import moment
from runner.expressions.values import Json
from runner.plan.model import Project
from runner.plan.problems import unknown
from runner.sdk.errors import InvalidError, NotFoundError
from runner.store import tables
from runner.store.queries.counters import ChainRow

STATES = ("down", "up", "unknown", "paused")

_RUNS, _ATTEMPTS = tables.runs.c, tables.attempts.c
_MAX_LOOKED_UP_BY_NUMBER = 500


def _state(paused_at: float | None, last_status: str | None) -> str:
    if paused_at is not None:
        return "paused"
    return {"success": "up", "failed": "down"}.get(last_status or "", "unknown")


async def list_monitors(
    context: Context,
    *,
    search: str = "",
    state: str | None = None,
    offset: int = 0,
    limit: int | None = None,
) -> dict[str, Json]:
    """`{total, counts, monitors}`, down ones first. `counts` is before the state filter."""
    project = context.project
    if state is not None and state not in STATES:
        raise InvalidError(f"unknown state {state!r}: use one of {', '.join(STATES)}")

    def query(connection: Connection) -> dict[str, Json]:
        columns = tables.chains.c
        rows = connection.execute(select(columns.id, columns.paused_at, columns.last_status))
        states = {name: _state(paused_at, last_status) for name, paused_at, last_status in rows}
        found = {
            name: states.get(name, "unknown")
            for name, monitor in project.monitors.items()
            if not search
            or chains.matches(project.chains[name], search)
            or search.casefold() in project.secrets.mask(monitor["endpoint"]).casefold()
        }
        counts = Counter(found.values())
        names = [name for name in found if state in (None, found[name])]
        names.sort(key=lambda name: found[name] != "down")
        page = chains.read_rows(connection, names[offset:][:limit])
        return {
            "total": len(names),
            "counts": {name: counts[name] for name in STATES},
            "monitors": _describe(connection, project, page),
        }

    return await context.store.read(query)


async def show_monitor(context: Context, monitor_id: str) -> dict[str, Json]:
    project = _having(context, monitor_id)

    def query(connection: Connection) -> dict[str, Json]:
        return _describe(connection, project, chains.read_rows(connection, [monitor_id]))[0]

    as_chain = await chains.show_chain(context, monitor_id, history=0)
    return await context.store.read(query) | {
        key: as_chain[key] for key in ("document", "next_run")
    }


async def list_checks(
    context: Context, monitor_id: str, *, offset: int = 0, limit: int = 100
) -> list[dict[str, Json]]:
    """Newest first. A check that was tried again shows its last attempt."""
    _having(context, monitor_id)

    def query(connection: Connection) -> list[dict[str, Json]]:
        ended = select(_RUNS.seq, _RUNS.id).where(
            _RUNS.chain == monitor_id, _RUNS.status.in_(("success", "failed"))
        )
        page = ended.order_by(_RUNS.seq.desc()).offset(offset).limit(limit)
        runs = connection.execute(page).all()
        checks = _checks(connection, [run.seq for run in runs])
        return [{"run_id": run.id} | checks[run.seq] for run in runs if run.seq in checks]

    return await context.store.read(query)


def _having(context: Context, monitor_id: str) -> Project:
    project = context.project
    if monitor_id not in project.monitors:
        raise NotFoundError(unknown("monitor", monitor_id, project.monitors))
    return project


def _checks(connection: Connection, runs: Json) -> dict[int | None, dict[str, Json]]:
    columns = (
        _ATTEMPTS[name] for name in ("run", "started_at", "ended_at", "code", "summary", "error")
    )
    query = (
        select(*columns).where(_ATTEMPTS.run.in_(runs)).order_by(_ATTEMPTS.run, _ATTEMPTS.number)
    )
    return {
        run: {
            "at": moment(started),
            "ok": error is None,
            "code": code,
            "latency_ms": round(max(0, ended - started) * 1000, 1),
            "summary": summary,
            "error": error,
        }
        for run, started, ended, code, summary, error in connection.execute(query)
        if started and ended
    }


def _describe(
    connection: Connection, project: Project, page: list[ChainRow]
) -> list[dict[str, Json]]:
    last_runs = [row.last_run for row in page if row.last_run]
    is_long = len(last_runs) > _MAX_LOOKED_UP_BY_NUMBER
    checks = _checks(connection, select(tables.chains.c.last_run) if is_long else last_runs)
    described = []
    for row in page:
        monitor, chain, last = (
            project.monitors[row.id],
            project.chains[row.id],
            checks.get(row.last_run, {}),
        )
        total = row.successes + row.failures
        described.append(
            {
                "id": row.id,
                "name": chain.name,
                "description": chain.description,
                "endpoint": project.secrets.mask(monitor["endpoint"]),
                "method": monitor["method"].upper(),
                "schedule": monitor["schedule"],
                "stored": row.id in project.stored_ids,
                "state": _state(row.paused_at, row.last_status),
                "uptime": row.successes / total if total else None,
                "checks": total,
                "checked_at": last.get("at"),
                **{key: last.get(key) for key in ("latency_ms", "code", "error", "summary")},
            }
        )
    return described
