"""What a run that stands still is waiting for."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated

from runner.admin.results import iso_or_none
from runner.engine import pools
from runner.engine.run_state import RunState
from runner.plan.model import Project
from runner.plan.timetables import gate_of_run
from runner.sdk.api import IsoTime
from runner.store.queries.attempts import NEVER, AttemptRow
from runner.timing.wall import DAY

_DAYS_AHEAD = 366
_NO_DAEMON = "waits for a daemon"


@dataclass
class Wait:
    """Something that a run, or one process of it, waits for."""

    process: str | None
    what: Annotated[str, "Such as `waits for pool db`."]
    until: IsoTime | None


def waits_of(
    project: Project, run: RunState, attempts: Iterable[AttemptRow], now: float, *, has_nodes: bool
) -> Iterator[Wait]:
    """What holds a run and its processes back. `has_nodes` says whether any node is serving."""
    if run.row.status == "queued" and not (run.row.held or has_nodes):
        yield Wait(None, _NO_DAEMON, None)
    elif run.row.status == "queued":
        what, until = _in_backlog(project, run, now)
        yield Wait(None, what, iso_or_none(until))
    for attempt in attempts:
        if attempt.ended_at is None and (found := _of_attempt(run, attempt, now, has_nodes)):
            yield Wait(attempt.process, found[0], iso_or_none(found[1]))


def _in_backlog(project: Project, run: RunState, now: float) -> tuple[str, float | None]:
    row = run.row
    if row.held == "blocked":
        gate = gate_of_run(project, run.chain, row.trigger) if row.chain in project.chains else None
        if gate and (obstacle := gate.obstacle(now)):
            return f"waits, {obstacle}", gate.opens_at(now, now + _DAYS_AHEAD * DAY)
    if row.held == "later":
        return "waits for its start time", row.not_before
    if row.held:
        return "waits for the chain to be unpaused", None
    if pool := pools.describe(row.queue):
        return f"waits for {pool}", None
    if row.parent is not None:
        return "waits for earlier items to end", None
    return "waits for its turn among the chain's runs (max_concurrent_runs)", None


def _of_attempt(
    run: RunState, attempt: AttemptRow, now: float, has_nodes: bool
) -> tuple[str, float | None] | None:
    process = run.chain.processes[attempt.process]
    if attempt.status == "held":
        return f"waits for {pools.describe(attempt.queue)}", None
    if process.delegates and attempt.started_at is not None:
        return None  # its child runs are at work
    if attempt.started_at is not None:  # its executor says until when
        is_waiting = attempt.is_parked or not process.repeat  # a round has the last one's summary
        return (attempt.summary, None) if attempt.summary and is_waiting else None
    if not now < attempt.due_at < NEVER:
        slot = f"waits for a free slot in the group {attempt.worker_group}"
        return slot if has_nodes else _NO_DAEMON, None
    if attempt.retry:
        return f"waits for retry {attempt.retry} of {process.retries.count}", attempt.due_at
    if process.repeat and not run.not_before:
        return "waits for its next round", attempt.due_at
    return f"waits for retry {run.retries_count} of the chain", attempt.due_at
