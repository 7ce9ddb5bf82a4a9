"""A node among others: listing itself, finding what they left for it, and retiring."""

from runner.engine import lines, pools
from runner.engine.attempts import claim_of, locked
from runner.engine.effects import Claim
from runner.engine.journal import Unpinned
from runner.engine.unit_of_work import UnitOfWork
from runner.store.queries import attempts, nodes, notifications, runs
from runner.store.queries.runs import RunRow


def list_node(uow: UnitOfWork) -> None:
    """Write this node's row, and let the others know."""
    uow.node.row.seen_at = uow.now
    nodes.save(uow.tx, uow.node.row)
    uow.effects.wakes_peers = True


def review(uow: UnitOfWork) -> None:
    """Take up what other processes have written: kills, queued work and notifications."""
    node, tx = uow.node.row, uow.tx
    own = attempts.keys_running_on(tx, node.id)
    uow.effects.own_attempts = set(own)
    uow.effects.to_kill += (key for key, is_to_stop in own.items() if is_to_stop)
    uow.dispatcher.review(uow)
    if node.state != "serving":
        return
    if node.role == "one-shot":
        lines.start_own_runs(uow)
        uow.effects.destinations.update(notifications.destinations_of(tx, node.id))
        return
    pools.look_again(uow)
    notifications.hand_over(tx, "", node.id)
    # All of its own: a commit whose reply was lost has woken none.
    uow.effects.destinations.update(notifications.destinations_of(tx, node.id))


def is_still_silent(uow: UnitOfWork, node_id: str, seen_at: float | None) -> bool:
    """Whether a node that was taken for dead has not come back, as one that was frozen may."""
    uow.effects.wakes_peers = True  # if it has, it learns what it has lost
    return nodes.last_seen(uow.tx, node_id) in (seen_at, None)


def claims_of(uow: UnitOfWork, node_id: str) -> list[Claim]:
    """The attempts that a dead node was running."""
    return [claim_of(uow, attempt) for attempt in attempts.running_on(uow.tx, node_id)]


def retire(uow: UnitOfWork, node_id: str, heir: str = "") -> None:
    """Leave a node's runs and notifications to an `heir` or to any daemon, and forget the node."""
    tx = uow.tx
    nodes.delete(tx, node_id)  # first, so that nothing more is pinned to it
    # Again and again: while this waits for one run's lock, that run may start another.
    while pinned := runs.pinned_to(tx, node_id):
        for found in pinned:
            _repin(uow, uow.row(found.seq), heir)
    for attempt in attempts.pinned_to(tx, node_id):
        attempt = locked(uow, attempt)
        attempt.pinned = heir
        attempts.save(tx, attempt)
        if attempt.status == "queued":
            uow.dispatcher.submit(uow, attempt)
    uow.dispatcher.retire(uow, node_id)
    notifications.hand_over(tx, node_id, heir)
    uow.effects.wakes_peers = True


def _repin(uow: UnitOfWork, row: RunRow, node_id: str) -> None:
    row.pinned = node_id
    runs.save(uow.tx, row)
    if row.status == "running":
        uow.record(uow.run(row.seq, row), Unpinned())
    elif row.status == "queued" and row.queue:
        uow.queues_to_promote[row.queue] = None
