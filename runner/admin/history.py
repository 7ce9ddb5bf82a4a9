"""What ran: runs, their processes and attempts, and their logs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any, get_args

from sqlalchemy import Connection, func, null, select

from runner.admin.context import Context
from runner.admin.finding import find_chain, find_run
from runner.engine.definitions import Definitions
from runner.engine.run_state import RunState
from runner.expressions.conditions import state_tests_in
from runner.expressions.values import Json
from runner.plan.model import Process, Project
from runner.sdk.errors import InvalidError, NotFoundError
from runner.store import tables
from runner.store.db.statements import columns_of, constant, fetch
from runner.store.queries import journal
from runner.store.queries.attempts import AttemptRow, select_attempts
from runner.store.queries.runs import RunRow, Status, select_runs
from runner.timing.instants import iso, iso_millis

STATUSES: tuple[str, ...] = get_args(Status)

_RUNS, _LOGS = tables.runs.c, tables.logs.c
_LOG_PAGE_BYTES = 2**21
_LOG_PAGE_CHUNKS = 1000
_PROCESS_STATUS = {
    "stop": "pending",
    "end": "success",
    "error": "failed",
    "bypassed": "ignored",
}


def moment(instant: float | None) -> str | None:
    return None if instant is None else iso_millis(instant)


def seconds(subject: RunRow | AttemptRow) -> float | None:
    started, ended = subject.started_at, subject.ended_at
    return round(max(0, ended - started), 3) if started and ended else None


def describe_run(project: Project, row: RunRow) -> dict[str, Json]:
    chain = project.chains.get(row.chain)
    waits_for = {"pause": "the chain is paused", "blocked": "waiting for a calendar or a pause"}
    return {
        "id": row.id,
        "chain": row.chain,
        "status": row.status,
        "trigger": row.trigger,
        "reason": waits_for.get(row.held or "", row.reason),
        "count": row.count,
        "scheduled_at": iso(row.scheduled_at, chain.zone if chain else project.zone),
        "created_at": moment(row.created_at),
        "started_at": moment(row.started_at),
        "ended_at": moment(row.ended_at),
        "seconds": seconds(row),
        "cause": row.cause,
        "parent_process": row.parent_process,
    }


def select_summaries(*conditions: Any) -> Any:
    """Runs without their inputs, which a listing does not show and which may be large."""
    columns = [null() if c is _RUNS.inputs else c for c in columns_of(tables.runs, RunRow)]
    return select(*columns).where(*conditions)


async def list_runs(
    context: Context,
    chain_id: str | None = None,
    *,
    status: str | None = None,
    parent: str | None = None,
    before: str | None = None,
    limit: int = 20,
    include_quiet: bool = False,
) -> list[dict[str, Json]]:
    """Newest first. `before` is the last run of the page before, `parent` a run with children."""
    project = context.project
    if status is not None and status not in STATUSES:
        raise InvalidError(f"unknown status {status!r}: use one of {', '.join(STATUSES)}")

    def query(connection: Connection) -> list[RunRow]:
        conditions: list[Any] = []
        if chain_id is not None:
            conditions.append(_RUNS.chain == chain_id)
            if connection.scalar(select(_RUNS.seq).where(*conditions).limit(1)) is None:
                find_chain(project, chain_id)  # a removed chain still has its history
        if parent is not None:
            conditions.append(_RUNS.parent == find_run(connection, parent).seq)
        if not conditions and not include_quiet and status in (None, "success", "skipped"):
            conditions.append(_RUNS.quiet == constant(0))
        if status is not None:
            # Each spelt so that a partial index serves it.
            conditions.append(_RUNS.status == status)
            if status in ("queued", "running"):
                conditions.append(_RUNS.ended_at.is_(None))
            elif status != "success":
                conditions.append(_RUNS.reason.is_not(None))
        if before is not None:
            conditions.append(_RUNS.seq < find_run(connection, before).seq)
        newest = select_summaries(*conditions).order_by(_RUNS.seq.desc()).limit(limit)
        return fetch(connection, RunRow, newest)

    return [describe_run(project, row) for row in await context.store.read(query)]


async def show_run(context: Context, run_id: str) -> dict[str, Json]:
    """A run with its values, its processes and their attempts, and a count of its children."""
    project = context.project

    def query(connection: Connection) -> dict[str, Json]:
        row = find_run(connection, run_id)
        progress = read_progress(connection, project, [row])[row.seq]
        counts = select(_RUNS.status, func.count()).where(_RUNS.parent == row.seq)
        parent = (
            fetch(connection, RunRow, select_runs(_RUNS.seq == row.parent)) if row.parent else []
        )
        return describe_run(project, row) | {
            "parent": parent[0].id if parent else None,
            "children": dict(connection.execute(counts.group_by("status")).all()),
            **progress,
        }

    return await context.store.read(query)


def read_progress(
    connection: Connection, project: Project, rows: Sequence[RunRow]
) -> dict[int, dict[str, Json]]:
    """`{values, processes}` by the `seq` of each run. Up to some hundreds at a time."""
    attempts, numbers, definitions = tables.attempts.c, [row.seq for row in rows], Definitions()
    runs = {
        row.seq: RunState(row, chain)
        for row in rows
        if (chain := definitions.find(project, row, lambda: connection))
    }
    for seq, entries in groupby(journal.read(connection, list(runs)), itemgetter(0)):
        runs[seq].replay(entry for _, entry in entries)
    tried: dict[tuple[int, str], list[AttemptRow]] = {}
    made = select_attempts(attempts.run.in_(numbers)).order_by(attempts.run, attempts.number)
    for attempt in fetch(connection, AttemptRow, made):
        tried.setdefault((attempt.run, attempt.process), []).append(attempt)

    def describe(run: RunState) -> dict[str, Json]:
        processes = () if "items" in run.inputs else run.chain.processes.values()
        return {
            "values": project.secrets.mask_all(_values(run)),
            "processes": [
                _describe_progress(run, process, tried.get((run.row.seq, process.id), []))
                for process in processes
            ],
        }

    return {
        seq: describe(runs[seq]) if seq in runs else {"values": {}, "processes": []}
        for seq in numbers
    }


def _values(run: RunState) -> dict[str, Json]:
    inputs = run.inputs
    item = {"item": inputs["item"][0]} if "item" in inputs else {}
    shared = {name: str(value)[:10_000] for name, value in run.shared.items()}
    return item | inputs.get("trigger", {}) | inputs.get("operator", {}) | shared


def describe_process(process: Process) -> dict[str, Json]:
    tests = dict.fromkeys(state_tests_in(process.condition))
    return {
        "id": process.id,
        "name": process.name,
        "executor": process.executor,
        "retries": process.retries.count,
        "depends_on": [{"process": test.process, "test": test.test} for test in tests],
    }


def _attempt_status(attempt: AttemptRow) -> str:
    """As people see it: a parked attempt is still running."""
    if attempt.is_parked:
        return "running"
    return "queued" if attempt.status == "held" else attempt.status


def _describe_progress(run: RunState, process: Process, tried: list[AttemptRow]) -> dict[str, Json]:
    state = run.progress.state(process.id)
    status = _PROCESS_STATUS.get(state, state)
    last = _attempt_status(tried[-1]) if tried else None
    if state == "running" and last == "queued":
        status = "queued"
    elif state == "error" and last == "killed":
        status = "killed"
    return describe_process(process) | {
        "status": status,
        "error": run.errors.get(process.id) if state == "error" else None,
        "attempts": [
            {
                "number": position,
                "status": _attempt_status(attempt),
                "due_at": moment(attempt.due_at),
                "started_at": moment(attempt.started_at),
                "ended_at": moment(attempt.ended_at),
                "seconds": seconds(attempt),
                "code": attempt.code,
                "error": attempt.error,
                "summary": attempt.summary,
                "worker_group": attempt.worker_group,
                "node": attempt.node,
            }
            for position, attempt in enumerate(tried, 1)
        ],
    }


@dataclass(frozen=True)
class LogChunk:
    seq: int
    process: str
    attempt: int
    """Tells the attempts of a run apart."""
    stream: str
    at: float
    data: bytes
    """Already masked. A character may be split between two chunks of one attempt and stream."""


@dataclass(frozen=True)
class LogPage:
    run_id: str
    chunks: list[LogChunk]
    after: int
    """Pass it to get the next page."""
    has_more: bool
    """The next page is there already."""
    is_complete: bool
    """The run has ended and this is its last page."""
    skipped_bytes: int = 0
    """What `tail_bytes` left out."""


async def read_log(
    context: Context,
    run_id: str,
    *,
    after: int = 0,
    process: str | None = None,
    tail_bytes: int | None = None,
) -> LogPage:
    """About 2 MB of a run's log. `tail_bytes` skips ahead to roughly that much before its end."""

    def query(connection: Connection) -> LogPage:
        row, attempts = find_run(connection, run_id), tables.attempts.c
        joined = (attempts.run == _LOGS.run) & (attempts.number == _LOGS.attempt)
        conditions = [_LOGS.run == row.seq, joined]
        if process is not None:
            conditions.append(attempts.process == process)
            chain = None if after else Definitions().find(context.project, row, lambda: connection)
            if chain and process not in chain.processes:
                raise NotFoundError(f"run {row.id} has no process {process!r}")
        sizes = select(_LOGS.seq, func.length(_LOGS.data)).where(*conditions)
        start, skipped = after, 0
        if tail_bytes is not None:
            backwards = sizes.where(_LOGS.seq > after).order_by(_LOGS.seq.desc())
            newest = connection.execute(backwards).all()
            start = _last_within(newest, tail_bytes, after + 1) - 1
            skipped = sum(size for seq, size in newest if seq <= start)
        following = sizes.where(_LOGS.seq > start).order_by(_LOGS.seq).limit(_LOG_PAGE_CHUNKS + 1)
        found = connection.execute(following).all()
        end = _last_within(found[:_LOG_PAGE_CHUNKS], _LOG_PAGE_BYTES, start)
        columns = _LOGS.seq, attempts.process, _LOGS.attempt, _LOGS.stream, _LOGS.at, _LOGS.data
        page = select(*columns).where(*conditions, _LOGS.seq > start, _LOGS.seq <= end)
        has_more = bool(found) and found[-1][0] > end
        chunks = fetch(connection, LogChunk, page.order_by(_LOGS.seq))
        is_complete = row.ended_at is not None and not has_more
        return LogPage(row.id, chunks, end, has_more, is_complete, skipped)

    return await context.store.read(query)


def _last_within(sizes: Any, budget: int, if_none: int) -> int:
    """The number of the chunk at which a budget of bytes is used up."""
    last = if_none
    for last, size in sizes:  # noqa: B007
        budget -= size
        if budget <= 0:
            break
    return last
