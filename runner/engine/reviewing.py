"""Looking at the store for what other processes have left for this node."""

from functools import partial

from sqlalchemy import select

from runner.engine import starting
from runner.engine.ledger import Ledger
from runner.store import attempts, notifications, runs, tables
from runner.store.runs import RunRow

_RUNS = tables.runs.c


def review(ledger: Ledger) -> None:
    engine, tx = ledger.engine, ledger.tx
    node, columns = engine.node, tables.attempts.c
    to_stop = (
        *attempts.is_unfinished("running"),
        columns.node == node.id,
        columns.stop_requested == 1,
    )
    for attempt in attempts.find(tx, *to_stop):
        tx.after_commit.append(partial(engine.performer.interrupt, attempt.key, "killed"))
    engine.dispatcher.review(ledger)
    if node.state != "serving":
        return
    if node.role == "one-shot":
        _take_own_turns(ledger)
        return
    in_line = *runs.is_unfinished("queued"), _RUNS.held.is_(None), _RUNS.parent.is_(None)
    lanes = tx.connection.scalars(select(_RUNS.lane).where(*in_line).distinct())
    ledger.lanes_to_promote |= dict.fromkeys(sorted(lanes, reverse=True))
    notifications.hand_over(tx, "", node.id)
    # All of its own: a commit whose reply was lost has poked none.
    senders = tables.notifications.c
    for lane in tx.connection.scalars(
        select(senders.lane).where(senders.node == node.id).distinct()
    ):
        tx.after_commit.append(partial(engine.outbox.poke, lane))


def _take_own_turns(ledger: Ledger) -> None:
    """With no daemon, what one left behind will not move, so a one-shot does not wait for it."""
    own = _RUNS.pinned == ledger.engine.node.id, _RUNS.held.is_(None), _RUNS.parent.is_(None)
    waiting = runs.find(ledger.tx, *runs.is_unfinished("queued"), *own)
    if any(node.role != "one-shot" and node.state == "serving" for node in ledger.engine.others):
        ledger.lanes_to_promote |= dict.fromkeys(row.lane for row in waiting if row.lane)
        return
    attended = _attended_runs(ledger) if waiting else []
    for row in sorted(waiting, key=lambda row: -row.priority):
        of_chain = sum(other.chain == row.chain for other in attended)
        queue_is_busy = starting.is_named_queue(row.lane) and any(
            o.lane == row.lane for o in attended
        )
        if not queue_is_busy and of_chain < ledger.definition(row).max_concurrent_runs:
            attended.append(locked := ledger.row(row.seq))
            if locked.status == "queued":
                starting.start_queued(ledger, locked)


def _attended_runs(ledger: Ledger) -> list[RunRow]:
    """Runs that some process is still working on: a one-shot, or a daemon that drains."""
    with_work = select(tables.attempts.c.run).where(*attempts.is_unfinished("running"))
    families = select(_RUNS.family).where(_RUNS.seq.in_(with_work)).correlate(None)
    is_attended = (_RUNS.pinned != "") | _RUNS.chain.in_(families)
    return runs.find(ledger.tx, *runs.is_unfinished("running"), _RUNS.parent.is_(None), is_attended)
