"""Working through a transaction's agenda: what starts next, and what ends."""

from runner.engine import admission, alerting, children, starting
from runner.engine.facts import Facts
from runner.engine.ledger import Ledger
from runner.engine.live import Inputs, LiveRun
from runner.engine.notices import notify
from runner.engine.queueing import promote_process_queue, queue_attempt
from runner.engine.results import fail_unstarted
from runner.engine.scope import RunScope
from runner.expressions.conditions import Comparison
from runner.expressions.values import to_stored
from runner.plan.model import Cause, Process
from runner.rules.flow import Verdict
from runner.rules.retries import delay_before
from runner.store import runs


def advance_runs(ledger: Ledger) -> None:
    while ledger.runs_to_advance:
        batch, ledger.runs_to_advance = ledger.runs_to_advance, {}
        for run in batch:
            _advance(ledger, run)


def settle(ledger: Ledger) -> None:
    """Lanes wait for the end of a transaction, so all who arrive in it are ranked together."""
    while True:
        advance_runs(ledger)
        if ledger.lanes_to_promote:
            starting.promote(ledger, ledger.lanes_to_promote.popitem()[0])
        elif ledger.process_queues_to_promote:
            promote_process_queue(ledger, ledger.process_queues_to_promote.popitem()[0])
        else:
            return


def _advance(ledger: Ledger, run: LiveRun) -> None:
    while run.row.status == "running":
        _start_what_is_ready(ledger, run)
        if run.progress.active or run.open_broods:
            break
        if run.progress.wants_retry and not run.killed:
            facts = failure_facts(run)
            delay = delay_before(run.chain.retries, run.retries_count + 1)
            ledger.record(run, None, "retry", {"not_before": ledger.now + delay})
            notify(ledger, run, "on_retry", facts=facts)
        else:
            _end(ledger, run)
    ledger.runs_to_advance.pop(run, None)


def _start_what_is_ready(ledger: Ledger, run: LiveRun) -> None:
    errors: dict[str, str] = {}

    def holds(process: Process, comparison: Comparison) -> bool:
        try:
            return comparison.holds(RunScope(ledger.engine, run, ledger.shared(), process))
        except ValueError as error:
            errors[process.id] = f"depends_process: {error}"
            return False

    forced = run.inputs.get("only", ())[:1]
    while wave := run.progress.decide(holds):
        for process, verdict in wave:
            if process.id in errors and process.id not in forced:
                fail_unstarted(ledger, run, process, errors.pop(process.id))
            elif verdict is Verdict.RUN or process.id in forced:
                queue_attempt(ledger, run, process)
            elif verdict is Verdict.IGNORE:
                ledger.record(run, process.id, "ignored")
                notify(ledger, run, "on_ignore", process)
            elif process.notifications:
                notify(ledger, run, "on_waiting_dependencies", process)


def failure_facts(run: LiveRun) -> Facts:
    process_id, error = run.failure or ("", "")
    return Facts({"FAILED_PROCESS_ID": process_id}, {"ERROR": error})


def _end(ledger: Ledger, run: LiveRun) -> None:
    row = run.row
    if run.killed:
        row.status, row.reason = "killed", run.killed
    elif run.failure:
        row.status, row.reason, row.quiet = "failed", ": ".join(filter(None, run.failure)), 0
    else:
        row.status = "success"
    row.ended_at = ledger.now
    runs.save(ledger.tx, row)
    ledger.announce(row)
    if run.parent:
        children.child_ended(ledger, run)
    else:
        _leave_lane(ledger, run)
    if "items" in run.inputs:
        return  # each item has had its own notifications and dependents
    state = ledger.chains[row.chain]
    state.last_run, state.last_status = row.seq, row.status
    if row.status == "failed":
        state.failures += 1
        notify(ledger, run, "on_fail", facts=failure_facts(run))
    elif row.status == "success":
        state.successes += 1
        state.last_success_run, state.last_success_at = row.seq, ledger.now
        notify(ledger, run, "on_end")
        if ledger.project.followers and not run.inputs.get("alone"):
            _start_dependents(ledger, run)
    if run.chain.alerts and row.status != "killed":
        alerting.run_ended(ledger, run, run.chain.alerts, failure_facts(run))


def _leave_lane(ledger: Ledger, run: LiveRun) -> None:
    row = run.row
    assert row.lane
    ledger.chains[row.chain].running -= 1
    if starting.is_named_queue(row.lane):
        ledger.queues[row.lane].running -= 1
    ledger.lanes_to_promote[row.lane] = None
    current = ledger.project.chains.get(row.chain)
    if current and current is not run.chain:  # a reload may have moved it to another queue
        ledger.lanes_to_promote[starting.lane_of(current)] = None


def _start_dependents(ledger: Ledger, run: LiveRun) -> None:
    row = run.row
    for chain in ledger.project.followers.get(Cause(row.chain), ()):
        inputs = Inputs(shared={name: to_stored(value) for name, value in run.shared.items()})
        firing = admission.Firing(
            chain,
            "dependency",
            inputs,
            scheduled_at=row.scheduled_at,
            pinned=row.pinned,
            cause=row.id,
        )
        admission.admit(ledger, firing)
