"""Dispatch in a cluster: a queued attempt has a PGQueuer job, committed with it.

A job is only a delivery. It may come twice, late or to the wrong node, so the claim checks the row.
A node that would deliver an attempt to itself claims it at once instead, with no job.
PGQueuer is slow to import, so a command that queues nothing does without it.
"""

import json
import logging
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

from runner.engine.attempts import claim_of, executor_of, is_for_engine
from runner.engine.dispatch import messages, placement
from runner.engine.dispatch.entrypoints import (
    Ticket,
    entrypoint_of,
    is_served,
    node_entrypoint,
    servers,
)
from runner.engine.dispatch.messages import NewJobs, PeerMessage
from runner.engine.dispatch.slots import Slot, Slots
from runner.engine.effects import Claim
from runner.engine.unit_of_work import UnitOfWork
from runner.rules.turns import may_keep_slot, next_turn
from runner.sdk.executor import POOLS
from runner.store.db.transaction import Transaction
from runner.store.queries import attempts, nodes, runs
from runner.store.queries.attempts import NEVER, TIMER, AttemptKey, AttemptRow
from runner.store.queries.cluster import NewJob

log = logging.getLogger("runner.engine")

_ROLLOUT_SECONDS = 60.0
"""How long an attempt whose executor this node does not know waits for a node that does."""
_OFFER_AGAIN_SECONDS = 1.0
_JOB_COST = 3
"""Of a transaction's budget, in starts. Other nodes wait for its locks meanwhile."""
_LEASE_SECONDS = 0.25
"""For so long a slot is handed from one attempt to the next. Then the work may move elsewhere."""


class Inbox(Protocol):
    """What the event loop knows of the jobs for this node. The writer's thread asks."""

    def is_seen(self) -> bool:
        """Whether the others take this node for alive, so that its claims will stand."""

    def room(self, pool: str) -> float:
        """The slots that were free at the last commit, less those of the jobs in hand."""

    def may_have_jobs(self, pool: str) -> bool:
        """Whether jobs may be waiting, or on their way here."""


@dataclass
class _Round:
    """What the dispatcher has noted in one transaction."""

    jobs: list[NewJob] = field(default_factory=list)
    freed: defaultdict[str, list[Slot]] = field(default_factory=lambda: defaultdict(list))
    chosen: dict[str, str] = field(default_factory=dict)
    """For each entrypoint, the node that is to have its first new attempt."""


class ClusterDispatcher:
    """Claims a queued attempt at once or gives it a job, and claims those whose jobs come here."""

    def __init__(self, parallel: int | None) -> None:
        self.inbox: Inbox | None = None
        """Set once the node takes jobs."""
        self.free: dict[str, float] = dict.fromkeys(POOLS, 0)
        """The free slots of each pool as of the last commit, for the event loop."""
        self._slots = Slots(parallel)
        self._round = _Round()
        self._round_of: UnitOfWork | None = None
        self._in_doubt: dict[AttemptKey, Claim] = {}
        """The claims of commits that seemed to fail. They stand if only the reply was lost."""

    def submit(self, uow: UnitOfWork, attempt: AttemptRow) -> None:
        if attempt.due_at >= NEVER:
            return  # whatever wakes it submits it again
        # One that a pool lets go is of a run that is not locked. Its claim places it.
        if attempt.queue is not None:
            self._send(uow, attempt, "")
            return
        away, run = placement.place(uow, attempt), uow.run(attempt.run)
        if away or not self._claim_at_once(uow, attempt):
            self._send(uow, attempt, run.row.root_chain)
        elif run.chain.same_node or attempt.pinned:  # placing it may have written its row
            attempts.save(uow.tx, attempt)

    def occupy(self, uow: UnitOfWork, attempt: AttemptRow) -> None:
        self._slots.occupy(uow, attempt)

    def release(self, uow: UnitOfWork, attempt: AttemptRow) -> None:
        if slot := self._slots.release(uow, attempt.pool, attempt.key):
            self._noted(uow).freed[attempt.pool].append(slot)

    def review(self, uow: UnitOfWork) -> None:
        for key in list(self._in_doubt):
            self._resolve_doubt(uow, key, _unfinished(uow, key))
        if (own := uow.effects.own_attempts) is not None:
            own.update(claim.attempt.key for claim in uow.effects.claims)
            self._slots.keep_only(uow, own)

    def retire(self, uow: UnitOfWork, node_id: str) -> None:
        from runner.store.queries import jobs

        own = [node_entrypoint(pool, node_id) for pool in POOLS]
        uow.tx.with_commit.append(partial(jobs.drop, own))

    def fill(self, uow: UnitOfWork) -> None:
        """Do nothing: an attempt that was not claimed at once is claimed when its job arrives."""

    def close(self, uow: UnitOfWork) -> None:
        tx, effects, noted = uow.tx, uow.effects, self._noted(uow)
        self._round_of = None
        new_jobs = []
        if noted.jobs:
            from runner.store.queries import jobs

            tx.with_commit.append(partial(jobs.enqueue, list(_in_turn(tx, noted.jobs))))
            counts = Counter((job.entrypoint, job.delay > 0) for job in noted.jobs)
            for (entrypoint, delayed), count in counts.items():
                first = self._choose(uow, noted, entrypoint) if count == 1 else ""
                new_jobs.append(NewJobs(entrypoint, delayed, first))
        messages.send(
            tx, PeerMessage(uow.node.row.id, effects.wakes_peers, new_jobs, effects.events)
        )
        if claims := {claim.attempt.key: claim for claim in effects.claims}:
            for key in claims.keys() & self._in_doubt.keys():
                del self._in_doubt[key]
            tx.after_rollback.append(partial(self._in_doubt.update, claims))
        free = {pool: self._slots.free(uow, pool) for pool in POOLS}
        tx.after_commit.append(partial(self.free.update, free))

    def receive(self, uow: UnitOfWork, ticket: Ticket, pool: str) -> None:
        """Claim the attempt of a job that has come for a pool, or pass the job on, or drop it."""
        attempt = _unfinished(uow, ticket.key)
        self._resolve_doubt(uow, ticket.key, attempt)
        # One that runs is its node's for as long as that lives, and then recovery's.
        if attempt is None or attempt.status != "queued":
            return
        away = placement.place(uow, attempt)
        send = partial(self._send, uow, attempt, uow.run(attempt.run).row.root_chain)
        if attempt.due_at > uow.now or not is_served(uow.node, attempt):
            send()
        elif is_for_engine(uow, attempt):
            uow.attempts_due[attempt.key] = None
        elif placement.waits_for(uow, attempt, away) if away else _waits_for_executor(uow, attempt):
            send(delay=_OFFER_AGAIN_SECONDS)
        elif self._slots.free(uow, attempt.pool) <= 0 or (
            pool != attempt.pool and not self._has_spare_slot(uow, attempt.pool)
        ):
            send()
        else:
            self._slots.claim(uow, attempt)
            if away:
                placement.refuse(uow, uow.effects.claims[-1], away)
            attempts.save(uow.tx, attempt)

    def _noted(self, uow: UnitOfWork) -> _Round:
        if self._round_of is not uow:
            self._round_of, self._round = uow, _Round()
        return self._round

    def _send(
        self, uow: UnitOfWork, attempt: AttemptRow, root_chain: str, delay: float = 0
    ) -> None:
        delay = max(delay, attempt.due_at - uow.now)
        entrypoint = entrypoint_of(attempt, is_delayed=delay > 0)
        payload = Ticket(*attempt.key, root_chain).encode()
        uow.budget -= _JOB_COST
        owner = root_chain or attempt.queue or ""
        self._noted(uow).jobs.append(NewJob(entrypoint, payload, delay, owner))
        if uow.node.row.role == "one-shot" and not attempt.pinned and uow.node.is_working:
            _warn_if_unserved(uow, attempt.worker_group)

    def _claim_at_once(self, uow: UnitOfWork, attempt: AttemptRow) -> bool:
        """Take an attempt that has just become ready, unless that is unfair to others."""
        if not (
            attempt.due_at <= uow.now
            and attempt.process != TIMER  # which is for a later transaction
            and uow.node.is_working
            and self.inbox
            and self.inbox.is_seen()
            and is_served(uow.node, attempt)
        ):
            return False
        if is_for_engine(uow, attempt):
            uow.attempts_due[attempt.key] = None
            return True
        if self._slots.room(uow, attempt.pool) <= 0 or _waits_for_executor(uow, attempt):
            return False
        since = uow.now if attempt.pool == "idle" else self._win_slot(uow, attempt, self.inbox)
        if since is not None:
            self._slots.claim(uow, attempt, since)
        return since is not None

    def _win_slot(self, uow: UnitOfWork, attempt: AttemptRow, inbox: Inbox) -> float | None:
        """When the lease began of a slot that the attempt may have. None if it has to wait."""
        pool, noted = attempt.pool, self._noted(uow)
        if freed := noted.freed[pool]:
            if inbox.may_have_jobs(pool) and inbox.room(pool) <= 0:
                root_chain = uow.run(attempt.run).row.root_chain
                may_keep = may_keep_slot(root_chain, self._slots.held(pool))
                return freed.pop().since if may_keep else None
            since = freed.pop().since
            if uow.now - since < _LEASE_SECONDS:
                return since
        elif not self._has_spare_slot(uow, pool):
            return None
        entrypoint = entrypoint_of(attempt)
        if attempt.pinned or servers(uow.node, entrypoint) == [uow.node.row.id]:
            return uow.now
        is_first = entrypoint not in noted.chosen
        is_chosen = is_first and self._choose(uow, noted, entrypoint) == uow.node.row.id
        return uow.now if is_chosen else None

    def _has_spare_slot(self, uow: UnitOfWork, pool: str) -> bool:
        """Whether a slot is free that no job waits for."""
        inbox = self.inbox
        if pool == "idle" or inbox is None:
            return pool == "idle"
        in_hand = self.free[pool] - inbox.room(pool)
        return not inbox.may_have_jobs(pool) and self._slots.free(uow, pool) > in_hand

    def _choose(self, uow: UnitOfWork, noted: _Round, entrypoint: str) -> str:
        """A node of the entrypoint's group, by chance. It may be full, or gone."""
        if entrypoint not in noted.chosen:
            noted.chosen[entrypoint] = random.choice(servers(uow.node, entrypoint) or [""])
        return noted.chosen[entrypoint]

    def _resolve_doubt(self, uow: UnitOfWork, key: AttemptKey, attempt: AttemptRow | None) -> None:
        """Start an attempt that this node has claimed without knowing it."""
        if (made := self._in_doubt.pop(key, None)) is None:
            return
        uow.tx.after_rollback.append(partial(self._in_doubt.setdefault, key, made))
        is_own = attempt and (attempt.status, attempt.node) == ("running", uow.node.row.id)
        if attempt and is_own and not self._slots.has(attempt):
            self._slots.occupy(uow, attempt)
            fresh = claim_of(uow, attempt)
            uow.effects.claims.append(
                replace(made, attempt=attempt, run=fresh.run, shared=fresh.shared)
            )


def _in_turn(tx: Transaction, new: list[NewJob]) -> Iterator[NewJob]:
    """The jobs, each with its turn among those that wait."""
    from runner.store.queries import jobs

    turns = jobs.turns(tx, {(job.entrypoint, job.owner) for job in new if not job.delay})
    for job in new:
        turn = 0
        if not job.delay:
            first, own_last = turns[job.entrypoint, job.owner]
            turn = next_turn(first, own_last)
            turns[job.entrypoint, job.owner] = first or 0, turn
        yield job._replace(turn=turn)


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


def _warn_if_unserved(uow: UnitOfWork, group: str) -> None:
    if not any(group in json.loads(node.groups) for node in nodes.read_all(uow.tx.connection)):
        message = f"waiting for a worker of the group {group}: none is running"
        uow.tx.after_commit.append(partial(log.warning, "%s", message, extra={"once": True}))
