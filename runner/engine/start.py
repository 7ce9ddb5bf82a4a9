"""Starting runs: when their turn in a queue comes, as children, or again after a resume."""

import json
from collections.abc import Mapping

from runner.engine.journal import ChildrenDone, ChildrenStarted, ProcessChanged, Resumed
from runner.engine.notify import notify
from runner.engine.run_state import ITEMS, Inputs, RunState
from runner.engine.unit_of_work import UnitOfWork
from runner.expressions.values import Json
from runner.plan.model import Chain
from runner.store.queries import runs
from runner.store.queries.runs import RunRow

_OWN_QUEUE, _NAMED_QUEUE = "chain:", "queue:"


def queue_of(chain: Chain) -> str:
    """Where a chain's runs wait: in its named queue, or in a queue of its own."""
    return f"{_NAMED_QUEUE}{chain.queue}" if chain.queue else f"{_OWN_QUEUE}{chain.id}"


def is_named_queue(queue: str | None) -> bool:
    return queue is not None and queue.startswith(_NAMED_QUEUE)


def join_queue(uow: UnitOfWork, row: RunRow) -> None:
    """Count a run whose row now says that it is queued."""
    assert row.queue
    uow.chains[row.chain].queued += 1
    uow.queues_to_promote[row.queue] = None
    uow.announce(row)


def leave_queue(uow: UnitOfWork, run: RunState) -> None:
    """Give up the place of a run that has ended."""
    row = run.row
    assert row.queue
    uow.chains[row.chain].running -= 1
    if is_named_queue(row.queue):
        uow.queues[row.queue].running -= 1
    uow.queues_to_promote[row.queue] = None
    uow.chains_with_room[row.chain] = None


def unblock(uow: UnitOfWork, chain_id: str) -> None:
    """Promote the other queues that a chain's runs may wait in, as they can after a reload.

    A run at the head of a free queue holds it up for as long as its chain has no room.
    """
    counts, chain = uow.chains[chain_id], uow.project.chains.get(chain_id)
    if counts.queued and (chain is None or counts.running < chain.max_concurrent_runs):
        uow.queues_to_promote[f"{_OWN_QUEUE}{chain_id}"] = None
        promote_free_queues(uow)


def promote_free_queues(uow: UnitOfWork) -> None:
    """Put each named queue on the agenda that has a run waiting and none running."""
    # The store does not know yet what this transaction has freed.
    freed = (row.name for row in uow.queues if is_named_queue(row.name) and not row.running)
    uow.queues_to_promote |= dict.fromkeys((*freed, *runs.free_queues_in_use(uow.tx)))


def promote(uow: UnitOfWork, queue: str) -> None:
    """Start the runs at the head of a queue for as long as there is room."""
    while (room := _room(uow, queue)) > 0 and (rows := runs.first_in_queue(uow.tx, queue, room)):
        for row in rows:
            if uow.tx.locks_rows and is_named_queue(queue):
                row = uow.row(row.seq)  # it may be of a chain that was not locked until now
                if row.status != "queued":
                    continue
            limits = uow.project.chains.get(row.chain) or uow.definition(row)
            if uow.chains[row.chain].running >= limits.max_concurrent_runs:
                return
            # Conditions read the environment and the plan, so only a node that serves it starts it.
            if not uow.node.serves(row.pinned):
                uow.effects.wakes_peers = True
                return
            start_queued(uow, row)


def _room(uow: UnitOfWork, queue: str) -> int:
    """How many runs of a queue may start, at most."""
    if is_named_queue(queue):
        return 1 - uow.queues[queue].running
    chain_id = queue.removeprefix(_OWN_QUEUE)
    counts, chain = uow.chains[chain_id], uow.project.chains.get(chain_id)
    return min(counts.queued, chain.max_concurrent_runs - counts.running if chain else 1)


def start_queued(uow: UnitOfWork, row: RunRow) -> None:
    """Start a queued run now. One that has started before is resumed."""
    resumes = row.started_at is not None
    row.status, row.started_at = "running", row.started_at or uow.now
    runs.save(uow.tx, row)
    if row.parent is None:
        uow.chains[row.chain].queued -= 1
    if resumes:
        begin(uow, uow.run(row.seq, row), resumes=True)
    else:
        begin(uow, uow.new_run(row, uow.definition(row)))


def begin(uow: UnitOfWork, run: RunState, *, resumes: bool = False) -> None:
    """Take up a run whose row now says that it is running."""
    row = run.row
    if row.parent is None:
        uow.chains[row.chain].running += 1
        if row.queue and is_named_queue(row.queue):
            uow.queues[row.queue].running += 1
    uow.announce(row)
    uow.runs_to_advance[run] = None
    if "items" not in run.inputs:
        notify(uow, run, "on_start")
    if resumes:
        uow.record(run, Resumed())
        for process_id in [name for name, batch in run.batches.items() if batch.error]:
            _restart_children(uow, run, process_id)
    elif items := run.inputs.get("items"):
        each = [Inputs(item=[one]) for one in items]
        for inputs in each if "only" in run.inputs else ():
            inputs["only"] = run.inputs["only"]
        start_children(uow, run, ITEMS, [(run.chain, each)])


def start_children(
    uow: UnitOfWork,
    parent: RunState,
    process_id: str,
    children: list[tuple[Chain, list[Inputs]]],
    values: Mapping[str, Json] | None = None,
) -> None:
    """Make a batch of child runs, one for each input of each chain, and start those that may."""
    batch, above = uow.record(parent, ChildrenStarted(process_id, values)), parent.row
    for chain, all_inputs in children:
        version = uow.keep_definition(chain)
        for position, inputs in enumerate(all_inputs):
            if parent.inputs.get("alone"):
                inputs["alone"] = True
            starts = not parent.killed and (position == 0 or chain.iterable != "serie")
            row = RunRow(
                chain=chain.id,
                status="running" if starts else "queued",
                trigger=above.trigger,
                created_at=uow.now,
                scheduled_at=above.scheduled_at,
                root_chain=above.root_chain,
                definition=version,
                pinned=above.pinned,
                quiet=int(chain.quiet),
                cause=above.id,
                parent=above.seq,
                parent_process=process_id,
                batch=batch,
                link=chain.iterable or "child",
                started_at=uow.now if starts else None,
                inputs=json.dumps(inputs),
            )
            runs.insert(uow.tx, row)
            if starts:
                begin(uow, uow.new_run(row, chain, inputs))


def _restart_children(uow: UnitOfWork, run: RunState, process_id: str) -> None:
    """Resume the children of a process that did not succeed. A series goes one at a time again."""
    uow.record(run, ChildrenStarted(process_id))
    batch = run.batches[process_id].number
    running = runs.running_children(uow.tx, run.row.seq)  # those that were resumed by themselves
    series_under_way = {one.chain for one in running if (one.batch, one.link) == (batch, "serie")}
    for child in runs.unsuccessful_children(uow.tx, run.row.seq, batch):
        child.status, child.reason, child.ended_at = "queued", None, None
        child.pinned = run.row.pinned
        if child.chain in series_under_way:
            runs.save(uow.tx, child)
        else:
            start_queued(uow, child)
        if child.link == "serie":
            series_under_way.add(child.chain)
    if not runs.any_running(uow.tx, run.row.seq, batch):
        # They have all been resumed by themselves, and have succeeded.
        if run.progress.state(process_id) == "waiting":
            uow.record(run, ProcessChanged(process_id, "end"))
        uow.record(run, ChildrenDone(process_id))
