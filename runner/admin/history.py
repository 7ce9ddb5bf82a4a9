"""What ran: runs, with their processes and attempts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Annotated, NamedTuple, get_args

from runner.admin import approvals, instance
from runner.admin.approvals import Approval
from runner.admin.context import Context
from runner.admin.lookup import find_chain, find_run, find_visible_run, visible_chains
from runner.admin.processes import ItemCounts, ProcessInRun, process_in_run
from runner.admin.results import as_text, iso_or_none, seconds_of
from runner.admin.waiting import Wait, waits_of
from runner.engine import pools
from runner.engine.definitions import Definitions
from runner.engine.run_state import WHOLE_RUN, ChildBatch, RunState
from runner.engine.values.masking import shown_stored, shown_values
from runner.expressions.values import Json
from runner.plan.model import Project
from runner.sdk.api import IsoTime, RunInfo
from runner.sdk.errors import InvalidError
from runner.store.db.connect import Connection
from runner.store.queries import history, journal, notifications, runs
from runner.store.queries.attempts import AttemptRow
from runner.store.queries.runs import RunRow, Status
from runner.timing.instants import iso, iso_millis

STATUSES: tuple[str, ...] = get_args(Status)

_HOLD_REASONS = {
    "later": "waiting for its start time",
    "pause": "the chain is paused",
    "blocked": "waiting for a calendar or a pause",
}
_MAX_ITEM_LENGTH = 120


@dataclass
class NotificationFault:
    """A notification of a run that was dropped, or went out with a part missing."""

    at: IsoTime
    notifier: str
    event: str
    process: str | None
    error: str


@dataclass(kw_only=True)
class RunDetails(RunInfo):
    """A run with its values, its processes and a count of its child runs."""

    parent: str | None
    children: Annotated[dict[str, int], "How many there are of each status."]
    values: dict[str, Json]
    processes: list[ProcessInRun]
    result: Annotated[Json, "What a called run or an item has given to its parent."]
    deadline: Annotated[IsoTime, "When the chain's `timeout` will end it."] | None
    waiting: list[Wait]
    waiting_for: Annotated[list[Approval], "Its approvals, and its child runs'."] | None
    notification_faults: list[NotificationFault]
    can_resume: Annotated[bool, "False for an item or a called run, which its parent resumes."]
    in_plan: Annotated[bool, "False for an item of a `for_each`, and if its chain is gone."]
    is_outdated: Annotated[bool, "Whether its chain has been changed since it was accepted."]


class Progress(NamedTuple):
    """What a run's journal and attempts add to its row."""

    values: dict[str, Json]
    processes: list[ProcessInRun]
    run: RunState | None = None
    attempts: Sequence[AttemptRow] = ()
    """The last one of each process."""


async def list_runs(
    context: Context,
    chain_id: str | None = None,
    *,
    status: str | None = None,
    parent: str | None = None,
    process: str | None = None,
    before: str | None = None,
    limit: int = 20,
    include_quiet: bool = False,
) -> list[RunInfo]:
    """Return runs, newest first.

    `before` is the last run of the previous page, and `parent` a run whose children are wanted:
    all of them, or those of one `process`.
    """
    project, may_see = context.project, context.may_see
    if status is not None and status not in STATUSES:
        raise InvalidError(f"unknown status {status!r}: use one of {', '.join(STATUSES)}")
    if process is not None and parent is None:
        raise InvalidError("filtering by process needs a parent run too")
    is_overview = chain_id is None and parent is None and status in (None, "success", "skipped")

    def query(connection: Connection) -> list[RunInfo]:
        if chain_id is not None and not (
            may_see(chain_id) and history.has_runs(connection, chain_id)
        ):
            find_chain(project, chain_id)  # a removed chain still has its history
        rows = history.newest(
            connection,
            chain=chain_id,
            among=visible_chains(connection, context),
            parent=None if parent is None else find_run(connection, parent, may_see).seq,
            process=process,
            status=status,
            before=None if before is None else find_run(connection, before, may_see).seq,
            with_quiet=include_quiet or not is_overview,
            limit=limit,
        )
        children = _states(connection, project, history.with_items(connection, rows))
        items = {seq: _item(shown_values(project, run)) for seq, run in children.items()}
        listed = {row.seq: describe_run(project, row, items.get(row.seq)) for row in rows}
        for seq, asked in _approvals(context, connection, rows).items():
            listed[seq].reason = f"waiting for approval of {asked[0].process}"
        return list(listed.values())

    return await context.store.read(query)


async def get_run(context: Context, run_id: str) -> RunInfo:
    """Return a run as a listing shows it."""
    return describe_run(context.project, await find_visible_run(context, run_id))


async def show_run(context: Context, run_id: str) -> RunDetails:
    """Return a run with its values, processes and attempts."""
    project, now = context.project, context.store.now()
    has_nodes = context.node.role == "daemon" or bool(await instance.serving_nodes(context))

    def query(connection: Connection) -> RunDetails:
        row = find_run(connection, run_id, context.may_see)
        values, processes, run, attempts = read_progress(connection, project, [row])[row.seq]
        current, counts = project.chains.get(row.chain), history.count_children(connection, row.seq)
        for process in processes:
            if batch := run and run.batches.get(process.id):
                _add_children(connection, row, process, batch, counts.get(batch.number, {}))
        result = runs.read_result(connection, row.seq)
        deadline = run.deadlines.get(WHOLE_RUN) if run and not row.ended_at else None
        return RunDetails(
            **vars(describe_run(project, row, _item(values))),
            parent=history.id_of(connection, row.parent) if row.parent else None,
            children=dict(sum(map(Counter, counts.values()), Counter[str]())),
            values=values,
            processes=processes,
            result=shown_stored(project, run, result) if run else None,
            deadline=iso_or_none(deadline),
            waiting=list(waits_of(project, run, attempts, now, has_nodes=has_nodes)) if run else [],
            waiting_for=_approvals(context, connection, [row]).get(row.seq),
            notification_faults=[
                NotificationFault(
                    iso_millis(one.at), one.notifier, one.event, one.process, one.error
                )
                for one in notifications.faults_of(connection, row.seq)
            ],
            can_resume=row.status in ("failed", "killed") and row.link not in ("item", "call"),
            in_plan=current is not None,
            is_outdated=bool(run and current and current.version != row.definition),
        )

    return await context.store.read(query)


def read_progress(
    connection: Connection, project: Project, rows: Sequence[RunRow]
) -> dict[int, Progress]:
    """Return the progress of up to some hundreds of runs, by their `seq`."""
    numbers, runs = [row.seq for row in rows], _states(connection, project, rows)
    for seq, entries in groupby(journal.read(connection, list(runs)), itemgetter(0)):
        runs[seq].replay(entry for _, entry in entries)
    tried: dict[int, dict[str, list[AttemptRow]]] = {seq: {} for seq in numbers}
    for attempt in history.attempts_of(connection, numbers):
        tried[attempt.run].setdefault(attempt.process, []).append(attempt)

    def describe(run: RunState) -> Progress:
        processes = () if "items" in run.inputs else run.chain.processes.values()
        own = tried[run.row.seq]
        return Progress(
            shown_values(project, run),
            [process_in_run(project, run, one, own.get(one.id, [])) for one in processes],
            run,
            [own[one.id][-1] for one in processes if one.id in own],
        )

    return {seq: describe(runs[seq]) if seq in runs else Progress({}, []) for seq in numbers}


def describe_run(project: Project, row: RunRow, item: str | None = None) -> RunInfo:
    chain = project.chains.get(row.chain)
    return RunInfo(  # by position, which is quicker in a long listing
        row.id,
        row.chain,
        row.status,
        row.trigger,
        _why_queued(row) if row.status == "queued" else row.reason,
        row.count,
        iso(row.scheduled_at, chain.zone if chain else project.zone),
        iso_millis(row.created_at),
        iso_or_none(row.started_at),
        iso_or_none(row.ended_at),
        seconds_of(row.started_at, row.ended_at),
        row.cause,
        row.parent_process,
        item,
        row.started_by,
    )


def _approvals(
    context: Context, connection: Connection, rows: Sequence[RunRow]
) -> dict[int, list[Approval]]:
    running = [row.seq for row in rows if row.status == "running"]
    return approvals.of_runs(context, connection, running)


def _why_queued(row: RunRow) -> str | None:
    if row.held:
        return _HOLD_REASONS[row.held]
    return f"waiting for {pool}" if (pool := pools.describe(row.queue)) else None


def _states(
    connection: Connection, project: Project, rows: Sequence[RunRow]
) -> dict[int, RunState]:
    """Return runs as they were accepted, with their parents. A skip has no definition to go by."""
    definitions, parents = Definitions(), {row.parent for row in rows if row.parent}
    above = _states(connection, project, history.by_seq(connection, parents)) if parents else {}
    runs = {}
    for row in rows:
        if chain := definitions.find(project, row, lambda: connection):
            run = runs[row.seq] = RunState(row, chain)
            run.parent = above.get(row.parent or 0)
    return runs


def _add_children(
    connection: Connection,
    row: RunRow,
    process: ProcessInRun,
    batch: ChildBatch,
    counts: dict[str, int],
) -> None:
    if batch.follows:
        return
    if process.for_each:
        process.items = ItemCounts(batch.size, counts)
    else:
        process.called_run = history.first_of_batch(connection, row.seq, batch.number)


def _item(values: dict[str, Json]) -> str | None:
    return as_text(values["item"])[:_MAX_ITEM_LENGTH] if "item" in values else None
