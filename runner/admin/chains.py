"""The chains, each with how it stands."""

import time
from dataclasses import dataclass, field
from typing import Annotated, Literal, TypeAlias, get_args

from runner.admin import documents
from runner.admin.context import Context
from runner.admin.history import describe_run
from runner.admin.lookup import find_chain
from runner.admin.processes import ProcessInfo, describe_process
from runner.admin.results import OPTIONAL, iso_or_none
from runner.expressions.secrets import is_secret_name
from runner.expressions.values import Json
from runner.plan.chain_parameters import Parameter
from runner.plan.model import Chain, Project, TriggerEntry
from runner.plan.timetables import next_firing
from runner.sdk.api import IsoTime, RunInfo
from runner.sdk.errors import InvalidError
from runner.store.db.connect import Connection
from runner.store.queries import chain_status, sources
from runner.store.queries.counters import ChainRow
from runner.store.queries.history import last_runs, recent_of_each
from runner.timing.instants import iso

State: TypeAlias = Literal["paused", "running", "queued", "failed", "idle"]
"""A chain is in the first state that applies. `failed` means that its last run failed."""
STATES: tuple[State, ...] = get_args(State)

_REVEALING = ("default", "examples", "enum", "const")


@dataclass
class TriggerInfo:
    """One of a chain's triggers."""

    id: str
    type: str
    description: str
    timezone: Annotated[str, "That of a schedule."] | None
    down_since: IsoTime | None
    problem: Annotated[str, "Why its source is down."] | None


@dataclass
class ChainInfo:
    """A chain as a listing shows it."""

    id: str
    name: str
    description: str
    kind: Literal["chain", "monitor"]
    stored: bool
    state: State
    paused: bool
    paused_at: IsoTime | None
    paused_until: IsoTime | None
    unpaused_at: IsoTime | None
    running: int
    queued: int
    successes: int
    failures: int
    timezone: str
    triggers: list[TriggerInfo]
    after: list[str]
    called_by: list[str]
    next_run: IsoTime | None
    last_run: RunInfo | None
    recent: list[RunInfo] | None = field(default=None, metadata=OPTIONAL)


@dataclass
class ChainPage:
    """A page of chains. `found` and `counts` are taken before the filter by state."""

    total: int
    found: int
    counts: Annotated[dict[str, int], "By state. Any whose last run failed is `failed` too."]
    chains: list[ChainInfo]


@dataclass
class ChainLink:
    """A chain, or one process of it, whose end starts another chain."""

    chain: str
    process: str | None


@dataclass
class ParameterInfo:
    """A value that a run of the chain is started with."""

    name: str
    required: bool
    schema: Annotated[dict[str, Json], "Its JSON Schema. A secret's default is left out."]


@dataclass(kw_only=True)
class ChainDetails(ChainInfo):
    """A chain with its processes, the chains that it is linked to, and its masked document."""

    file: str | None
    iterable: str | None
    overlap: str | None
    max_concurrent_runs: int
    parameters: list[ParameterInfo]
    processes: list[ProcessInfo]
    depends_on: list[ChainLink]
    followers: list[ChainLink]
    document: dict[str, Json]


def state_of(row: ChainRow) -> State:
    """Return a chain's state. `chain_status.states` says the same in SQL."""
    if row.paused_at is not None:
        return "paused"
    if row.running:
        return "running"
    if row.queued:
        return "queued"
    return "failed" if row.last_status == "failed" else "idle"


def matches(chain: Chain, search: str) -> bool:
    """Return whether a text occurs in a chain's id, name or description, in any case."""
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
) -> ChainPage:
    """Return chains in the plan's order, each with up to `history` recent runs."""
    project = context.project
    if state is not None and state not in STATES:
        raise InvalidError(f"unknown state {state!r}: use one of {', '.join(STATES)}")

    def query(connection: Connection) -> ChainPage:
        states, failing = chain_status.states(connection), chain_status.failing(connection)
        found = [
            chain.id
            for chain in project.chains.values()
            if (with_monitors or chain.id not in project.monitors)
            and (not search or matches(chain, search))
        ]
        by_state: dict[str, list[str]] = {name: [] for name in STATES}
        for name in found:
            by_state[states.get(name, "idle")].append(name)
        by_state["failed"] = [name for name in found if name in failing]
        wanted = by_state[state] if state else found
        page = _describe(connection, project, wanted[offset:][:limit], history)
        counts = {name: len(ids) for name, ids in by_state.items()}
        return ChainPage(len(wanted), len(found), counts, page)

    return await context.store.read(query)


async def show_chain(context: Context, chain_id: str, *, history: int = 20) -> ChainDetails:
    """Return one chain in full."""
    project = context.project
    chain = find_chain(project, chain_id)
    (listed,) = await context.store.read(lambda c: _describe(c, project, [chain_id], history))
    place = project.places[chain_id]
    return ChainDetails(
        **vars(listed),
        file=None if chain_id in project.stored_ids else place.source.name,
        iterable=chain.iterable,
        overlap=chain.overlap,
        max_concurrent_runs=chain.max_concurrent_runs,
        parameters=[_describe_parameter(*one) for one in chain.parameters.items()],
        processes=[describe_process(process) for process in chain.processes.values()],
        depends_on=[ChainLink(cause.chain, cause.process) for cause in chain.causes],
        followers=[
            ChainLink(follower.id, cause.process)
            for cause, chains in project.followers.items()
            for follower in (chains if cause.chain == chain_id else ())
        ],
        document=documents.masked(project.secrets, place.value()),
    )


def _callers(project: Project) -> dict[str, dict[str, None]]:
    """Return the chains that call each chain."""
    found: dict[str, dict[str, None]] = {}
    for chain in project.chains.values():
        for process in chain.processes.values() if chain.children else ():
            if process.call:
                found.setdefault(process.call, {})[chain.id] = None
    return found


def _describe_parameter(name: str, parameter: Parameter) -> ParameterInfo:
    schema = dict(parameter.schema)
    if parameter.is_secret or is_secret_name(name):
        schema = {k: v for k, v in schema.items() if k not in _REVEALING} | {"secret": True}
    return ParameterInfo(name, parameter.is_required, schema)


def _describe(
    connection: Connection, project: Project, chain_ids: list[str], history: int
) -> list[ChainInfo]:
    now, mask, rows = time.time(), project.secrets.mask, chain_status.rows(connection, chain_ids)
    last_by_number = last_runs(connection, [row.last_run for row in rows if row.last_run])
    callers = _callers(project)
    outages = sources.down(connection, project.triggers)

    def describe_trigger(entry: TriggerEntry) -> TriggerInfo:
        since, problem = outages.get((entry.chain, entry.key), (None, None))
        zone = str(entry.zone) if entry.trigger.is_timed else None
        description = mask(entry.trigger.describe())
        return TriggerInfo(entry.id, entry.type, description, zone, iso_or_none(since), problem)

    def describe(row: ChainRow) -> ChainInfo:
        chain, last = project.chains[row.id], last_by_number.get(row.last_run)
        since = row.paused_until if row.paused_at else now
        upcoming = None if since is None else next_firing(project, chain.id, max(since, now))
        return ChainInfo(  # by position, which is quicker in a long listing
            chain.id,
            chain.name,
            chain.description,
            "monitor" if chain.id in project.monitors else "chain",
            chain.id in project.stored_ids,
            state_of(row),
            row.paused_at is not None,
            iso_or_none(row.paused_at),
            iso_or_none(row.paused_until),
            iso_or_none(row.unpaused_at),
            row.running,
            row.queued,
            row.successes,
            row.failures,
            str(chain.zone),
            list(map(describe_trigger, project.triggers[row.id])),
            [cause.chain for cause in chain.causes],
            list(callers.get(chain.id, ())),
            iso(upcoming, chain.zone) if upcoming else None,
            describe_run(project, last) if last else None,
        )

    described = list(map(describe, rows))
    if history:
        for one, runs in zip(
            described, recent_of_each(connection, chain_ids, history), strict=True
        ):
            one.recent = [describe_run(project, run) for run in runs]
    return described
