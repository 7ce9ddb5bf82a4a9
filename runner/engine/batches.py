"""Tending a batch: starting its child runs as there is room, killing them, and closing it.

Only the runs under way cost anything, however many items are still to come.
"""

import json
import sys

from runner.engine import attempts, kill, start
from runner.engine.child_runs import key_of
from runner.engine.journal import (
    BatchClosed,
    BatchRequeuing,
    BatchStopped,
    ChildFailed,
    Part,
    ProcessChanged,
)
from runner.engine.notify import notify
from runner.engine.run_state import ITEMS, ChildBatch, Inputs, RunState
from runner.engine.unit_of_work import UnitOfWork
from runner.engine.values.event_values import EventValues
from runner.expressions.stored import stored_list, to_stored
from runner.expressions.values import MAX_VALUE_BYTES
from runner.plan.model import Process
from runner.sdk import tracing
from runner.sdk.executor import Result
from runner.store.queries import batches, runs
from runner.store.queries.runs import RunRow
from runner.timing.durations import brief

_LISTED_AHEAD = 100
"""So many of the first items that have to wait get a row at once, to be seen and to be killed."""
_KILL_COST = 4
"""Of a transaction's budget, in starts."""
_ROWS_PER_START = 4
"""How many rows one statement changes for the cost of a start."""


def tend(uow: UnitOfWork, run: RunState, process_id: str) -> None:
    """Take a process's batch as far as this transaction's slice allows."""
    if process_id not in run.open_batches:
        return
    batch, reruns = run.batches[process_id], run.progress.reruns
    if reruns and reruns[0].id != process_id and not batch.stopped_as:
        if not run.progress.halted:
            return
        uow.record(run, BatchStopped(process_id, "killed"))
    batch.parts = batch.parts or _parts_of_older_format(uow, run, batch)
    if batch.stopped_as:
        busy = _stop(uow, run, batch)
    elif batch.is_requeuing and not _requeue(uow, run, batch):
        return
    else:
        busy = [part for part in batch.parts if _feed(uow, run, batch, part)]
    failures = None if busy else _count_failures(uow, run, batch)
    if not batch.follows:
        if not busy:
            uow.record(run, BatchClosed(process_id, failures))
            _end_attempt(uow, run, batch)
        return
    if process := run.chain.processes.get(process_id):
        _report(uow, run, process, busy)
    if not busy:
        uow.record(run, BatchClosed(process_id, failures))


def _parts_of_older_format(uow: UnitOfWork, run: RunState, batch: ChildBatch) -> list[Part]:
    """Formats 0001 and 0002 made every row at once, so none is left to make."""
    return [
        Part(chain=chain, version=None, link=link, quiet=0, size=0, limit=limit)
        for chain, link in batches.chains_in(uow.tx, key_of(run, batch))
        for limit in [1 if link == "serie" else sys.maxsize]
    ]


# Starting


def _requeue(uow: UnitOfWork, run: RunState, batch: ChildBatch) -> bool:
    """Queue a slice of the runs that did not succeed. Returns whether that was the last of them."""
    for part in batch.parts:
        limit = _rows_left(uow)
        count = batches.queue_again(
            uow.tx, key_of(run, batch), part["chain"], part["version"], limit
        )
        if not _spend_on_rows(uow, run, count, limit):
            return False
    uow.record(run, BatchRequeuing(batch.process, has_more=False))
    return True


def _feed(uow: UnitOfWork, run: RunState, batch: ChildBatch, part: Part) -> bool:
    """Start the runs of one chain that there is room for. Returns whether any is yet to end."""
    key, aborted = key_of(run, batch), batch.aborted.get(part["chain"])
    if aborted and not _skip(uow, run, batch, part, aborted.reason, aborted.after):
        return True
    running, made, has_queued = batches.counts(uow.tx, key, part["chain"])
    to_make = 0 if aborted else part["size"] - made
    room = part["limit"] - running
    # Those that stand in the line of a pool come first, and take up room.
    queued = (
        batches.first_queued(uow.tx, key, part["chain"], room) if has_queued and room > 0 else []
    )
    for row in queued:
        if row.queue is None and _spend(uow, run):
            row.pinned, row.traceparent = run.row.pinned, _traceparent(run)
            runs.save(uow.tx, row)
            start.join_queue(uow, row)
    room -= len(queued)
    position = made
    while position < made + min(room, to_make) and _spend(uow, run):
        _start_new(uow, *_new_child(uow, run, batch, part, position))
        position += 1
    if made == 0 and position > 0:
        for ahead in range(position, min(position + _LISTED_AHEAD, to_make)):
            runs.insert(uow.tx, _new_child(uow, run, batch, part, ahead)[0])
    return bool(running or has_queued or to_make > 0)


def _spend(uow: UnitOfWork, run: RunState, cost: int = 1) -> bool:
    """Whether this slice has room for more work. If not, the run goes on in the next."""
    if uow.budget <= 0:
        uow.runs_to_continue[run] = None
        return False
    uow.budget -= cost
    return True


def _rows_left(uow: UnitOfWork) -> int:
    return max(uow.budget, 1) * _ROWS_PER_START


def _spend_on_rows(uow: UnitOfWork, run: RunState, count: int, limit: int) -> bool:
    """Whether a statement that changed so many rows left none. If not, the next slice goes on."""
    uow.budget -= count // _ROWS_PER_START
    if count == limit:
        uow.runs_to_continue[run] = None
    return count < limit


def _traceparent(run: RunState) -> str | None:
    return tracing.of_run(run.row.id, run.row.traceparent)


def _new_child(
    uow: UnitOfWork, parent: RunState, batch: ChildBatch, part: Part, position: int
) -> tuple[RunRow, Inputs]:
    inputs, above = _inputs(parent, batch, part["link"], position), parent.row
    if parent.inputs.get("alone"):
        inputs["alone"] = True
    if "host" in parent.inputs:
        inputs["host"] = parent.inputs["host"]
    row = RunRow(
        chain=part["chain"],
        status="queued",
        trigger=above.trigger,
        created_at=uow.now,
        scheduled_at=above.scheduled_at,
        root_chain=above.root_chain,
        definition=part["version"],
        pinned=above.pinned,
        quiet=part["quiet"],
        priority=part.get("priority", 0),
        cause=above.id,
        parent=above.seq,
        parent_process=batch.process,
        batch=batch.number,
        link=part["link"],
        inputs=json.dumps(inputs),
        position=position,
        started_by=above.started_by,
        traceparent=_traceparent(parent),
    )
    return row, inputs


def _inputs(parent: RunState, batch: ChildBatch, link: str, position: int) -> Inputs:
    if batch.process == ITEMS:
        item = parent.inputs["items"][position]
        inputs = (
            Inputs(stored_item=item) if "stored_items" in parent.inputs else Inputs(item=[item])
        )
        if "only" in parent.inputs:
            inputs["only"] = parent.inputs["only"]
        return inputs
    if link == "child" or batch.items is None:
        return Inputs(fields=batch.fields) if batch.fields else Inputs()
    item = batch.items[position]
    if link == "item":
        return Inputs(values={"item": item, "item_index": position})
    return Inputs(for_item=item) if link == "call" else Inputs(stored_item=item)


def _start_new(uow: UnitOfWork, row: RunRow, inputs: Inputs) -> None:
    chain = uow.definition(row)
    if chain.pools or (chain.parameters and row.link != "item"):
        runs.insert(uow.tx, row)
        start.join_queue(uow, row)
    else:
        row.status, row.started_at = "running", uow.now
        runs.insert(uow.tx, row)
        start.begin(uow, uow.new_run(row, chain, inputs))


# Killing


def _stop(uow: UnitOfWork, run: RunState, batch: ChildBatch) -> list[Part]:
    """Skip the runs that wait, and kill the others. Returns the parts that have some left."""
    key = key_of(run, batch)
    is_late = batch.stopped_as == "timeout" or (run.is_stopping and run.killed_outcome == "failed")
    reason = "its parent was stopped" if is_late else "its parent was killed"
    counts = [batches.counts(uow.tx, key, part["chain"]) for part in batch.parts]
    is_cut_short = (
        any(one.has_queued for one in counts) or sum(one.made for one in counts) < batch.size
    )
    if not batch.error and (is_cut_short or batch.is_requeuing):
        uow.record(run, ChildFailed(batch.process, "killed before all its child runs had started"))
    busy = [
        part
        for part, one in zip(batch.parts, counts, strict=True)
        if (one.has_queued and not _skip(uow, run, batch, part, reason)) or one.running
    ]
    limit = max(uow.budget, 0) // _KILL_COST + 2  # one more than the slice has room for
    for row in batches.running_after(uow.tx, key, batch.killed_through, limit):
        if not _spend(uow, run, _KILL_COST):
            break
        batch.killed_through = row.seq
        if batch.is_stopped_twice or not uow.run(row.seq, row).kills:
            kill.kill_run(uow, row, reason)
    return busy


def _skip(
    uow: UnitOfWork, run: RunState, batch: ChildBatch, part: Part, reason: str, after: int = 0
) -> bool:
    """Skip a slice of the runs that wait for their turn. Returns whether that was all of them."""
    limit = _rows_left(uow)
    lines = batches.skip_queued(uow.tx, key_of(run, batch), part["chain"], reason, after, limit)
    uow.queues_to_promote |= dict.fromkeys(filter(None, lines))
    return _spend_on_rows(uow, run, len(lines), limit)


# Closing


def _count_failures(uow: UnitOfWork, run: RunState, batch: ChildBatch) -> str | None:
    if batch.error is None:
        return None
    counts = batches.count_by_status(uow.tx, key_of(run, batch))
    total, failed = batch.size or sum(counts.values()), counts.get("failed", 0)
    failed += counts.get("killed", 0)
    not_run = total - failed - counts.get("success", 0)
    text = f"{failed} of {total} {'child runs' if batch.follows else 'items'} failed"
    return f"{text}, and {not_run} did not run" if not_run else text


def _end_attempt(uow: UnitOfWork, run: RunState, batch: ChildBatch) -> None:
    """Give the attempt of a `call` or a `for_each` what its child runs have come to."""
    process, attempt = run.chain.processes[batch.process], attempts.waiting_for(uow, run, batch)
    if batch.stopped_as == "killed":
        attempts.end_as_killed(uow, run, attempt)
        return
    if batch.stopped_as == "timeout":
        error = f"timed out after {brief(process.timeout or 0)}"
        result = Result(error if process.timeout_fails else None)
    elif batch.error:
        result = Result(f"{batch.failures}: {batch.error}" if process.for_each else batch.error)
    else:
        result = _gathered(uow, run, batch, process)
    attempts.give_result(uow, attempt, result)


def _gathered(uow: UnitOfWork, run: RunState, batch: ChildBatch, process: Process) -> Result:
    """The result of a batch whose runs have all succeeded, in stored form."""
    key, summary = key_of(run, batch), f"{batch.size} items" if process.for_each else ""
    if not process.keeps_result:
        return Result(summary=summary)
    if batches.results_size(uow.tx, key) > MAX_VALUE_BYTES:
        return Result(f"the results of its items are over {MAX_VALUE_BYTES >> 20} MB together")
    null = json.dumps(to_stored(None))
    results = json.loads(f"[{','.join(one or null for one in batches.results(uow.tx, key))}]")
    return Result(data=stored_list(results) if process.for_each else results[0], summary=summary)


def _report(uow: UnitOfWork, run: RunState, process: Process, busy: list[Part]) -> None:
    """End or fail a process as far as the child runs that follow it allow."""
    batch, state = run.batches[process.id], run.progress.state(process.id)
    is_fatal = process.fail_on_child_fail
    # A process does not wait for parallel items, though its run does.
    done_waiting = state == "waiting" and all(part["link"] == "parallel" for part in busy)
    if run.was_resumed and busy:  # unless they are what it failed for
        done_waiting &= not is_fatal
    if batch.error and (
        (done_waiting and (is_fatal or batch.stopped_as)) or (state == "end" and is_fatal)
    ):
        uow.record(run, ProcessChanged(process.id, "error", error=batch.error))
        _notify(uow, run, "on_fail", process)
    elif done_waiting:
        uow.record(run, ProcessChanged(process.id, "end"))
    if not busy:
        _notify(uow, run, "on_fail_childs" if batch.error else "on_end_childs", process)


def _notify(uow: UnitOfWork, run: RunState, event: str, process: Process) -> None:
    if not run.is_stopping:
        batch = run.batches[process.id]
        values = EventValues(**(batch.values or {}))
        if batch.error:
            values.outside = values.outside | {"ERROR": batch.error}
        notify(uow, run, event, process, values)
