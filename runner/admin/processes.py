"""A process as people see it: in the plan, and with its attempts in a run."""

from dataclasses import dataclass
from typing import Annotated

from runner.admin.results import iso_or_none, seconds_of
from runner.engine.run_state import RunState
from runner.engine.values.masking import shown_result
from runner.engine.waves import DROPPED
from runner.expressions.conditions import state_tests_in
from runner.expressions.values import Json
from runner.plan.model import Process, Project
from runner.sdk.api import IsoTime
from runner.store.queries.attempts import NEVER, AttemptRow
from runner.timing.instants import iso_millis

_MAX_ATTEMPTS = 200
_STATUS_OF_STATE = {"stop": "pending", "end": "success", "error": "failed", "bypassed": "ignored"}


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
    executor: Annotated[str, "It is empty for a call."]
    retries: int
    depends_on: list[Dependency]
    call: Annotated[str, "The chain that it calls."] | None
    for_each: bool
    repeat: bool
    final: Annotated[bool, "Whether it is in the chain's `finally`."]


@dataclass
class AttemptInfo:
    """One try of a process, or one round of its `repeat`."""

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
    cpu_seconds: float | None
    peak_memory_bytes: int | None


@dataclass
class ItemCounts:
    """How far the items of a `for_each` have come."""

    total: int
    counts: Annotated[dict[str, int], "By status."]


@dataclass
class DoneByHand:
    """Who counted a process as done without running it, and what they said."""

    by: str
    note: str | None


@dataclass
class ProcessInRun(ProcessInfo):
    """A process with how far it has come in one run."""

    status: str
    error: str | None
    attempts: Annotated[list[AttemptInfo], "The last 200."]
    result: Annotated[Json, "It is kept only if the chain reads it. A long one is cut."]
    done_by_hand: DoneByHand | None
    items: ItemCounts | None = None
    called_run: Annotated[str, "The run that its `call` started."] | None = None


def describe_process(process: Process) -> ProcessInfo:
    tests = dict.fromkeys(state_tests_in(process.condition))
    return ProcessInfo(
        id=process.id,
        name=process.name,
        executor=process.executor,
        retries=process.retries.count,
        depends_on=[Dependency(test.process, test.test) for test in tests],
        call=process.call,
        for_each=process.for_each is not None,
        repeat=process.repeat is not None,
        final=process.is_final,
    )


def process_in_run(
    project: Project, run: RunState, process: Process, tried: list[AttemptRow]
) -> ProcessInRun:
    state = run.progress.state(process.id)
    status = _STATUS_OF_STATE.get(state, state)
    last = _attempt_status(tried[-1]) if tried else None
    if state == "running" and (last == "queued" or process.id in run.released):
        status = "queued"
    elif state == "error" and (last == "killed" or run.errors.get(process.id) == DROPPED):
        status = "killed"
    marked = run.done_by_hand.get(process.id)
    return ProcessInRun(
        **vars(describe_process(process)),
        status=status,
        error=run.errors.get(process.id) if state == "error" else None,
        attempts=[_describe_attempt(*one) for one in list(enumerate(tried, 1))[-_MAX_ATTEMPTS:]],
        result=shown_result(project, run, process.id) if process.keeps_result else None,
        done_by_hand=DoneByHand(marked.by, marked.note) if marked else None,
    )


def _attempt_status(attempt: AttemptRow) -> str:
    """Return the status that people see: a parked attempt is still running."""
    if attempt.is_parked:
        return "running"
    return "queued" if attempt.status == "held" else attempt.status


def _describe_attempt(number: int, attempt: AttemptRow) -> AttemptInfo:
    return AttemptInfo(
        number=number,
        status=_attempt_status(attempt),
        due_at=iso_millis(attempt.due_at if attempt.due_at < NEVER else attempt.started_at or 0),
        started_at=iso_or_none(attempt.started_at),
        ended_at=iso_or_none(attempt.ended_at),
        seconds=seconds_of(attempt.started_at, attempt.ended_at),
        code=attempt.code,
        error=attempt.error,
        summary=attempt.summary,
        worker_group=attempt.worker_group,
        node=attempt.node,
        cpu_seconds=attempt.cpu_time,
        peak_memory_bytes=attempt.peak_memory,
    )
