"""Dispatch on one machine: attempts are claimed in the very commit that makes them ready."""

import math

from runner.engine.attempts import is_for_engine
from runner.engine.dispatch.slots import Slots
from runner.engine.unit_of_work import UnitOfWork
from runner.rules.turns import Backlogs
from runner.sdk.executor import POOLS
from runner.store.queries import attempts
from runner.store.queries.attempts import NEVER, TIMER, AttemptKey, AttemptRow


class LocalDispatcher:
    """Claims due attempts while there are free slots, which it shares between the root chains."""

    def __init__(self) -> None:
        self._slots = Slots()
        self._due: dict[str, Backlogs[tuple[float, int, int]]] = {p: Backlogs() for p in POOLS}
        """The `due_at` and key of those that wait for a slot. Their rows may have changed since."""
        self._forget()

    def _forget(self) -> None:
        for due in self._due.values():
            due.clear()
        self._next_due = dict.fromkeys(POOLS, -math.inf)
        """No other queued attempt of the pool is due before this."""

    def submit(self, uow: UnitOfWork, attempt: AttemptRow) -> None:
        pool = attempt.pool
        if not uow.node.serves(attempt.pinned):
            uow.effects.wakes_peers = True
        elif attempt.due_at > uow.now or attempt.process == TIMER:  # for a later transaction
            self._next_due[pool] = min(self._next_due[pool], attempt.due_at)
        elif self._has_waiting(uow, pool) or self._slots.room(uow, pool) <= 0:
            root_chain = uow.run(attempt.run).row.root_chain
            self._due[pool].add(root_chain, (attempt.due_at, attempt.run, attempt.number))
        else:
            self._claim(uow, attempt)

    def occupy(self, uow: UnitOfWork, attempt: AttemptRow) -> None:
        self._slots.occupy(uow, attempt)

    def release(self, uow: UnitOfWork, attempt: AttemptRow) -> None:
        self._slots.release(uow, attempt.pool, attempt.key)

    def review(self, uow: UnitOfWork) -> None:
        self._forget()

    def retire(self, uow: UnitOfWork, node_id: str) -> None:
        return

    def fill(self, uow: UnitOfWork) -> None:
        if uow.node.serves(pinned := _own_pin(uow)):
            for pool in POOLS:
                if self._has_waiting(uow, pool) and (room := self._slots.room(uow, pool)) > 0:
                    uow.tx.after_rollback.append(self._forget)
                    self._fill(uow, pinned, pool, room)

    def close(self, uow: UnitOfWork) -> None:
        effects = uow.effects
        for pool in POOLS if uow.node.serves(_own_pin(uow)) else ():
            due_at = uow.now if self._due[pool] else self._next_due[pool]
            if due_at < NEVER and self._slots.free(uow, pool) > 0:
                effects.dispatch_at = min(effects.dispatch_at, due_at)

    def _has_waiting(self, uow: UnitOfWork, pool: str) -> bool:
        return self._next_due[pool] <= uow.now or bool(self._due[pool])

    def _fill(self, uow: UnitOfWork, pinned: str, pool: str, room: int) -> None:
        tx, due = uow.tx, self._due[pool]
        if self._next_due[pool] <= uow.now:
            for found in attempts.due_since(tx, pinned, pool, self._next_due[pool]):
                due.add(found[0], found[1:])
            self._next_due[pool] = attempts.next_due_at(tx, pinned, pool) or math.inf
        held = self._slots.held(pool)
        chosen: dict[AttemptKey, AttemptRow] = {}
        while due and len(chosen) < room:
            root_chain, (due_at, run, number) = due.take(held)
            row = None if (run, number) in chosen else attempts.by_key(tx, (run, number))
            if not row or (row.status, row.pinned, row.pool) != ("queued", pinned, pool):
                continue
            if row.due_at > uow.now:
                self._next_due[pool] = min(self._next_due[pool], row.due_at)
            elif row.due_at == due_at:  # or else it has been queued again, in another place
                chosen[row.key] = row
                held[root_chain] += 1
        for attempt in chosen.values():
            self._claim(uow, attempt)
            attempts.save(tx, attempt)

    def _claim(self, uow: UnitOfWork, attempt: AttemptRow) -> None:
        if is_for_engine(uow, attempt):
            uow.attempts_due[attempt.key] = None
        else:
            self._slots.claim(uow, attempt)


def _own_pin(uow: UnitOfWork) -> str:
    """What the attempts that this node claims are pinned to."""
    return uow.node.row.id if uow.node.row.role == "one-shot" else ""
