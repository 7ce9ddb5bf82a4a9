"""Starting runs when their turn comes, for the first time or to go on after a failure."""

import json

from runner.engine.ledger import Ledger
from runner.engine.live import ITEMS, Inputs, LiveRun
from runner.engine.notices import notify
from runner.expressions.values import Json
from runner.plan.model import Chain
from runner.store import runs
from runner.store.runs import RunRow
from runner.store.tables import runs as runs_table

_CHAIN_LANE = "chain:"


def lane_of(chain: Chain) -> str:
    """Where its runs wait: in its named queue, or in a line of its own."""
    return f"queue:{chain.queue}" if chain.queue else f"{_CHAIN_LANE}{chain.id}"


def is_named_queue(lane: str | None) -> bool:
    return lane is not None and not lane.startswith(_CHAIN_LANE)


def promote(ledger: Ledger, lane: str) -> None:
    """Start the runs at the head of a lane for as long as there is room."""
    while (room := _room(ledger, lane)) > 0 and (rows := runs.first_in_line(ledger.tx, lane, room)):
        for row in rows:
            if ledger.tx.locks_rows and is_named_queue(lane):
                row = ledger.row(row.seq)  # it may be of a chain that was not locked until now
                if row.status != "queued":
                    continue
            limits = ledger.project.chains.get(row.chain) or ledger.definition(row)
            if ledger.chains[row.chain].running >= limits.max_concurrent_runs:
                return
            # Conditions read the environment and the plan, so only a node that serves it starts it.
            if not ledger.engine.serves(row.pinned):
                ledger.wakes_peers = True
                return
            start_queued(ledger, row)


def _room(ledger: Ledger, lane: str) -> int:
    """At most this many may start."""
    if is_named_queue(lane):
        return 1 - ledger.queues[lane].running
    chain_id = lane.removeprefix(_CHAIN_LANE)
    state, chain = ledger.chains[chain_id], ledger.project.chains.get(chain_id)
    return min(state.queued, chain.max_concurrent_runs - state.running if chain else 1)


def start_queued(ledger: Ledger, row: RunRow) -> None:
    resumes = row.started_at is not None
    row.status, row.started_at = "running", row.started_at or ledger.now
    runs.save(ledger.tx, row)
    if row.parent is None:
        ledger.chains[row.chain].queued -= 1
    if resumes:
        begin(ledger, ledger.run(row.seq, row), resumes=True)
    else:
        begin(ledger, ledger.new_run(row, ledger.definition(row)))


def begin(ledger: Ledger, run: LiveRun, *, resumes: bool = False) -> None:
    """Take up a run whose row now says that it is running."""
    row = run.row
    if row.parent is None:
        ledger.chains[row.chain].running += 1
        if row.lane and is_named_queue(row.lane):
            ledger.queues[row.lane].running += 1
    ledger.announce(row)
    ledger.runs_to_advance[run] = None
    if "items" not in run.inputs:
        notify(ledger, run, "on_start")
    if resumes:
        _resume(ledger, run)
    elif items := run.inputs.get("items"):
        each = [Inputs(item=[one]) for one in items]
        for inputs in each if "only" in run.inputs else ():
            inputs["only"] = run.inputs["only"]
        start_children(ledger, run, ITEMS, [(run.chain, each)])


def start_children(
    ledger: Ledger,
    parent: LiveRun,
    process_id: str,
    children: list[tuple[Chain, list[Inputs]]],
    facts: Json = None,
) -> None:
    """Make child runs, for each chain one with each of its inputs, and start those that may."""
    brood, above = ledger.record(parent, process_id, "children", facts), parent.row
    for chain, all_inputs in children:
        version = ledger.keep_definition(chain)
        for position, inputs in enumerate(all_inputs):
            if parent.inputs.get("alone"):
                inputs["alone"] = True
            starts = position == 0 or chain.iterable != "serie"
            row = RunRow(
                chain=chain.id,
                status="running" if starts else "queued",
                trigger=above.trigger,
                created_at=ledger.now,
                scheduled_at=above.scheduled_at,
                family=above.family,
                definition=version,
                pinned=above.pinned,
                quiet=int(chain.quiet),
                cause=above.id,
                parent=above.seq,
                parent_process=process_id,
                brood=brood,
                link=chain.iterable or "child",
                started_at=ledger.now if starts else None,
                inputs=json.dumps(inputs),
            )
            runs.insert(ledger.tx, row)
            if starts:
                begin(ledger, ledger.new_run(row, chain, inputs))


def _resume(ledger: Ledger, run: LiveRun) -> None:
    ledger.record(run, None, "resume")
    for process_id in list(run.failed_broods):
        ledger.record(run, process_id, "children")
        columns, series = runs_table.c, set()
        siblings = columns.parent == run.row.seq, columns.brood == run.broods[process_id]
        unsuccessful = runs.find(
            ledger.tx, *siblings, columns.status.in_(("failed", "killed", "skipped"))
        )
        for child in unsuccessful:
            child.status, child.reason, child.ended_at = "queued", None, None
            child.pinned = run.row.pinned
            if child.chain in series:
                runs.save(ledger.tx, child)
            else:
                start_queued(ledger, child)
            if child.link == "serie":
                series.add(child.chain)
        if not runs.any_running(ledger.tx, run.row.seq, run.broods[process_id]):
            # They have all been resumed by themselves, and have succeeded.
            if run.progress.state(process_id) == "waiting":
                ledger.record(run, process_id, "end")
            ledger.record(run, process_id, "children_done")
