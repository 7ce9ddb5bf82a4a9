"""Monitors: how each endpoint stands, and its checks."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias, get_args

from runner.admin import chains
from runner.admin.context import Context
from runner.admin.lookup import find_monitor
from runner.expressions.values import Json
from runner.plan.model import Project
from runner.sdk.api import CheckInfo, IsoTime
from runner.sdk.errors import InvalidError
from runner.store.db.connect import Connection
from runner.store.queries import chain_status, history
from runner.store.queries.counters import ChainRow
from runner.store.queries.history import Outcome
from runner.timing.instants import iso_millis

State: TypeAlias = Literal["down", "up", "unknown", "paused"]
STATES: tuple[State, ...] = get_args(State)

_STATE_AFTER: dict[str | None, State] = {"success": "up", "failed": "down"}


@dataclass
class MonitorInfo:
    """A monitor with the outcome of its last check."""

    id: str
    name: str
    description: str
    endpoint: str
    method: str
    schedule: str
    stored: bool
    state: State
    uptime: Annotated[float, ("minimum", 0), ("maximum", 1)] | None
    checks: int
    checked_at: IsoTime | None
    latency_ms: float | None
    code: int | None
    error: str | None
    summary: Annotated[str, "The start of the reply."] | None


@dataclass
class MonitorPage:
    """A page of monitors. `counts` is taken before the filter by state."""

    total: int
    counts: Annotated[dict[str, int], "By state."]
    monitors: list[MonitorInfo]


@dataclass
class MonitorDetails(MonitorInfo):
    """A monitor with its masked document and the time of its next check."""

    document: dict[str, Json]
    next_run: IsoTime | None


async def list_monitors(
    context: Context,
    *,
    search: str = "",
    state: str | None = None,
    offset: int = 0,
    limit: int | None = None,
) -> MonitorPage:
    """Return monitors, those that are down first."""
    project = context.project
    if state is not None and state not in STATES:
        raise InvalidError(f"unknown state {state!r}: use one of {', '.join(STATES)}")

    def query(connection: Connection) -> MonitorPage:
        rows = chain_status.last_statuses(connection)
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
        page = _describe(connection, project, names[offset:][:limit])
        return MonitorPage(len(names), {name: counts[name] for name in STATES}, page)

    return await context.store.read(query)


async def show_monitor(context: Context, monitor_id: str) -> MonitorDetails:
    """Return one monitor in full."""
    project = context.project
    find_monitor(project, monitor_id)
    chain = await chains.show_chain(context, monitor_id, history=0)
    (listed,) = await context.store.read(lambda c: _describe(c, project, [monitor_id]))
    return MonitorDetails(**vars(listed), document=chain.document, next_run=chain.next_run)


async def list_checks(
    context: Context, monitor_id: str, *, offset: int = 0, limit: int = 100
) -> list[CheckInfo]:
    """Return a monitor's checks, newest first. One that was retried shows its last attempt."""
    find_monitor(context.project, monitor_id)

    def query(connection: Connection) -> list[CheckInfo]:
        # Earlier checks are those of a removed monitor that had the same id.
        since = chain_status.stored_at(connection, [monitor_id]).get(monitor_id, 0)
        runs = history.finished(connection, monitor_id, since, offset, limit)
        outcomes = history.outcomes(connection, list(runs))
        return [_check(run_id, outcomes[seq]) for seq, run_id in runs.items() if seq in outcomes]

    return await context.store.read(query)


def _state(paused_at: float | None, last_status: str | None) -> State:
    return "paused" if paused_at is not None else _STATE_AFTER.get(last_status, "unknown")


def _latency_ms(outcome: Outcome) -> float:
    return round(max(0, outcome.ended_at - outcome.started_at) * 1000, 1)


def _check(run_id: str, outcome: Outcome) -> CheckInfo:
    return CheckInfo(
        run_id=run_id,
        at=iso_millis(outcome.started_at),
        ok=outcome.error is None,
        code=outcome.code,
        latency_ms=_latency_ms(outcome),
        summary=outcome.summary,
        error=outcome.error,
    )


def _describe(connection: Connection, project: Project, ids: list[str]) -> list[MonitorInfo]:
    rows = chain_status.rows(connection, ids)
    outcomes = history.last_outcomes(connection, [row.last_run for row in rows if row.last_run])

    def describe(row: ChainRow) -> MonitorInfo:
        monitor, chain = project.monitors[row.id], project.chains[row.id]
        last, total = outcomes.get(row.last_run), row.successes + row.failures
        return MonitorInfo(
            id=row.id,
            name=chain.name,
            description=chain.description,
            endpoint=project.secrets.mask(monitor["endpoint"]),
            method=monitor["method"].upper(),
            schedule=monitor["schedule"],
            stored=row.id in project.stored_ids,
            state=_state(row.paused_at, row.last_status),
            uptime=row.successes / total if total else None,
            checks=total,
            checked_at=iso_millis(last.started_at) if last else None,
            latency_ms=_latency_ms(last) if last else None,
            code=last.code if last else None,
            error=last.error if last else None,
            summary=last.summary if last else None,
        )

    return list(map(describe, rows))
