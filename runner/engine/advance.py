"""Working through a transaction's agenda: which processes start next, and which runs end."""

from runner.engine import alerts, attempts, child_runs, start
from runner.engine.admit import Firing, admit
from runner.engine.journal import ProcessChanged, Retried
from runner.engine.notify import notify
from runner.engine.run_state import Inputs, RunState
from runner.engine.unit_of_work import UnitOfWork
from runner.engine.values.event_values import EventValues, failure_values
from runner.engine.values.scope import RunScope
from runner.expressions.conditions import Comparison
from runner.plan.model import Cause, Process
from runner.rules.flow import Verdict
from runner.rules.retries import delay_before
from runner.store.queries import runs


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
        if uow.queues_to_promote:
            start.promote(uow, uow.queues_to_promote.popitem()[0])
        elif uow.chains_with_room:
            start.unblock(uow, uow.chains_with_room.popitem()[0])
        elif uow.process_queues_to_promote:
            attempts.promote(uow, uow.process_queues_to_promote.popitem()[0])
        else:
            return


def _advance(uow: UnitOfWork, run: RunState) -> None:
    while run.row.status == "running":
        _start_what_is_ready(uow, run)
        if run.progress.active or run.open_batches:
            break
        if run.progress.wants_retry and not run.killed:
            values = failure_values(run)
            delay = delay_before(run.chain.retries, run.retries_count + 1)
            uow.record(run, Retried(uow.now + delay))
            notify(uow, run, "on_retry", values=values)
        else:
            _end(uow, run)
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
        for process, verdict in wave:
            if process.id in errors and process.id not in forced:
                _fail_unstarted(uow, run, process, errors.pop(process.id))
            elif verdict is Verdict.RUN or process.id in forced:
                attempts.create(uow, run, process)
            elif verdict is Verdict.IGNORE:
                uow.record(run, ProcessChanged(process.id, "ignored"))
                notify(uow, run, "on_ignore", process)
            elif process.notifications:
                notify(uow, run, "on_waiting_dependencies", process)


def _fail_unstarted(uow: UnitOfWork, run: RunState, process: Process, error: str) -> None:
    error = uow.project.secrets.mask(error)
    uow.record(run, ProcessChanged(process.id, "error", error=error))
    outside = {"ERROR": error, "PROCESS_EXEC_ERR_OUTPUT": error}
    notify(uow, run, "on_fail", process, EventValues({"FAILED_PROCESS_ID": process.id}, outside))


def _end(uow: UnitOfWork, run: RunState) -> None:
    row = run.row
    if run.killed:
        row.status, row.reason = "killed", run.killed
    elif run.failure:
        row.status, row.reason, row.quiet = "failed", ": ".join(filter(None, run.failure)), 0
    else:
        row.status = "success"
    row.ended_at = uow.now
    runs.save(uow.tx, row)
    uow.announce(row)
    if row.parent is None:
        start.leave_queue(uow, run)
    else:
        child_runs.child_ended(uow, run)
    if "items" in run.inputs:
        return  # each item has had its own notifications and dependents
    counts = uow.chains[row.chain]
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
        )
        admit(uow, firing)
