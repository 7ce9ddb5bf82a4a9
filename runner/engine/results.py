"""Recording how an attempt ended, and what follows from it for its process."""

from dataclasses import dataclass, field, replace

from runner.engine import breakers, children
from runner.engine.facts import Facts
from runner.engine.ledger import Ledger
from runner.engine.live import LiveRun
from runner.engine.notices import notify
from runner.engine.queueing import leave_process_queue, queue_attempt
from runner.expressions.values import Json
from runner.plan.model import Process
from runner.rules.retries import next_try
from runner.store import attempts
from runner.store.attempts import AttemptRow, Chunk


@dataclass(slots=True)
class Conclusion:
    attempt: AttemptRow
    """With its final status. It succeeded if it has no error, which a timeout may be told to do."""
    output: list[Chunk] = field(default_factory=list)
    """What the log does not hold yet."""
    facts: Facts = field(default_factory=Facts)
    shared: dict[str, Json] = field(default_factory=dict)
    items: list[Json] = field(default_factory=list)
    was_refused: bool = False
    """An open circuit kept it from running."""


def record_result(ledger: Ledger, conclusion: Conclusion) -> None:
    attempt, facts = conclusion.attempt, conclusion.facts
    run = ledger.run(attempt.run)
    ledger.engine.dispatcher.release(ledger, attempt)
    if not attempts.finish(ledger.tx, attempt):
        return  # it was given up as lost, and the run has moved on
    attempts.add_output(ledger.tx, attempt.key, conclusion.output)
    ledger.announce(run.row, attempt)
    process = run.chain.processes[attempt.process]

    if (circuit := breakers.circuit_of(ledger, process)) and not conclusion.was_refused:
        breakers.record(ledger, circuit, attempt)
    following = None
    if attempt.error is not None and not run.killed:
        following = next_try(process, attempt.status, attempt.retry, attempt.losses)
    if following is None:
        leave_process_queue(ledger, attempt)
        if conclusion.shared:
            ledger.share(conclusion.shared)
    step = {"shared": conclusion.shared} if conclusion.shared else {}

    if attempt.status == "timeout":
        notify(ledger, run, "on_timeout", process, facts)
    if attempt.error is None:
        planned = children.plan_children(ledger, run, process, conclusion.items, conclusion.shared)
        waits = any(chain.iterable != "parallel" for chain, _ in planned)
        ledger.record(run, process.id, "waiting" if waits else "end", step)
        notify(ledger, run, "on_end", process, facts)
        if planned:
            children.spawn(ledger, run, process, planned, facts)
    elif following is None:
        ledger.record(run, process.id, "error", step | {"error": attempt.error})
        if not run.killed:
            notify(ledger, run, "on_fail", process, _counting(facts, attempt.retry))
    else:
        retry, delay = following
        if not process.notify_only_last_fail:
            notify(ledger, run, "on_fail", process, _counting(facts, attempt.retry))
        notify(ledger, run, "on_retry", process, _counting(facts, retry))
        queue_attempt(ledger, run, process, after=attempt, retry=retry, delay=delay)


def _counting(facts: Facts, retry: int) -> Facts:
    return replace(facts, own=facts.own | {"PROCESS_RETRIES_COUNT": retry})


def fail_unstarted(ledger: Ledger, run: LiveRun, process: Process, error: str) -> None:
    error = ledger.project.secrets.mask(error)
    ledger.record(run, process.id, "error", {"error": error})
    outside = {"ERROR": error, "PROCESS_EXEC_ERR_OUTPUT": error}
    notify(ledger, run, "on_fail", process, Facts({"FAILED_PROCESS_ID": process.id}, outside))
