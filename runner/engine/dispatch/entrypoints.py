"""Addressing a cluster's jobs.

An entrypoint is PGQueuer's name for a queue. Ours stand for a pool on a node or in a group.
"""

import json
from functools import cache
from typing import NamedTuple

from runner.engine.node_state import NodeState
from runner.engine.timers import ANY_GROUP
from runner.store.queries.attempts import AttemptKey, AttemptRow


class Ticket(NamedTuple):
    """A job's payload: the attempt that it stands for."""

    run: int
    number: int
    root_chain: str
    """The chain to lock, or "" if its sender did not know."""

    @property
    def key(self) -> AttemptKey:
        return self.run, self.number

    def encode(self) -> bytes:
        return json.dumps(self).encode()

    @classmethod
    def decode(cls, payload: bytes) -> "Ticket":
        return cls(*json.loads(payload))


def _group_entrypoint(pool: str, group: str) -> str:
    return f"{pool}/group/{group}"


def node_entrypoint(pool: str, node_id: str) -> str:
    return f"{pool}/node/{node_id}"


def pool_of(entrypoint: str) -> str:
    return entrypoint.partition("/")[0]


def entrypoint_of(attempt: AttemptRow, *, is_delayed: bool = False) -> str:
    """A delayed job is an alarm, which needs no slot. Its attempt gets in line when it rings."""
    pool = "idle" if is_delayed else attempt.pool
    if attempt.pinned:
        return node_entrypoint(pool, attempt.pinned)
    return _group_entrypoint(pool, attempt.worker_group)


def entrypoints_served(node: NodeState, pool: str) -> list[str]:
    """Those that a node takes jobs from, as it stands."""
    own = node_entrypoint(pool, node.row.id)
    if node.is_working:
        shared = _of_groups(pool, node.row.groups)
        if pool == "idle" and node.row.role != "one-shot":
            return [own, *shared, _group_entrypoint(pool, ANY_GROUP)]
        return [own, *shared]
    return [own] if finishes_runs(node) else []


@cache
def _of_groups(pool: str, groups: str) -> tuple[str, ...]:
    """`groups` is as a node's row has them."""
    return tuple(_group_entrypoint(pool, group) for group in json.loads(groups))


def finishes_runs(node: NodeState) -> bool:
    """Whether a node that drains goes on with the `same_node` runs that have begun on it."""
    return node.row.role != "one-shot" and not node.is_abandoning


def is_served(node: NodeState, attempt: AttemptRow) -> bool:
    return entrypoint_of(attempt) in entrypoints_served(node, attempt.pool)


def servers(node: NodeState, entrypoint: str) -> list[str]:
    """The nodes of the entrypoint's group, as of the last review."""
    pool = pool_of(entrypoint)
    return [
        one.id
        for one in (node.row, *node.others)
        if one.state == "serving" and entrypoint in _of_groups(pool, one.groups)
    ]
