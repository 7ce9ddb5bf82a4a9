"""Dispatch on one machine: attempts are claimed in the very commit that makes them ready."""

import asyncio
import math
import time
from functools import partial
from typing import TYPE_CHECKING, get_args

from runner.engine.ledger import Ledger
from runner.engine.queueing import Job, claim
from runner.sdk.executor import Pool
from runner.store import attempts
from runner.store.attempts import AttemptKey, AttemptRow

if TYPE_CHECKING:
    from runner.engine.engine import Engine

_POOLS: tuple[str, ...] = get_args(Pool)
_MOST_UNSTARTED = 128
"""Claims wait for the loop to start the last ones. Otherwise a burst of thousands would spend its
time limits, and its measured latency, waiting for the loop."""
_LONGEST_TIMER = 60.0
"""Timers stand still while the machine sleeps; due times do not."""


class LocalDispatcher:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._pin = engine.node.id if engine.node.role == "one-shot" else ""
        self._running: dict[str, set[AttemptKey]] = {pool: set() for pool in _POOLS}
        self._next_due = dict.fromkeys(_POOLS, -math.inf)
        """No queued attempt of the pool is due before this."""
        self._unstarted: dict[str, set[AttemptKey]] = {pool: set() for pool in _POOLS}
        self._alarm_at = math.inf
        self._alarm: asyncio.TimerHandle | None = None

    async def start(self) -> None:
        """Transactions do the delivering."""

    async def stop(self) -> None:
        return

    def submit(self, ledger: Ledger, attempt: AttemptRow) -> None:
        pool = attempt.pool
        if not self._engine.serves(attempt.pinned):
            ledger.wakes_peers = True
        elif attempt.due_at <= ledger.now < self._next_due[pool] and self._room(ledger, pool) > 0:
            self._claim(ledger, attempt)
        else:
            self._next_due[pool] = min(self._next_due[pool], attempt.due_at)

    def interrupt(self, ledger: Ledger, attempt: AttemptRow) -> None:
        if attempt.node == self._engine.node.id:
            ledger.tx.after_commit.append(
                partial(self._engine.performer.interrupt, attempt.key, "killed")
            )
        else:
            ledger.wakes_peers = True

    def release(self, ledger: Ledger, attempt: AttemptRow) -> None:
        running = self._running[attempt.pool]
        if attempt.key in running:
            running.remove(attempt.key)
            ledger.tx.after_rollback.append(partial(running.add, attempt.key))

    def review(self, ledger: Ledger) -> None:
        self._next_due = dict.fromkeys(_POOLS, -math.inf)

    def retire(self, ledger: Ledger, node_id: str) -> None:
        return

    def close(self, ledger: Ledger) -> None:
        if not self._engine.serves(self._pin):
            return
        alarm_at = math.inf
        for pool in _POOLS:
            if self._next_due[pool] <= ledger.now and self._room(ledger, pool) > 0:
                self._fill(ledger, pool)
            if self._next_due[pool] < alarm_at and self._free(ledger, pool) > 0:
                alarm_at = self._next_due[pool]
        if alarm_at < math.inf:
            ledger.tx.after_commit.append(partial(self._set_alarm, alarm_at))

    def _free(self, ledger: Ledger, pool: str) -> float:
        config = ledger.project.config
        if pool == "idle":
            return math.inf
        limit = config.max_parallel_processes if pool == "process" else config.max_parallel_requests
        return limit - len(self._running[pool])

    def _room(self, ledger: Ledger, pool: str) -> int:
        return int(min(self._free(ledger, pool), _MOST_UNSTARTED - len(self._unstarted[pool])))

    def _fill(self, ledger: Ledger, pool: str) -> None:
        tx, most = ledger.tx, self._room(ledger, pool)
        due = attempts.due(tx, self._pin, pool, most)
        for found in due:
            ledger.run(found.run)
            attempt = attempts.by_key(tx, found.key) if tx.locks_rows else found
            if attempt and attempt.status == "queued":
                self._claim(ledger, attempt)
                attempts.save(tx, attempt)
        if len(due) < most:
            self._next_due[pool] = attempts.next_due_at(tx, self._pin, pool) or math.inf
            tx.after_rollback.append(partial(self.review, ledger))

    def _claim(self, ledger: Ledger, attempt: AttemptRow) -> None:
        for keys in (self._running[attempt.pool], self._unstarted[attempt.pool]):
            keys.add(attempt.key)
            ledger.tx.after_rollback.append(partial(keys.discard, attempt.key))
        ledger.tx.after_commit.append(partial(self._start, claim(ledger, attempt)))

    def _start(self, job: Job) -> None:
        self._unstarted[job.attempt.pool].discard(job.attempt.key)
        self._engine.performer.start(job)

    def _set_alarm(self, at: float) -> None:
        if at < self._alarm_at:
            if self._alarm:
                self._alarm.cancel()
            delay = min(max(0, at - time.time()), _LONGEST_TIMER)
            self._alarm_at, self._alarm = (
                at,
                asyncio.get_running_loop().call_later(delay, self._ring),
            )

    def _ring(self) -> None:
        self._alarm_at, self._alarm = math.inf, None
        self._engine.nudge()
