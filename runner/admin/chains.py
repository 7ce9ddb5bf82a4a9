"""The chains, each with how it stands."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence

from sqlalchemy import Connection, bindparam, case, select

from runner.admin.context import Context
from runner.admin.finding import find_chain
from runner.admin.history import describe_process, describe_run, moment, select_summaries
from runner.expressions.values import Json
from runner.plan.model import Chain, Project
from runner.plan.timetables import next_firing
from runner.sdk.errors import InvalidError
from runner.store import tables
from runner.store.db.statements import columns_of, fetch
from runner.store.queries.counters import ChainRow
from runner.store.queries.runs import RunRow, is_unfinished, select_runs
from runner.timing.instants import iso

STATES = ("paused", "running", "queued", "failed", "idle")
"""The first that applies. `failed` means that its last run failed."""

_RUNS, _CHAINS = tables.runs.c, tables.chains.c
_MAX_LOOKED_UP_BY_NUMBER = 500
# `state_of` in SQL, so that a page of a large plan does not read every chain's row.
_STATE = case(
    (_CHAINS.paused_at.is_not(None), "paused"),
    (_CHAINS.running > 0, "running"),
    (_CHAINS.queued > 0, "queued"),
    (_CHAINS.last_status == "failed", "failed"),
)
_NOT_IDLE = select(_CHAINS.id, _STATE).where(_STATE.is_not(None))


def state_of(row: ChainRow) -> str:
    applies = row.paused_at is not None, row.running, row.queued, row.last_status == "failed", True
    return next(state for state, holds in zip(STATES, applies, strict=True) if holds)


def read_rows(connection: Connection, chain_ids: Sequence[str]) -> list[ChainRow]:
    """In that order. A chain that has no row yet gets an empty one."""
    query = select(*columns_of(tables.chains, ChainRow))
    if len(chain_ids) <= _MAX_LOOKED_UP_BY_NUMBER:
        query = query.where(_CHAINS.id.in_(chain_ids))
    rows = {row.id: row for row in fetch(connection, ChainRow, query)}
    return [rows.get(name) or ChainRow(name) for name in chain_ids]


def matches(chain: Chain, search: str) -> bool:
    return search.casefold() in f"{chain.id}\n{chain.name}\n{chain.description}".casefold()


async def list_chains(
    context: Context,
    *,
    search: str = "",
    state: str | None = None,
    offset: int = 0,
    limit: int | None = None,
    history: int = 0,
    with_monitors: bool = True,
) -> dict[str, Json]:
    """`{total, counts, chains}`, in the plan's order. `counts` is by state, before that filter."""
    project = context.project
    if state is not None and state not in STATES:
        raise InvalidError(f"unknown state {state!r}: use one of {', '.join(STATES)}")

    def query(connection: Connection) -> dict[str, Json]:
        states = dict(connection.execute(_NOT_IDLE).all())
        found = [
            chain.id
            for chain in project.chains.values()
            if (with_monitors or chain.id not in project.monitors)
            and (not search or matches(chain, search))
        ]
        counts = Counter(states.get(name, "idle") for name in found)
        found = [name for name in found if states.get(name, "idle") == state] if state else found
        page = read_rows(connection, found[offset:][:limit])
        return {
            "total": len(found),
            "counts": {name: counts[name] for name in STATES},
            "chains": _describe(connection, project, page, history),
        }

    return await context.store.read(query)


async def show_chain(context: Context, chain_id: str, *, history: int = 20) -> dict[str, Json]:
    """Adds its processes, the chains that it is linked to, and its document with secrets masked."""
    project = context.project
    chain = find_chain(project, chain_id)

    def query(connection: Connection) -> dict[str, Json]:
        return _describe(connection, project, read_rows(connection, [chain_id]), history)[0]

    place = project.places[chain_id]
    followers = [
        {"chain": follower.id, "process": cause.process}
        for cause, chains in project.followers.items()
        for follower in (chains if cause.chain == chain_id else ())
    ]
    return await context.store.read(query) | {
        "file": None if chain_id in project.stored_ids else place.source.name,
        "iterable": chain.iterable,
        "processes": [describe_process(process) for process in chain.processes.values()],
        "depends_on": [{"chain": cause.chain, "process": cause.process} for cause in chain.causes],
        "followers": followers,
        "document": project.secrets.mask_all(place.value()),
    }


def latest_runs(connection: Connection, chain_ids: Sequence[str]) -> dict[str, RunRow]:
    """Each chain's newest running run, or else the one that ended last."""
    ended = select_runs(_RUNS.seq.in_(select(_CHAINS.last_run).where(_CHAINS.id.in_(chain_ids))))
    running = select_runs(*is_unfinished("running"), _RUNS.chain.in_(chain_ids))
    rows = fetch(connection, RunRow, ended) + fetch(connection, RunRow, running)
    # An iterable chain's items are runs of the same chain, and hold its processes.
    return {row.chain: row for row in sorted(rows, key=lambda r: (r.ended_at is None, r.seq))}


def _describe(
    connection: Connection, project: Project, page: list[ChainRow], history: int
) -> list[dict[str, Json]]:
    now, last_runs = time.time(), _runs_by_number(connection, (row.last_run for row in page))
    recent = select_summaries(_RUNS.chain == bindparam("chain"), _RUNS.status != "queued")
    recent = recent.order_by(_RUNS.seq.desc()).limit(history)
    described = []
    for row in page:
        chain, last = project.chains[row.id], last_runs.get(row.last_run)
        upcoming = None if row.paused_at else next_firing(project, chain.id, now)
        one = {
            "id": chain.id,
            "name": chain.name,
            "description": chain.description,
            "kind": "monitor" if chain.id in project.monitors else "chain",
            "stored": chain.id in project.stored_ids,
            "state": state_of(row),
            "paused": row.paused_at is not None,
            "paused_at": moment(row.paused_at),
            "unpaused_at": moment(row.unpaused_at),
            "running": row.running,
            "queued": row.queued,
            "successes": row.successes,
            "failures": row.failures,
            "timezone": str(chain.zone),
            "triggers": [
                {
                    "id": e.id,
                    "type": e.type,
                    "description": project.secrets.mask(e.trigger.describe()),
                }
                for e in project.triggers[chain.id]
            ],
            "after": [cause.chain for cause in chain.causes],
            "next_run": upcoming and iso(upcoming, chain.zone),
            "last_run": last and describe_run(project, last),
        }
        if history:
            rows = connection.execute(recent, {"chain": chain.id}).all()
            one["recent"] = [describe_run(project, RunRow(*tuple(found))) for found in rows]
        described.append(one)
    return described


def _runs_by_number(
    connection: Connection, numbers: Iterable[int | None]
) -> dict[int | None, RunRow]:
    wanted: Json = [number for number in numbers if number is not None]
    if len(wanted) > _MAX_LOOKED_UP_BY_NUMBER:
        wanted = select(_CHAINS.last_run)
    return {
        row.seq: row for row in fetch(connection, RunRow, select_summaries(_RUNS.seq.in_(wanted)))
    }
