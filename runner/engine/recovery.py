"""Taking over from nodes that have died."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from sqlalchemy import Connection, select

from runner.engine import leftovers
from runner.engine.concluding import conclude
from runner.engine.ledger import Ledger
from runner.engine.performer import put_back
from runner.engine.queueing import Job, executor_of, job_of
from runner.engine.results import record_result
from runner.sdk.executor import Result
from runner.store import attempts, nodes, notifications, runs, tables
from runner.store.attempts import AttemptRow
from runner.store.nodes import NodeRow
from runner.store.runs import RunRow

if TYPE_CHECKING:
    from runner.engine.engine import Engine

log = logging.getLogger("runner.engine")

T = TypeVar("T")

LOST = "lost: the runner that started it died, so its outcome is unknown"


async def recover(engine: "Engine") -> list[NodeRow]:
    """Recover the work of every dead node. Returns the other nodes, those that live."""
    owners, listed = await engine.store.read(_owners_and_nodes)
    others = [node for node in listed if node.id != engine.node.id]
    living = await engine.peers.living(others)
    seen_at = dict.fromkeys(owners) | {node.id: node.seen_at for node in others}
    for node_id in seen_at.keys() - {engine.node.id, *(node.id for node in living)}:
        await engine.peers.fence(node_id)
        async with engine.peers.exclusively(f"recovery of {node_id}"):
            await _take_over(engine, node_id, seen_at[node_id])
    return living


async def _take_over(engine: "Engine", node_id: str, seen_at: float | None) -> None:
    def if_still_silent(work: Callable[[str, Ledger], T], ledger: Ledger) -> T | None:
        """A node that was only frozen may be back, with new attempts."""
        is_silent = nodes.last_seen(ledger.tx, node_id) in (seen_at, None)
        ledger.wakes_peers = True  # it then learns what it has lost
        return work(node_id, ledger) if is_silent else None

    if jobs := await engine.transact(partial(if_still_silent, _jobs_of)):
        log.warning("recovering %d attempt(s) of a runner that died", len(jobs))
        await asyncio.to_thread(leftovers.end_leftovers, jobs)
        await asyncio.gather(*(_give_up(engine, job) for job in jobs))
    await engine.transact(partial(if_still_silent, retire))


def _owners_and_nodes(connection: Connection) -> tuple[set[str], list[NodeRow]]:
    # Owners first: a node has its row before it has attempts, so a new one is never taken for dead.
    query = select(tables.attempts.c.node).where(*attempts.is_unfinished("running")).distinct()
    return set(connection.scalars(query)), nodes.read_all(connection)


def _jobs_of(node_id: str, ledger: Ledger) -> list[Job]:
    owned = *attempts.is_unfinished("running"), tables.attempts.c.node == node_id
    return [job_of(ledger, attempt) for attempt in attempts.find(ledger.tx, *owned)]


async def _give_up(engine: "Engine", job: Job) -> None:
    executor, family = executor_of(engine.project, job.process), job.run.row.family
    if executor and executor.resumable:
        await engine.transact(lambda ledger: put_back(ledger, job), family)
    else:
        conclusion = await conclude(engine, job, "lost", Result(LOST))
        await engine.transact(lambda ledger: record_result(ledger, conclusion), family)


def retire(node_id: str, ledger: Ledger) -> None:
    """Leave a node's runs and notifications to any daemon, and forget it."""
    tx, columns = ledger.tx, tables.runs.c
    nodes.delete(tx, node_id)  # first, so that nothing more is pinned to it
    # Again and again: while this waits for one run's lock, that run may start another.
    while pinned := runs.find(tx, columns.ended_at.is_(None), columns.pinned == node_id):
        for found in pinned:
            _unpin_run(ledger, ledger.row(found.seq))
    columns = tables.attempts.c
    for attempt in attempts.find(tx, columns.ended_at.is_(None), columns.pinned == node_id):
        _unpin_attempt(ledger, attempt)
    ledger.engine.dispatcher.retire(ledger, node_id)
    notifications.hand_over(tx, node_id, "")
    ledger.wakes_peers = True


def _unpin_run(ledger: Ledger, row: RunRow) -> None:
    row.pinned = ""
    runs.save(ledger.tx, row)
    if row.status == "running":
        ledger.record(ledger.run(row.seq, row), None, "unpin")  # so that other nodes reread it
    elif row.status == "queued" and row.lane:
        ledger.lanes_to_promote[row.lane] = None


def _unpin_attempt(ledger: Ledger, attempt: AttemptRow) -> None:
    ledger.run(attempt.run)
    if attempt.queue:
        ledger.queues[attempt.queue]
    attempt = attempts.by_key(ledger.tx, attempt.key) or attempt  # as it stands under those locks
    attempt.pinned = ""
    attempts.save(ledger.tx, attempt)
    if attempt.status == "queued":
        ledger.engine.dispatcher.submit(ledger, attempt)
