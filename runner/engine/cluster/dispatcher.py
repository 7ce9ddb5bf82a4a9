"""Dispatch in a cluster: each queued attempt has a PGQueuer job, committed with it."""

import asyncio
import json
import logging
import random
import sys
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING, get_args

from sqlalchemy import select

from runner.engine.cluster import placement, settings
from runner.engine.cluster.claiming import Claims
from runner.engine.cluster.news import NewJobs
from runner.engine.cluster.placement import Ticket
from runner.engine.cluster.presence import Presence
from runner.engine.cluster.session import Session
from runner.engine.ledger import Ledger
from runner.sdk.executor import Pool
from runner.store import attempts, nodes, tables
from runner.store.attempts import AttemptKey, AttemptRow
from runner.store.connecting import StoreError
from runner.store.postgres import INDEXES_ONLY, Postgres

if TYPE_CHECKING:
    from runner.engine.cluster.intake import Intake
    from runner.engine.engine import Engine

log = logging.getLogger("runner.engine")

_POOLS: tuple[str, ...] = get_args(Pool)
_COLUMNS = tables.attempts.c
_DRAIN_CHECK_SECONDS = 0.05
_HEAD_START_SECONDS = 0.01


class ClusterDispatcher:
    """PGQueuer is slow to import, so a command that queues nothing does without it."""

    def __init__(self, engine: "Engine", postgres: Postgres, presence: Presence) -> None:
        self.enqueued: list[NewJobs] = []
        """What the last `close` enqueued, for `news`."""
        self._engine = engine
        self._groups: list[str] = json.loads(engine.node.groups)
        self._claims = Claims(engine, self, presence)
        # A job is only a delivery: if a crash undoes its pick or its end, it comes again.
        setup = "SET synchronous_commit = off; SET plan_cache_mode = force_generic_plan"
        self._session = Session(postgres, f"{INDEXES_ONLY}; {setup}")
        self._intakes: dict[str, Intake] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._outgoing: list[tuple[str, bytes, float]] = []

    async def start(self) -> None:
        from runner.engine.cluster.intake import Intake

        timeout = settings.node_timeout(self._engine.project.config)
        for pool in _POOLS:
            entrypoints, limit = partial(self._entrypoints, pool), partial(self._limit, pool)
            intake = Intake(self._session, entrypoints, limit, self._claims.handle)
            self._intakes[pool] = intake
            self._tasks.append(asyncio.create_task(intake.serve(timeout), name=f"intake {pool}"))

    async def stop(self) -> None:
        await self._claims.settle()
        while await self._has_runs_to_finish():
            await asyncio.sleep(_DRAIN_CHECK_SECONDS)
            await self._claims.settle()
        for intake in self._intakes.values():
            intake.stop()
        await asyncio.gather(*self._tasks)
        await self._session.close()

    def submit(self, ledger: Ledger, attempt: AttemptRow, delay: float = 0) -> None:
        family = ""
        # One that a process queue lets go is of a run that is not locked. Its claim places it.
        if attempt.queue is None:
            placement.place(ledger, attempt)
            family = ledger.run(attempt.run).row.family
        if not self._outgoing:
            ledger.tx.after_rollback.append(self._outgoing.clear)
        payload = Ticket(*attempt.key, family).encode()
        delay = max(delay, attempt.due_at - ledger.now)
        self._outgoing.append((placement.entrypoint_of(attempt), payload, delay))
        if self._engine.node.role == "one-shot" and not attempt.pinned and self._engine.is_working:
            _warn_if_unserved(ledger, attempt.worker_group)

    def interrupt(self, ledger: Ledger, attempt: AttemptRow) -> None:
        if attempt.node == self._engine.node.id:
            stop = partial(self._engine.performer.interrupt, attempt.key, "killed")
            ledger.tx.after_commit.append(stop)
        else:
            ledger.wakes_peers = True

    def release(self, ledger: Ledger, attempt: AttemptRow) -> None:
        """Its slot is free when its job ends."""

    def review(self, ledger: Ledger) -> None:
        own = *attempts.is_unfinished("running"), _COLUMNS.node == self._engine.node.id
        rows = ledger.tx.connection.execute(select(_COLUMNS.run, _COLUMNS.number).where(*own))
        ledger.tx.after_commit.append(partial(self._catch_up, {(run, n) for run, n in rows}))

    def retire(self, ledger: Ledger, node_id: str) -> None:
        from runner.engine.cluster import jobs

        own = [placement.node_entrypoint(pool, node_id) for pool in _POOLS]
        ledger.tx.with_commit.append(partial(jobs.drop, own))

    def close(self, ledger: Ledger) -> None:
        counts = Counter((entrypoint, delay > 0) for entrypoint, _, delay in self._outgoing)
        self.enqueued = [
            NewJobs(entrypoint, delayed, self._any_server(entrypoint) if count == 1 else "")
            for (entrypoint, delayed), count in counts.items()
        ]
        if self._outgoing:
            from runner.engine.cluster import jobs

            ledger.tx.with_commit.append(partial(jobs.enqueue, self._outgoing.copy()))
            self._outgoing.clear()

    def hear(self, new: NewJobs) -> None:
        intake = self._intakes.get(placement.pool_of(new.entrypoint))
        if intake and new.entrypoint in intake.entrypoint_registry:
            ring = partial(intake.ring, delayed=new.delayed)
            if new.first in ("", self._engine.node.id):
                ring()
            else:
                asyncio.get_running_loop().call_later(_HEAD_START_SECONDS, ring)

    def takes(self, attempt: AttemptRow) -> bool:
        return placement.entrypoint_of(attempt) in self._entrypoints(attempt.pool)

    def _entrypoints(self, pool: str) -> list[str]:
        own = placement.node_entrypoint(pool, self._engine.node.id)
        if self._engine.is_working:
            return [own, *(placement.group_entrypoint(pool, group) for group in self._groups)]
        return [own] if self._finishes_runs() else []

    def _any_server(self, entrypoint: str) -> str:
        """A node of the entrypoint's group, by chance. It may be full, or gone."""
        pool = placement.pool_of(entrypoint)
        servers = [
            node.id
            for node in (self._engine.node, *self._engine.others)
            if node.state == "serving"
            and any(
                entrypoint == placement.group_entrypoint(pool, g) for g in json.loads(node.groups)
            )
        ]
        return random.choice(servers) if servers else ""

    def _finishes_runs(self) -> bool:
        """Whether a drain goes on with the `same_node` runs that have begun here."""
        return self._engine.node.role != "one-shot" and not self._engine.is_abandoning

    async def _has_runs_to_finish(self) -> bool:
        def any_due(ledger: Ledger) -> bool:
            own = _COLUMNS.pinned == self._engine.node.id, _COLUMNS.due_at <= ledger.now
            unfinished = _COLUMNS.ended_at.is_(None), _COLUMNS.status.in_(("queued", "running"))
            return bool(attempts.find(ledger.tx, *unfinished, *own))

        try:
            return self._finishes_runs() and await self._engine.transact(any_due)
        except StoreError:
            return False

    def _limit(self, pool: str) -> int:
        engine, config = self._engine, self._engine.project.config
        if pool == "process":
            return engine.parallel or config.max_parallel_processes
        return config.max_parallel_requests if pool == "network" else sys.maxsize

    def _catch_up(self, still_own: set[AttemptKey]) -> None:
        for key in self._claims.keys:
            if key not in still_own:  # given up while this node was silent
                self._engine.performer.interrupt(key, "lost")
        for intake in self._intakes.values():
            intake.ring(delayed=True)


def _warn_if_unserved(ledger: Ledger, group: str) -> None:
    if not any(group in json.loads(node.groups) for node in nodes.read_all(ledger.tx.connection)):
        message = f"waiting for a worker of the group {group}: none is running"
        ledger.tx.after_commit.append(partial(log.warning, "%s", message, extra={"once": True}))
