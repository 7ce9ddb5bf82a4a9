"""An attempt's way from made to running: its process queue, then the dispatcher, then a claim."""

from collections.abc import Mapping
from dataclasses import dataclass

from runner.engine import breakers
from runner.engine.facts import Facts
from runner.engine.ledger import Ledger
from runner.engine.live import LiveRun
from runner.engine.notices import notify
from runner.expressions.values import Value
from runner.plan.model import Process, Project
from runner.sdk.executor import Executor
from runner.store import attempts
from runner.store.attempts import AttemptRow
from runner.timing.instants import iso_millis


@dataclass(slots=True)
class Job:
    """A claimed attempt, with all that it takes to run it."""

    attempt: AttemptRow
    run: LiveRun
    process: Process
    shared: Mapping[str, Value]
    refusal: str | None = None
    """Why it fails without running."""
    circuit_timeout: float | None = None


def executor_of(project: Project, process: Process) -> type[Executor] | None:
    return project.registry.find(
        "executor", project.config.entry("executor", process.executor).type or ""
    )


def queue_attempt(
    ledger: Ledger,
    run: LiveRun,
    process: Process,
    *,
    after: AttemptRow | None = None,
    retry: int = 0,
    delay: float = 0,
) -> None:
    """`after` is the attempt that it follows, which keeps its place in the process queue."""
    executor = executor_of(ledger.project, process)
    joins_queue = process.queue is not None and after is None
    attempt = AttemptRow(
        run=run.row.seq,
        number=ledger.record(run, process.id, "running"),
        process=process.id,
        status="held" if joins_queue else "queued",
        retry=retry,
        losses=after.losses + (after.status == "lost") if after else 0,
        pool=executor.pool if executor else "idle",
        worker_group=process.worker_group,
        pinned=run.row.pinned,
        due_at=max(ledger.now + delay, run.not_before),
        queue=None if process.queue is None else f"process-queue:{process.queue}",
        priority=process.priority,
    )
    attempts.insert(ledger.tx, attempt)
    if attempt.queue and joins_queue:
        notify(ledger, run, "on_queue", process)
        ledger.process_queues_to_promote[attempt.queue] = None
    else:
        ledger.engine.dispatcher.submit(ledger, attempt)


def promote_process_queue(ledger: Ledger, lane: str) -> None:
    queue = ledger.queues[lane]
    if not queue.running and (attempt := attempts.first_in_line(ledger.tx, lane)):
        queue.running = 1
        requeue(ledger, attempt)


def leave_process_queue(ledger: Ledger, attempt: AttemptRow) -> None:
    if attempt.queue:
        ledger.queues[attempt.queue].running = 0
        ledger.process_queues_to_promote[attempt.queue] = None


def requeue(ledger: Ledger, attempt: AttemptRow) -> None:
    attempt.status, attempt.node = "queued", None
    attempts.save(ledger.tx, attempt)
    ledger.engine.dispatcher.submit(ledger, attempt)


def claim(ledger: Ledger, attempt: AttemptRow) -> Job:
    """Make a queued attempt this node's. The caller saves it, and runs it after the commit."""
    is_first = attempt.started_at is None and not attempt.retry and not attempt.losses
    attempt.status, attempt.node = "running", ledger.engine.node.id
    attempt.started_at = attempt.started_at or ledger.now
    job = job_of(ledger, attempt)
    if circuit := breakers.circuit_of(ledger, job.process):
        job.refusal = breakers.refusal(ledger, circuit, attempt)
        job.circuit_timeout = circuit.limits.timeout_value if circuit.limits.timeout else None
    if is_first and job.process.notifications:
        notify(ledger, job.run, "on_start", job.process, starting_facts(attempt))
    ledger.announce(job.run.row, attempt)
    return job


def job_of(ledger: Ledger, attempt: AttemptRow) -> Job:
    run = ledger.run(attempt.run)
    return Job(attempt, run, run.chain.processes[attempt.process], ledger.shared())


def starting_facts(attempt: AttemptRow) -> Facts:
    own: dict[str, Value] = {"PROCESS_STARTED_AT": iso_millis(attempt.started_at or 0)}
    if attempt.retry:
        own["PROCESS_RETRIES_COUNT"] = attempt.retry
    return Facts(own)
