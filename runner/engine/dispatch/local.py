"""Dispatch on one machine: attempts are claimed in the very commit that makes them ready."""

import math
from functools import partial

from runner.engine.attempts import claim, is_for_engine
from runner.engine.unit_of_work import UnitOfWork
from runner.sdk.executor import POOLS
from runner.store.queries import attempts
from runner.store.queries.attempts import NEVER, TIMER, AttemptKey, AttemptRow

_MAX_UNSTARTED = 128
"""Claims wait for the loop to start the last ones. Otherwise a burst of thousands would spend its
time limits, and its measured latency, waiting for the loop."""


class LocalDispatcher:
    """Counts the slots of each pool, and claims due attempts while there are free ones."""

    def __init__(self) -> None:
        self._running: dict[str, set[AttemptKey]] = {pool: set() for pool in POOLS}
        self._unstarted: dict[str, set[AttemptKey]] = {pool: set() for pool in POOLS}
        self._next_due = dict.fromkeys(POOLS, -math.inf)
        """No queued attempt of the pool is due before this."""

    def submit(self, uow: UnitOfWork, attempt: AttemptRow) -> None:
        pool = attempt.pool
        if not uow.node.serves(attempt.pinned):
            uow.effects.wakes_peers = True
        elif (
            attempt.due_at <= uow.now < self._next_due[pool]
            and self._room(uow, pool) > 0
            and attempt.process != TIMER  # which is for a later transaction
        ):
            self._claim(uow, attempt)
        else:
            self._next_due[pool] = min(self._next_due[pool], attempt.due_at)

    def occupy(self, uow: UnitOfWork, attempt: AttemptRow) -> None:
        running = self._running[attempt.pool]
        running.add(attempt.key)
        uow.tx.after_rollback.append(partial(running.discard, attempt.key))

    def release(self, uow: UnitOfWork, attempt: AttemptRow) -> None:
        running = self._running[attempt.pool]
        if attempt.key in running:
            running.remove(attempt.key)
            uow.tx.after_rollback.append(partial(running.add, attempt.key))

    def review(self, uow: UnitOfWork) -> None:
        self._next_due = dict.fromkeys(POOLS, -math.inf)

    def retire(self, uow: UnitOfWork, node_id: str) -> None:
        return

    def fill(self, uow: UnitOfWork) -> None:
        if uow.node.serves(pinned := _own_pin(uow)):
            for pool in POOLS:
                if self._next_due[pool] <= uow.now and self._room(uow, pool) > 0:
                    self._fill(uow, pinned, pool)

    def close(self, uow: UnitOfWork) -> None:
        effects = uow.effects
        for pool in POOLS if uow.node.serves(_own_pin(uow)) else ():
            if self._next_due[pool] < NEVER and self._free(uow, pool) > 0:
                effects.dispatch_at = min(effects.dispatch_at, self._next_due[pool])

    def _free(self, uow: UnitOfWork, pool: str) -> float:
        config = uow.project.config
        if pool == "idle":
            return math.inf
        limit = config.max_parallel_processes if pool == "process" else config.max_parallel_requests
        return limit - len(self._running[pool])

    def _room(self, uow: UnitOfWork, pool: str) -> int:
        return int(min(self._free(uow, pool), _MAX_UNSTARTED - len(self._unstarted[pool])))

    def _fill(self, uow: UnitOfWork, pinned: str, pool: str) -> None:
        tx, room = uow.tx, self._room(uow, pool)
        due = attempts.due(tx, pinned, pool, room)
        for attempt in due:
            self._claim(uow, attempt)
            attempts.save(tx, attempt)
        if len(due) < room:
            self._next_due[pool] = attempts.next_due_at(tx, pinned, pool) or math.inf
            tx.after_rollback.append(partial(self.review, uow))

    def _claim(self, uow: UnitOfWork, attempt: AttemptRow) -> None:
        if is_for_engine(uow, attempt):
            uow.attempts_due[attempt.key] = None
            return
        self.occupy(uow, attempt)
        unstarted = self._unstarted[attempt.pool]
        unstarted.add(attempt.key)
        uow.tx.after_rollback.append(partial(unstarted.discard, attempt.key))
        uow.tx.after_commit.append(partial(unstarted.discard, attempt.key))
        claim(uow, attempt)


def _own_pin(uow: UnitOfWork) -> str:
    """What the attempts that this node claims are pinned to."""
    return uow.node.row.id if uow.node.row.role == "one-shot" else ""
