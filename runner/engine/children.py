"""Child chains: starting them when a process succeeds, and what their end means to it."""

from runner.engine.facts import Facts
from runner.engine.ledger import Ledger
from runner.engine.live import Inputs, LiveRun
from runner.engine.notices import keep_facts, named_values, notify
from runner.engine.starting import start_children, start_queued
from runner.expressions.values import Json
from runner.plan.model import Cause, Chain, Process, Project
from runner.store import runs
from runner.store.tables import runs as runs_table


def child_chains(project: Project, run: LiveRun, process: Process) -> list[Chain]:
    if not project.followers or run.inputs.get("alone"):
        return []
    return project.followers.get(Cause(run.chain.id, process.id), [])


def plan_children(
    ledger: Ledger, run: LiveRun, process: Process, items: list[Json], shared: dict[str, Json]
) -> list[tuple[Chain, list[Inputs]]]:
    if run.killed:
        return []
    planned = (
        (chain, [Inputs(item=[item]) for item in items])
        if chain.iterable
        else (chain, [Inputs(fields=shared) if shared else Inputs()])
        for chain in child_chains(ledger.project, run, process)
    )
    return [(chain, inputs) for chain, inputs in planned if inputs]


def spawn(
    ledger: Ledger,
    run: LiveRun,
    process: Process,
    planned: list[tuple[Chain, list[Inputs]]],
    facts: Facts,
) -> None:
    notify(ledger, run, "on_start_childs", process, facts)
    later = [process.notifications.get(e) for e in ("on_end_childs", "on_fail_childs", "on_fail")]
    kept = keep_facts(ledger, facts, named_values(ledger, later)) if any(later) else None
    start_children(ledger, run, process.id, planned, kept)


def child_ended(ledger: Ledger, child: LiveRun) -> None:
    row, parent = child.row, child.parent
    assert parent
    assert row.parent_process is not None
    assert row.brood is not None
    process_id, tx = row.parent_process, ledger.tx
    if process_id not in parent.open_broods or parent.broods[process_id] != row.brood:
        return  # it was resumed by itself, after its parent had ended
    process = parent.chain.processes.get(process_id)
    failed = row.status != "success"
    is_fatal = process is not None and process.fail_on_child_fail
    if failed and process_id not in parent.failed_broods:
        error = f"child run {row.id} of {row.chain} {row.status}: {row.reason}"
        ledger.record(parent, process_id, "child_failed", {"error": error})

    if row.link == "serie":
        if failed and (is_fatal or child.chain.abort_serie_on_error):
            skip_queued_children(ledger, parent, f"item {row.id} failed", row.brood, row.chain)
        elif following := runs.next_in_series(tx, row):
            start_queued(ledger, following)
            return

    all_done = not runs.any_running(tx, parent.row.seq, row.brood)
    if process:
        state = parent.progress.state(process_id)
        done_waiting = state == "waiting" and (
            all_done
            or (
                row.link != "parallel"
                and not runs.any_running(tx, parent.row.seq, row.brood, awaited_only=True)
            )
        )
        error = parent.failed_broods.get(process_id, "")
        if error and (
            (done_waiting and (is_fatal or parent.killed)) or (state == "end" and is_fatal)
        ):
            ledger.record(parent, process_id, "error", {"error": error})
            _notify(ledger, parent, "on_fail", process, error)
        elif done_waiting:
            ledger.record(parent, process_id, "end")
        if all_done:
            _notify(ledger, parent, "on_fail_childs" if error else "on_end_childs", process, error)
    if all_done:
        ledger.record(parent, process_id, "children_done")


def _notify(ledger: Ledger, run: LiveRun, event: str, process: Process, error: str) -> None:
    if not run.killed:
        facts = Facts(**(run.brood_facts.get(process.id) or {}))
        if error:
            facts.outside = facts.outside | {"ERROR": error}
        notify(ledger, run, event, process, facts)


def skip_queued_children(
    ledger: Ledger, parent: LiveRun, reason: str, brood: int | None = None, chain: str | None = None
) -> None:
    columns = runs_table.c
    query = runs_table.update().where(columns.parent == parent.row.seq, columns.status == "queued")
    if brood is not None:
        query = query.where(columns.brood == brood, columns.chain == chain)
    ledger.tx.connection.execute(query.values(status="skipped", reason=reason, ended_at=ledger.now))
