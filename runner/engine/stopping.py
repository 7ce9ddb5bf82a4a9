"""Killing runs and attempts."""

from dataclasses import replace

from runner.engine import breakers
from runner.engine.children import skip_queued_children
from runner.engine.ledger import Ledger
from runner.engine.live import LiveRun
from runner.engine.queueing import leave_process_queue
from runner.store import attempts, runs
from runner.store.attempts import AttemptRow
from runner.store.runs import RunRow, Status
from runner.store.tables import runs as runs_table


def kill(ledger: Ledger, row: RunRow, reason: str) -> None:
    """`row` is locked. A running run ends once its processes have."""
    if row.status == "queued":
        drop_queued(ledger, row, "killed", reason)
    elif row.status == "running" and not (run := ledger.run(row.seq, row)).killed:
        ledger.record(run, None, "kill", {"reason": reason})
        for attempt in attempts.unfinished_of(ledger.tx, row.seq):
            stop_attempt(ledger, run, attempt)
        if run.open_broods:
            skip_queued_children(ledger, run, "its parent was killed")
            columns = runs_table.c
            for child in runs.find(
                ledger.tx, columns.parent == row.seq, columns.status == "running"
            ):
                kill(ledger, child, "its parent was killed")


def drop_queued(ledger: Ledger, row: RunRow, status: Status, reason: str) -> None:
    row.status, row.reason, row.ended_at, row.held = status, reason, ledger.now, None
    runs.save(ledger.tx, row)
    ledger.announce(row)
    if row.parent is None and row.lane:
        ledger.chains[row.chain].queued -= 1
        ledger.lanes_to_promote[row.lane] = None


def stop_attempt(ledger: Ledger, run: LiveRun, attempt: AttemptRow) -> None:
    if attempt.queue:  # its place in line changes under the queue's lock, not the run's
        ledger.queues[attempt.queue]
        attempt = attempts.by_key(ledger.tx, attempt.key) or attempt
    if attempt.status == "running":
        attempt.stop_requested = 1
        attempts.save(ledger.tx, attempt)
        ledger.engine.dispatcher.interrupt(ledger, attempt)
        return
    if circuit := breakers.circuit_of(ledger, run.chain.processes[attempt.process]):
        breakers.record(ledger, circuit, replace(attempt, status="killed"))  # it may hold the trial
    if attempt.status == "queued":
        leave_process_queue(ledger, attempt)
    attempt.status, attempt.ended_at, attempt.error = (
        "killed",
        ledger.now,
        "killed before it started",
    )
    attempts.save(ledger.tx, attempt)
    ledger.announce(run.row, attempt)
    ledger.record(run, attempt.process, "error", {"error": attempt.error})
