"""Dispatch in a cluster: each queued attempt has a PGQueuer job, committed with it.

A job is only a delivery. It may come twice, late or to the wrong node, so the claim checks the row.
PGQueuer is slow to import, so a command that queues nothing does without it.
"""

import json
import logging
import random
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from runner.engine.attempts import claim, claim_of, executor_of, is_for_engine
from runner.engine.dispatch import messages, placement
from runner.engine.dispatch.messages import NewJobs, PeerMessage
from runner.engine.node_state import NodeState
from runner.engine.timers import ANY_GROUP
from runner.engine.unit_of_work import UnitOfWork
from runner.sdk.executor import POOLS
from runner.store.queries import attempts, nodes, runs
from runner.store.queries.attempts import NEVER, AttemptKey, AttemptRow

log = logging.getLogger("runner.engine")

_ROLLOUT_SECONDS = 60.0
"""How long an attempt whose executor this node does not know waits for a node that does."""
_OFFER_AGAIN_SECONDS = 1.0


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


@dataclass
class ReceivedJob:
    """A job that has reached this node."""

    ticket: Ticket
    was_claimed: bool = False
    """By a transaction that may have committed, even if it seemed to fail."""


# An entrypoint is PGQueuer's name for a queue. Ours stand for a pool on a node or in a group.


def _group_entrypoint(pool: str, group: str) -> str:
    return f"{pool}/group/{group}"


def _node_entrypoint(pool: str, node_id: str) -> str:
    return f"{pool}/node/{node_id}"


def pool_of(entrypoint: str) -> str:
    return entrypoint.partition("/")[0]


def entrypoint_of(attempt: AttemptRow) -> str:
    if attempt.pinned:
        return _node_entrypoint(attempt.pool, attempt.pinned)
    return _group_entrypoint(attempt.pool, attempt.worker_group)


def entrypoints_served(node: NodeState, pool: str) -> list[str]:
    """Those that a node takes jobs from, as it stands."""
    own = _node_entrypoint(pool, node.row.id)
    if node.is_working:
        groups = json.loads(node.row.groups)
        if pool == "idle" and node.row.role != "one-shot":
            groups.append(ANY_GROUP)
        return [own, *(_group_entrypoint(pool, group) for group in groups)]
    return [own] if finishes_runs(node) else []


def finishes_runs(node: NodeState) -> bool:
    """Whether a node that drains goes on with the `same_node` runs that have begun on it."""
    return node.row.role != "one-shot" and not node.is_abandoning


class ClusterDispatcher:
    """Gives each queued attempt a job, and claims the attempts whose jobs reach this node."""

    def __init__(self) -> None:
        self._outgoing: list[tuple[str, bytes, float]] = []

    def submit(self, uow: UnitOfWork, attempt: AttemptRow, delay: float = 0) -> None:
        if attempt.due_at >= NEVER:
            return  # whatever wakes it submits it again
        root_chain = ""
        # One that a pool lets go is of a run that is not locked. Its claim places it.
        if attempt.queue is None:
            placement.place(uow, attempt)
            root_chain = uow.run(attempt.run).row.root_chain
        if not self._outgoing:
            uow.tx.after_rollback.append(self._outgoing.clear)
        payload = Ticket(*attempt.key, root_chain).encode()
        delay = max(delay, attempt.due_at - uow.now)
        self._outgoing.append((entrypoint_of(attempt), payload, delay))
        if uow.node.row.role == "one-shot" and not attempt.pinned and uow.node.is_working:
            _warn_if_unserved(uow, attempt.worker_group)

    def occupy(self, uow: UnitOfWork, attempt: AttemptRow) -> None:
        """Do nothing: an attempt has a slot for as long as its job is in hand."""

    def release(self, uow: UnitOfWork, attempt: AttemptRow) -> None:
        """Do nothing: an attempt's slot is free when its job ends."""

    def review(self, uow: UnitOfWork) -> None:
        """Do nothing: PGQueuer has the jobs that others queued."""

    def retire(self, uow: UnitOfWork, node_id: str) -> None:
        from runner.store.queries import jobs

        own = [_node_entrypoint(pool, node_id) for pool in POOLS]
        uow.tx.with_commit.append(partial(jobs.drop, own))

    def fill(self, uow: UnitOfWork) -> None:
        """Do nothing: an attempt is claimed when its job arrives."""

    def close(self, uow: UnitOfWork) -> None:
        counts = Counter((entrypoint, delay > 0) for entrypoint, _, delay in self._outgoing)
        new_jobs = [
            NewJobs(entrypoint, delayed, _any_server(uow.node, entrypoint) if count == 1 else "")
            for (entrypoint, delayed), count in counts.items()
        ]
        if self._outgoing:
            from runner.store.queries import jobs

            uow.tx.with_commit.append(partial(jobs.enqueue, self._outgoing.copy()))
            self._outgoing.clear()
        effects = uow.effects
        messages.send(
            uow.tx, PeerMessage(uow.node.row.id, effects.wakes_peers, new_jobs, effects.events)
        )

    def receive(self, uow: UnitOfWork, job: ReceivedJob) -> None:
        """Claim the attempt of a job that has arrived, or pass the job on, or drop it."""
        attempt = _unfinished(uow, job.ticket.key)
        if attempt is None or attempt.status == "held":
            return
        if attempt.status == "running":
            # Any other is its node's for as long as that lives, and then recovery's.
            if job.was_claimed and attempt.node == uow.node.row.id:
                uow.effects.claims.append(claim_of(uow, attempt))
            return
        away = placement.place(uow, attempt)
        is_served = entrypoint_of(attempt) in entrypoints_served(uow.node, attempt.pool)
        if attempt.due_at > uow.now or not is_served:
            self.submit(uow, attempt)
        elif is_for_engine(uow, attempt):
            uow.attempts_due[attempt.key] = None
        elif placement.waits_for(uow, attempt, away) if away else _waits_for_executor(uow, attempt):
            self.submit(uow, attempt, delay=_OFFER_AGAIN_SECONDS)
        else:
            job.was_claimed = True
            if away:
                placement.claim_to_fail(uow, attempt, away)
            else:
                claim(uow, attempt)
            attempts.save(uow.tx, attempt)


def _waits_for_executor(uow: UnitOfWork, attempt: AttemptRow) -> bool:
    """Whether to leave an attempt a little longer to a node that has its executor."""
    chain = uow.run(attempt.run).chain
    if attempt.completion or chain.error or uow.now - attempt.due_at >= _ROLLOUT_SECONDS:
        return False
    return executor_of(uow.project, chain.processes[attempt.process]) is None


def _unfinished(uow: UnitOfWork, key: AttemptKey) -> AttemptRow | None:
    """An attempt as it stands under its run's lock, unless it has ended."""
    attempt = attempts.as_read_ahead(uow.tx, key)
    if attempt is None and (row := runs.by_seq(uow.tx, key[0])):
        uow.lock(row.root_chain)
        attempt = attempts.by_key(uow.tx, key)
    return attempt if attempt and attempt.ended_at is None else None


def _any_server(node: NodeState, entrypoint: str) -> str:
    """A node of the entrypoint's group, by chance. It may be full, or gone."""
    pool = pool_of(entrypoint)
    servers = [
        one.id
        for one in (node.row, *node.others)
        if one.state == "serving"
        and any(entrypoint == _group_entrypoint(pool, group) for group in json.loads(one.groups))
    ]
    return random.choice(servers) if servers else ""


def _warn_if_unserved(uow: UnitOfWork, group: str) -> None:
    if not any(group in json.loads(node.groups) for node in nodes.read_all(uow.tx.connection)):
        message = f"waiting for a worker of the group {group}: none is running"
        uow.tx.after_commit.append(partial(log.warning, "%s", message, extra={"once": True}))
