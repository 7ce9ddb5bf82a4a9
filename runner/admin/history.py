"""What ran: runs, with their processes and attempts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Annotated, NamedTuple, get_args

from runner.admin.context import Context
from runner.admin.lookup import find_chain, find_run
from runner.admin.results import iso_or_none
from runner.engine.definitions import Definitions
from runner.engine.run_state import RunState
from runner.expressions.conditions import state_tests_in
from runner.expressions.values import Json
from runner.plan.model import Process, Project
from runner.sdk.api import IsoTime, RunInfo
from runner.sdk.errors import InvalidError
from runner.store.db.connect import Connection
from runner.store.queries import history, journal
from runner.store.queries.attempts import NEVER, AttemptRow
from runner.store.queries.runs import RunRow, Status
from runner.timing.instants import iso, iso_millis

STATUSES: tuple[str, ...] = get_args(Status)

_HOLD_REASONS = {"pause": "the chain is paused", "blocked": "waiting for a calendar or a pause"}
_PROCESS_STATUS = {
    "stop": "pending",
    "end": "success",
    "error": "failed",
    "bypassed": "ignored",
}


@dataclass
class Dependency:
    """A test of another process's state, in a process's condition."""

    process: str
    test: str


@dataclass
class ProcessInfo:
    """A process as the plan has it."""

    id: str
    name: str
    executor: str
    retries: int
    depends_on: list[Dependency]


@dataclass
class AttemptInfo:
    """One try of a process."""

    number: int
    status: str
    due_at: IsoTime
    started_at: IsoTime | None
    ended_at: IsoTime | None
    seconds: float | None
    code: int | None
    error: str | None
    summary: str | None
    worker_group: str
    node: str | None


@dataclass
class ProcessInRun(ProcessInfo):
    """A process with how far it has come in one run."""

    status: str
    error: str | None
    attempts: list[AttemptInfo]


@dataclass
class RunDetails(RunInfo):
    """A run with its values, its processes and a count of its child runs."""

    parent: str | None
    children: Annotated[dict[str, int], "How many there are of each status."]
    values: dict[str, Json]
    processes: list[ProcessInRun]


class Progress(NamedTuple):
    """What a run's journal and attempts add to its row."""

    values: dict[str, Json]
    processes: list[ProcessInRun]


async def list_runs(
    context: Context,
    chain_id: str | None = None,
    *,
    status: str | None = None,
    parent: str | None = None,
    before: str | None = None,
    limit: int = 20,
    include_quiet: bool = False,
) -> list[RunInfo]:
    """Return runs, newest first.

    `before` is the last run of the previous page, and `parent` a run whose children are wanted.
    """
    project = context.project
    if status is not None and status not in STATUSES:
        raise InvalidError(f"unknown status {status!r}: use one of {', '.join(STATUSES)}")
    is_overview = chain_id is None and parent is None and status in (None, "success", "skipped")

    def query(connection: Connection) -> list[RunRow]:
        if chain_id is not None and not history.has_runs(connection, chain_id):
            find_chain(project, chain_id)  # a removed chain still has its history
        return history.newest(
            connection,
            chain=chain_id,
            parent=None if parent is None else find_run(connection, parent).seq,
            status=status,
            before=None if before is None else find_run(connection, before).seq,
            with_quiet=include_quiet or not is_overview,
            limit=limit,
        )

    return [describe_run(project, row) for row in await context.store.read(query)]


async def get_run(context: Context, run_id: str) -> RunInfo:
    """Return a run as a listing shows it."""
    return describe_run(context.project, await context.store.read(partial(find_run, prefix=run_id)))


async def show_run(context: Context, run_id: str) -> RunDetails:
    """Return a run with its values, processes and attempts."""
    project = context.project

    def query(connection: Connection) -> RunDetails:
        row = find_run(connection, run_id)
        values, processes = read_progress(connection, project, [row])[row.seq]
        return RunDetails(
            **vars(describe_run(project, row)),
            parent=history.id_of(connection, row.parent) if row.parent else None,
            children=history.count_children(connection, row.seq),
            values=values,
            processes=processes,
        )

    return await context.store.read(query)


def read_progress(
    connection: Connection, project: Project, rows: Sequence[RunRow]
) -> dict[int, Progress]:
    """Return the progress of up to some hundreds of runs, by their `seq`."""
    numbers, definitions = [row.seq for row in rows], Definitions()
    runs = {
        row.seq: RunState(row, chain)
        for row in rows
        if (chain := definitions.find(project, row, lambda: connection))
    }
    for seq, entries in groupby(journal.read(connection, list(runs)), itemgetter(0)):
        runs[seq].replay(entry for _, entry in entries)
    tried: dict[tuple[int, str], list[AttemptRow]] = {}
    for attempt in history.attempts_of(connection, numbers):
        tried.setdefault((attempt.run, attempt.process), []).append(attempt)

    def describe(run: RunState) -> Progress:
        processes = () if "items" in run.inputs else run.chain.processes.values()
        return Progress(
            project.secrets.mask_all(_values(run)),
            [_process_in_run(run, one, tried.get((run.row.seq, one.id), [])) for one in processes],
        )

    return {seq: describe(runs[seq]) if seq in runs else Progress({}, []) for seq in numbers}


def describe_run(project: Project, row: RunRow) -> RunInfo:
    chain = project.chains.get(row.chain)
    return RunInfo(  # by position, which is quicker in a long listing
        row.id,
        row.chain,
        row.status,
        row.trigger,
        _HOLD_REASONS[row.held] if row.held else row.reason,
        row.count,
        iso(row.scheduled_at, chain.zone if chain else project.zone),
        iso_millis(row.created_at),
        iso_or_none(row.started_at),
        iso_or_none(row.ended_at),
        _seconds(row),
        row.cause,
        row.parent_process,
    )


def describe_process(process: Process) -> ProcessInfo:
    tests = dict.fromkeys(state_tests_in(process.condition))
    depends_on = [Dependency(test.process, test.test) for test in tests]
    return ProcessInfo(
        process.id, process.name, process.executor, process.retries.count, depends_on
    )


def _seconds(subject: RunRow | AttemptRow) -> float | None:
    started, ended = subject.started_at, subject.ended_at
    return round(max(0, ended - started), 3) if started and ended else None


def _values(run: RunState) -> dict[str, Json]:
    inputs = run.inputs
    item = {"item": inputs["item"][0]} if "item" in inputs else {}
    shared = {name: str(value)[:10_000] for name, value in run.shared.items()}
    return item | inputs.get("trigger", {}) | inputs.get("operator", {}) | shared


def _attempt_status(attempt: AttemptRow) -> str:
    """Return the status that people see: a parked attempt is still running."""
    if attempt.is_parked:
        return "running"
    return "queued" if attempt.status == "held" else attempt.status


def _process_in_run(run: RunState, process: Process, tried: list[AttemptRow]) -> ProcessInRun:
    state = run.progress.state(process.id)
    status = _PROCESS_STATUS.get(state, state)
    last = _attempt_status(tried[-1]) if tried else None
    if state == "running" and last == "queued":
        status = "queued"
    elif state == "error" and last == "killed":
        status = "killed"
    return ProcessInRun(
        **vars(describe_process(process)),
        status=status,
        error=run.errors.get(process.id) if state == "error" else None,
        attempts=[
            AttemptInfo(
                number=position,
                status=_attempt_status(attempt),
                due_at=iso_millis(
                    attempt.due_at if attempt.due_at < NEVER else attempt.started_at or 0
                ),
                started_at=iso_or_none(attempt.started_at),
                ended_at=iso_or_none(attempt.ended_at),
                seconds=_seconds(attempt),
                code=attempt.code,
                error=attempt.error,
                summary=attempt.summary,
                worker_group=attempt.worker_group,
                node=attempt.node,
            )
            for position, attempt in enumerate(tried, 1)
        ],
    )
