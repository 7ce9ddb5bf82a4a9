"""Child runs: which ones a process has, and what the end of one means to its parent.

A `call` is a batch of one child run, and a `for_each` a batch with one for each item. They do the
work of an attempt, which waits for them. Runnerty's child and iterable chains are a batch that
follows a process's success. `batches.py` starts the runs of both kinds as there is room.
"""

from collections.abc import Sequence

from runner.engine import pools
from runner.engine.definitions import item_chain_id
from runner.engine.journal import (
    BatchAdopted,
    BatchOpened,
    BatchReopened,
    BatchRequeuing,
    ChildFailed,
    ChildIncomplete,
    ChildShared,
    Part,
    SeriesAborted,
)
from runner.engine.notify import named_values, notify, stored_values
from runner.engine.run_state import ITEMS, ChildBatch, RunState
from runner.engine.unit_of_work import UnitOfWork
from runner.engine.values.event_values import EventValues
from runner.engine.values.execution import items_of
from runner.engine.values.masking import shown_stored
from runner.engine.values.scope import RunScope
from runner.expressions.values import Json, to_json
from runner.plan.model import Cause, Chain, Process, Project
from runner.store.queries import batches
from runner.store.queries.attempts import AttemptRow
from runner.store.queries.batches import BatchKey

_MAX_ITEM_LENGTH = 60


def key_of(run: RunState, batch: ChildBatch) -> BatchKey:
    return BatchKey(run.row.seq, batch.number)


def child_chains(project: Project, run: RunState, process: Process) -> list[Chain]:
    """The chains that follow a process, as they were when its run was accepted."""
    children = run.chain.children
    if children == () or run.inputs.get("alone") or run.row.link == "item":
        return []
    cause = Cause(run.chain.id, process.id)
    if children is None:
        return project.followers.get(cause, [])
    return [chain for chain in children if cause in chain.causes]


def followers(uow: UnitOfWork, run: RunState, process: Process, items: int) -> list[Part]:
    """The child runs that a process's success calls for."""
    return [
        _following(uow, chain, items if chain.iterable else 1)
        for chain in child_chains(uow.project, run, process)
        if items or not chain.iterable
    ]


def _following(uow: UnitOfWork, chain: Chain, size: int) -> Part:
    return _part(uow, chain, chain.iterable or "child", size, chain.max_parallel_items)


def _part(uow: UnitOfWork, chain: Chain, link: str, size: int, limit: int) -> Part:
    version, quiet = uow.keep_definition(chain), int(chain.quiet)
    part = Part(chain=chain.id, version=version, link=link, quiet=quiet, size=size, limit=limit)
    part["priority"] = chain.priority
    return part


def _open(uow: UnitOfWork, run: RunState, entry: BatchOpened | BatchReopened) -> None:
    uow.record(run, entry)
    uow.batches_to_tend[run, entry.process] = None


def open_for_followers(
    uow: UnitOfWork,
    run: RunState,
    process: Process,
    parts: list[Part],
    items: Sequence[Json],
    shared: dict[str, Json],
    values: EventValues,
) -> None:
    """Open the batch that `followers` gave. Even a killed run does, so that a resume runs it."""
    if not run.is_stopping:
        notify(uow, run, "on_start_childs", process, values)
    later = [process.notifications.get(e) for e in ("on_end_childs", "on_fail_childs", "on_fail")]
    kept = stored_values(uow, values, named_values(uow, later), run) if any(later) else None
    _open(uow, run, BatchOpened(process.id, parts, items, shared or None, kept))


def open_for_items(uow: UnitOfWork, run: RunState) -> None:
    """Open the batch of an iterable chain that was started with a list of items."""
    if items := run.inputs["items"]:
        _open(uow, run, BatchOpened(ITEMS, [_following(uow, run.chain, len(items))]))


def open_for_attempt(uow: UnitOfWork, run: RunState, attempt: AttemptRow) -> ChildBatch:
    """Open the batch of a `call` or a `for_each`. Raises `ValueError` if it has no list."""
    process, held = run.chain.processes[attempt.process], pools.needs_of(attempt) or None
    for_each, part = process.for_each, _own_part(uow, run, process)
    # A retry or a further round starts afresh. The first attempt after a resume goes on.
    earlier = run.batches.get(process.id) if run.tries[process.id] == 1 else None
    if for_each:
        part["written"] = for_each.digest
    if earlier and _is_same_work(earlier, part, process) and _has_list(uow, run, earlier, part):
        uow.record(run, BatchAdopted(process.id, attempt.number, held))
        _reopen(uow, run, earlier, [part | {"size": earlier.size}])
        return earlier
    items = None
    if for_each:
        items = items_of(for_each.items, RunScope(uow.project, run, uow.shared(), process))
        part["size"] = len(items)
    _open(uow, run, BatchOpened(process.id, [part], items, attempt=attempt.number, pools=held))
    return run.batches[process.id]


def _own_part(uow: UnitOfWork, run: RunState, process: Process) -> Part:
    if (for_each := process.for_each) is None:
        return _part(uow, _called(run, process), "call", 1, 1)
    is_direct, limit = _is_plain_call(for_each.each), for_each.max_parallel
    if process.call and (earlier := run.batches.get(process.id)) and not earlier.follows:
        is_direct = earlier.parts[0]["link"] == "call"  # so that the items that are done stay done
    if is_direct:
        return _part(uow, _called(run, process), "call", 0, limit)
    name, version = item_chain_id(run.row.chain, process.id), run.row.definition
    return Part(chain=name, version=version, link="item", quiet=1, size=0, limit=limit)


def _is_same_work(earlier: ChildBatch, part: Part, process: Process) -> bool:
    """It is, unless the run has taken a later plan in which the process does something else."""
    is_loop = earlier.items is not None
    chains = [one["chain"] for one in earlier.parts]
    return not earlier.follows and is_loop == bool(process.for_each) and chains == [part["chain"]]


def _has_list(uow: UnitOfWork, run: RunState, earlier: ChildBatch, part: Part) -> bool:
    """Whether a batch has the plan's list. Raises `ValueError` if it has done part of another."""
    if earlier.parts[0].get("written") == part.get("written"):
        return True
    if done := batches.count_by_status(uow.tx, key_of(run, earlier)).get("success"):
        raise ValueError(
            f"the for_each list has changed, but {done} of its old items are already done:"
            " rerun the run, or put the list back"
        )
    return False


def _is_plain_call(each: Process) -> bool:
    """Whether an item has nothing to do around its call, and so needs no run of its own."""
    more = each.retries.count, each.timeout, each.repeat, each.pools, each.outputs
    return each.call is not None and not (any(more) or each.output_filter or each.output_order)


def _called(run: RunState, process: Process) -> Chain:
    for chain in run.chain.children or ():
        if chain.id == process.call:
            return chain
    raise ValueError(f"the chain {process.call} was not loaded")


def reopen_followers(uow: UnitOfWork, run: RunState, batch: ChildBatch) -> None:
    """Have the child runs that follow a process go on, on the versions that the run has now."""
    chains = {chain.id: chain for chain in (run.chain, *(run.chain.children or ()))}
    parts = [
        part | {"version": uow.keep_definition(chains[part["chain"]])}
        if part["chain"] in chains
        else part
        for part in batch.parts
    ]
    _reopen(uow, run, batch, parts)


def _reopen(uow: UnitOfWork, run: RunState, batch: ChildBatch, parts: list[Part]) -> None:
    _open(uow, run, BatchReopened(batch.process))
    uow.record(run, BatchRequeuing(batch.process, has_more=True, parts=parts))


def share_with_parents(uow: UnitOfWork, run: RunState, shared: dict[str, Json]) -> None:
    while run.parent:
        uow.record(run := run.parent, ChildShared(shared))


def child_ended(uow: UnitOfWork, child: RunState) -> None:
    """Note in its parent's journal what there is to say of a child run, and make room."""
    row, parent, batch = child.row, child.parent, child.batch
    if parent is None or batch is None:
        return
    uow.batches_to_tend[parent, batch.process] = None
    reason = row.reason or ""
    if row.link == "item":
        reason = reason.removeprefix(f"{batch.process}: ")
    if row.status == "success":
        known, is_worse = batch.incomplete, child.has_failed_children
        if reason and (known is None or is_worse > known.has_failed_children):
            name = _name_of(uow.project, child, batch)
            uow.record(parent, ChildIncomplete(batch.process, f"in {name}: {reason}", is_worse))
        return
    if batch.error is None:
        name = _name_of(uow.project, child, batch)
        uow.record(parent, ChildFailed(batch.process, f"{name} {row.status}: {reason}"))
    process = parent.chain.processes.get(batch.process)
    aborts = child.chain.abort_serie_on_error or (process and process.fail_on_child_fail)
    known_end = batch.aborted.get(row.chain)
    if row.link == "serie" and aborts and (known_end is None or row.seq < known_end.after):
        reason = f"item {row.id} failed"
        uow.record(parent, SeriesAborted(batch.process, row.chain, row.seq, reason))


def _name_of(project: Project, child: RunState, batch: ChildBatch) -> str:
    """What a parent's reason calls a child run. An item is masked before it is cut short."""
    row = child.row
    if batch.follows or batch.items is None or row.position is None:
        return f"child run {row.id} of {row.chain}"
    item = to_json(shown_stored(project, child, batch.items[row.position]))
    if len(item) > _MAX_ITEM_LENGTH:
        item = f"{item[:_MAX_ITEM_LENGTH]}…"
    return f"item {row.position} ({item}, run {row.id})"
