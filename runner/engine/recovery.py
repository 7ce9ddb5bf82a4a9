"""Taking over from nodes that have died."""

import asyncio
import logging
from functools import partial
from typing import TYPE_CHECKING

from sqlalchemy import Connection, select

from runner.engine import leftovers
from runner.engine.concluding import conclude
from runner.engine.ledger import Ledger
from runner.engine.performer import put_back
from runner.engine.queueing import Job, executor_of, job_of
from runner.engine.results import record_result
from runner.sdk.executor import Result
from runner.store import attempts, nodes, notifications, runs, tables
from runner.store.nodes import NodeRow

if TYPE_CHECKING:
    from runner.engine.engine import Engine

log = logging.getLogger("runner.engine")

LOST = "lost: the runner that started it died, so its outcome is unknown"


async def recover(engine: "Engine") -> list[NodeRow]:
    """Recover the work of every dead node. Returns the other nodes, those that live."""
    owners, listed = await engine.store.read(_owners_and_nodes)
    others = [node for node in listed if node.id != engine.node.id]
    living = await engine.peers.living(others)
    known = owners | {node.id for node in others}
    for node_id in known - {engine.node.id, *(node.id for node in living)}:
        jobs = await engine.transact(partial(_jobs_of, node_id))
        if jobs:
            log.warning("recovering %d attempt(s) of a runner that died", len(jobs))
            await asyncio.to_thread(leftovers.end_leftovers, jobs)
            await asyncio.gather(*(_give_up(engine, job) for job in jobs))
        await engine.transact(partial(retire, node_id))
    return living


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
    for found in runs.find(tx, columns.ended_at.is_(None), columns.pinned == node_id):
        row = ledger.row(found.seq)
        row.pinned = ""
        runs.save(tx, row)
        if row.status == "running":
            ledger.record(ledger.run(row.seq, row), None, "unpin")  # so that other nodes reread it
        elif row.lane:
            ledger.lanes_to_promote[row.lane] = None
    columns = tables.attempts.c
    for attempt in attempts.find(tx, columns.ended_at.is_(None), columns.pinned == node_id):
        attempt.pinned = ""
        attempts.save(tx, attempt)
        if attempt.status == "queued":
            ledger.engine.dispatcher.submit(ledger, attempt)
    notifications.hand_over(tx, node_id, "")
    nodes.delete(tx, node_id)
    ledger.wakes_peers = True
