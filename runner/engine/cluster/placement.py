"""Where an attempt is to run, and the PGQueuer entrypoint that stands for that place."""

import json
from typing import NamedTuple

from sqlalchemy import select

from runner.engine.ledger import Ledger
from runner.plan.model import DEFAULT_GROUP
from runner.store import attempts, tables
from runner.store.attempts import AttemptKey, AttemptRow
from runner.store.statements import Statement, constant, matches

_ATTEMPTS, _NODES = tables.attempts, tables.nodes
# The lock keeps the node from retiring until it can see the attempt that is pinned to it.
_LATEST_NODE = Statement(
    lambda _: (
        select(_NODES.c.id)
        .join_from(_ATTEMPTS, _NODES, _ATTEMPTS.c.node == _NODES.c.id)
        .where(*matches(_ATTEMPTS, "run", "worker_group"), _ATTEMPTS.c.pool != constant("idle"))
        .order_by(_ATTEMPTS.c.number.desc())
        .limit(1)
        .with_for_update(of=_NODES, read=True, key_share=True)
    )
)


class Ticket(NamedTuple):
    """A job's payload."""

    run: int
    number: int
    family: str
    """The chain to lock, or "" if its sender did not know."""

    @property
    def key(self) -> AttemptKey:
        return self.run, self.number

    def encode(self) -> bytes:
        return json.dumps(self).encode()

    @classmethod
    def decode(cls, payload: bytes) -> "Ticket":
        return cls(*json.loads(payload))


def group_entrypoint(pool: str, group: str) -> str:
    return f"{pool}/group/{group}"


def node_entrypoint(pool: str, node_id: str) -> str:
    return f"{pool}/node/{node_id}"


def pool_of(entrypoint: str) -> str:
    return entrypoint.partition("/")[0]


def entrypoint_of(attempt: AttemptRow) -> str:
    if attempt.pinned:
        return node_entrypoint(attempt.pool, attempt.pinned)
    return group_entrypoint(attempt.pool, attempt.worker_group)


def place(ledger: Ledger, attempt: AttemptRow) -> None:
    """Pin a queued attempt to the one node that may run it, or free it for its whole group."""
    run, node_id = ledger.run(attempt.run), ""
    is_new = attempt.started_at is None  # any other was put back by a node that is leaving
    if is_new and run.row.pinned and attempt.worker_group == DEFAULT_GROUP:
        node_id = run.row.pinned
    elif is_new and run.chain.same_node and attempt.pool != "idle":
        found = ledger.tx.one(_LATEST_NODE, run=attempt.run, worker_group=attempt.worker_group)
        node_id = found[0] if found else ""
    if node_id != attempt.pinned:
        attempt.pinned = node_id
        attempts.save(ledger.tx, attempt)
