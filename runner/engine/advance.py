"""Working through a transaction's agenda: which processes start next, and which runs end."""

import json

from runner.engine import alerts, attempts, batches, child_runs, due, kill, lines, start, waves
from runner.engine.admit import admit
from runner.engine.firings import Firing
from runner.engine.journal import Finalizing, Outcome, ProcessChanged, Refused, Retried
from runner.engine.notify import notify
from runner.engine.run_state import Inputs, RunState
from runner.engine.unit_of_work import UnitOfWork
from runner.engine.values.event_values import EventValues, failure_values
from runner.engine.values.scope import RunScope
from runner.expressions.conditions import Comparison
from runner.expressions.template import evaluate_typed
from runner.expressions.values import MAX_VALUE_BYTES
from runner.plan.model import Cause, Process
from runner.rules.flow import Verdict
from runner.rules.retries import delay_before
from runner.store.queries import runs
from runner.store.queries.attempts import delete_timers

_MAX_NAMED = 5


def advance_runs(uow: UnitOfWork) -> None:
    """Take every run on the agenda as far as it can go."""
    while uow.runs_to_advance:
        some, uow.runs_to_advance = uow.runs_to_advance, {}
        for run in some:
            _advance(uow, run)


def settle(uow: UnitOfWork) -> None:
    """Empty the agenda. Queues wait for this, so all that joined them meanwhile rank together."""
    while True:
        advance_runs(uow)
        if uow.attempts_due:
            some, uow.attempts_due = uow.attempts_due, {}
            for key in some:
                due.take_up(uow, key)
        elif uow.batches_to_tend:
            to_tend, uow.batches_to_tend = uow.batches_to_tend, {}
            for run, process_id in to_tend:
                waves.top_up(uow, run)
                batches.tend(uow, run, process_id)
                advance_runs(uow)
        elif uow.queues_to_promote:
            lines.promote(uow, uow.queues_to_promote.popitem()[0])
        else:
            return


def _advance(uow: UnitOfWork, run: RunState) -> None:
    chain = run.chain
    if chain.error and run.row.status == "running" and not run.killed:
        kill.stop_run(uow, run, chain.error, "failed", spares_running=True)
    while run.row.status == "running":
        _start_what_is_ready(uow, run)
        if run.progress.active or run.open_batches:
            if run.was_resumed:  # they may have waited for what had to run again first
                uow.tend(run)
            break
        starts_over = run.progress.wants_retry and not run.killed
        cleans_up = chain.has_finally and "items" not in run.inputs and not chain.error
        if run.outcome and (run.progress.failed or not starts_over):
            _end(uow, run, *_after_finally(run, run.outcome))
        # What a run has taken is given back before it starts over and takes it again.
        elif starts_over and (run.outcome or not (cleans_up and run.has_reruns)):
            values = failure_values(run)
            delay = delay_before(chain.retries, run.retries_count + 1)
            uow.record(run, Retried(uow.now + delay))
            notify(uow, run, "on_retry", values=values)
        elif cleans_up:
            uow.record(run, Finalizing(*_outcome(uow, run)))
        else:
            outcome, reason = _outcome(uow, run)
            if outcome == "failed" and not run.failure:
                uow.record(run, Refused(reason or ""))
            _end(uow, run, outcome, reason)
    uow.runs_to_advance.pop(run, None)


def _start_what_is_ready(uow: UnitOfWork, run: RunState) -> None:
    errors: dict[str, str] = {}

    def holds(process: Process, comparison: Comparison) -> bool:
        try:
            return comparison.holds(RunScope(uow.project, run, uow.shared(), process))
        except ValueError as error:
            errors[process.id] = f"depends_process: {error}"
            return False

    forced = run.inputs.get("only", ())[:1]
    while wave := run.progress.decide(holds):
        is_too_wide, released = waves.is_too_wide(uow, len(wave)), []
        uow.budget -= 0 if is_too_wide else len(wave) - 1  # a child run has paid for one
        for process, verdict in wave:
            if process.id in errors and process.id not in forced:
                _fail_unstarted(uow, run, process, errors.pop(process.id))
            elif verdict is Verdict.RUN or process.id in forced:
                if is_too_wide:
                    released.append(process)
                else:
                    attempts.create(uow, run, process)
            elif verdict is Verdict.IGNORE:
                uow.record(run, ProcessChanged(process.id, "ignored"))
                notify(uow, run, "on_ignore", process)
            elif process.notifications:
                notify(uow, run, "on_waiting_dependencies", process)
        if released:
            waves.release(uow, run, released)


def _fail_unstarted(uow: UnitOfWork, run: RunState, process: Process, error: str) -> None:
    error = uow.project.secrets.mask(error)
    uow.record(run, ProcessChanged(process.id, "error", error=error))
    outside = {"ERROR": error, "PROCESS_EXEC_ERR_OUTPUT": error}
    notify(uow, run, "on_fail", process, EventValues({"FAILED_PROCESS_ID": process.id}, outside))


def _outcome(uow: UnitOfWork, run: RunState) -> tuple[Outcome, str | None]:
    """How a run's processes have ended, and why. If with success, its result is stored."""
    if run.killed:
        return run.killed_outcome, run.killed
    if run.failure or run.progress.wants_retry:
        return "failed", ": ".join(filter(None, run.failure or ("a process failed",)))
    try:
        _store_result(uow, run)
    except ValueError as error:
        return "failed", uow.project.secrets.mask(f"result: {error}")
    return "success", None


def _store_result(uow: UnitOfWork, run: RunState) -> None:
    if run.row.link == "item":
        result = next(iter(run.results.values()), None)
    elif run.chain.result is None or "items" in run.inputs or "only" in run.inputs:
        return
    else:
        scope = RunScope(uow.project, run, uow.shared())
        result = scope.stored(evaluate_typed(run.chain.result, scope))
    if result is not None:
        if len(text := json.dumps(result)) > MAX_VALUE_BYTES:
            raise ValueError(f"it is over {MAX_VALUE_BYTES >> 20} MB")
        runs.set_result(uow.tx, run.row.seq, text)


def _after_finally(run: RunState, outcome: Outcome) -> tuple[Outcome, str | None]:
    """A failure in `finally` fails a run that had succeeded, and is added to any other reason."""
    failed = run.progress.failed
    failure = failed and f"{failed}: {run.errors.get(failed, '')}"
    if outcome != "success":
        return outcome, f"{run.reason}; then {failure}" if failure else run.reason
    if run.killed:
        return run.killed_outcome, run.killed
    return ("failed", failure) if failure else ("success", None)


def _left_undone(run: RunState) -> str | None:
    """What went wrong in a run that succeeds all the same."""
    if not (run.errors or run.batches or run.done_by_hand):
        return None
    notes = [f"process {name} failed" for name in run.errors if run.progress.state(name) == "error"]
    for name, done in run.done_by_hand.items():
        notes.append(
            f"{name} was marked done by {done.by}" + (f": {done.note}" if done.note else "")
        )
    for batch in run.batches.values():
        if batch.follows and batch.failures:
            notes.append(batch.failures)
        elif batch.incomplete:
            notes.append(batch.incomplete.reason)
    if len(notes) > _MAX_NAMED:
        notes[_MAX_NAMED:] = [f"and {len(notes) - _MAX_NAMED} more"]
    return "; ".join(notes) or None


def _end(uow: UnitOfWork, run: RunState, outcome: Outcome, reason: str | None) -> None:
    row = run.row
    row.status, row.reason, row.ended_at = outcome, reason or _left_undone(run), uow.now
    if outcome != "killed" and row.reason and row.link != "item":
        row.quiet = 0
    runs.save(uow.tx, row)
    uow.announce(row)
    if run.has_timers:
        delete_timers(uow.tx, row.seq)
    # An item speaks through its process, and each item of an iterable chain for itself.
    if row.link != "item" and "items" not in run.inputs:
        _report(uow, run)
    start.leave_queue(uow, row)
    child_runs.child_ended(uow, run)


def _report(uow: UnitOfWork, run: RunState) -> None:
    """Count a run that has ended, notify of it, and start the chains that depend on it."""
    row, counts = run.row, uow.chains[run.row.chain]
    if not run.was_resumed or row.seq >= (counts.last_run or 0):
        counts.last_run, counts.last_status = row.seq, row.status
    if row.status == "failed":
        counts.failures += 1
        notify(uow, run, "on_fail", values=failure_values(run))
    elif row.status == "success":
        counts.successes += 1
        counts.last_success_run, counts.last_success_at = row.seq, uow.now
        notify(uow, run, "on_end")
        if uow.project.followers and not run.inputs.get("alone"):
            _start_dependents(uow, run)
    if run.chain.alerts and row.status != "killed":
        alerts.run_ended(uow, run, run.chain.alerts)


def _start_dependents(uow: UnitOfWork, run: RunState) -> None:
    row = run.row
    for chain in uow.project.followers.get(Cause(row.chain), ()):
        inputs = Inputs(shared=dict(run.shared))
        firing = Firing(
            chain,
            "dependency",
            inputs,
            scheduled_at=row.scheduled_at,
            pinned=row.pinned,
            cause=row.id,
            traceparent=row.traceparent,
            started_by=row.started_by,
        )
        admit(uow, firing)
