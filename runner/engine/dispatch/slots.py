"""A node's slots: how many each pool has, and which attempts hold them."""

import math
from collections import Counter
from functools import partial
from typing import NamedTuple

from runner.engine.attempts import claim
from runner.engine.unit_of_work import UnitOfWork
from runner.sdk.executor import POOLS
from runner.store.queries.attempts import AttemptKey, AttemptRow

MAX_UNSTARTED = 128
"""Claims wait for the loop to start the last ones. Otherwise a burst of thousands would spend its
time limits, and its measured latency, waiting for the loop."""


class Slot(NamedTuple):
    """A slot that is in use."""

    root_chain: str
    since: float
    """When it was last won. A slot that is handed from one attempt to the next keeps this."""


class Slots:
    """Counts slots in the writer's thread. A rollback undoes each change."""

    def __init__(self, parallel: int | None = None) -> None:
        """`parallel` takes the place of `max_parallel_processes`."""
        self._parallel = parallel
        self._taken: dict[str, dict[AttemptKey, Slot]] = {pool: {} for pool in POOLS}
        self._unstarted: dict[str, set[AttemptKey]] = {pool: set() for pool in POOLS}

    def free(self, uow: UnitOfWork, pool: str) -> float:
        config = uow.project.config
        if pool == "process":
            return (self._parallel or config.max_parallel_processes) - len(self._taken[pool])
        return math.inf if pool == "idle" else config.max_parallel_requests - len(self._taken[pool])

    def room(self, uow: UnitOfWork, pool: str) -> int:
        """How many attempts may be claimed now."""
        return int(min(self.free(uow, pool), MAX_UNSTARTED - len(self._unstarted[pool])))

    def held(self, pool: str) -> Counter[str]:
        """How many each root chain holds."""
        return Counter([root_chain for root_chain, _ in self._taken[pool].values()])

    def has(self, attempt: AttemptRow) -> bool:
        return attempt.key in self._taken[attempt.pool]

    def claim(self, uow: UnitOfWork, attempt: AttemptRow, since: float | None = None) -> None:
        """Claim a queued attempt, and give it a slot. The caller saves it."""
        self.occupy(uow, attempt, since)
        unstarted = self._unstarted[attempt.pool]
        unstarted.add(key := attempt.key)
        uow.tx.after_rollback.append(is_started := partial(unstarted.discard, key))
        uow.tx.after_commit.append(is_started)
        claim(uow, attempt)

    def occupy(self, uow: UnitOfWork, attempt: AttemptRow, since: float | None = None) -> None:
        taken, key = self._taken[attempt.pool], attempt.key
        taken[key] = Slot(uow.run(attempt.run).row.root_chain, since or uow.now)
        uow.tx.after_rollback.append(partial(taken.pop, key, None))

    def release(self, uow: UnitOfWork, pool: str, key: AttemptKey) -> Slot | None:
        taken = self._taken[pool]
        if slot := taken.pop(key, None):
            uow.tx.after_rollback.append(partial(taken.__setitem__, key, slot))
        return slot

    def keep_only(self, uow: UnitOfWork, keys: set[AttemptKey]) -> None:
        for pool, taken in self._taken.items():
            for key in taken.keys() - keys:
                self.release(uow, pool, key)
