"""From delivered jobs to running attempts. A job may come twice, late, or to the wrong node."""

import asyncio
import logging
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from runner.engine.cluster.placement import Ticket, place
from runner.engine.cluster.presence import Presence
from runner.engine.ledger import Ledger
from runner.engine.queueing import Job, claim, executor_of, job_of
from runner.store import attempts, runs
from runner.store.attempts import AttemptKey, AttemptRow
from runner.store.connecting import StoreError

if TYPE_CHECKING:
    from runner.engine.cluster.dispatcher import ClusterDispatcher
    from runner.engine.engine import Engine

log = logging.getLogger("runner.engine")

_ROLLOUT_SECONDS = 60.0
"""How long an attempt whose executor this node does not know waits for a node that does."""
_LOOK_AGAIN_SECONDS = 1.0


@dataclass
class _Delivery:
    ticket: Ticket
    done: "asyncio.Future[None]" = field(default_factory=asyncio.Future)
    was_claimed: bool = False
    """By a transaction that may have committed, even if it seemed to fail."""
    performing: "asyncio.Task[None] | None" = None


class Claims:
    def __init__(
        self, engine: "Engine", dispatcher: "ClusterDispatcher", presence: Presence
    ) -> None:
        self._engine = engine
        self._dispatcher = dispatcher
        self._presence = presence
        self._in_hand: dict[AttemptKey, _Delivery] = {}

    @property
    def keys(self) -> list[AttemptKey]:
        return list(self._in_hand)

    async def handle(self, payload: bytes) -> None:
        """Return once the attempt needs this job no more. If it raises, the job comes again."""
        ticket = Ticket.decode(payload)
        while earlier := self._in_hand.get(ticket.key):
            await asyncio.wait([earlier.done])
        delivery = self._in_hand[ticket.key] = _Delivery(ticket)
        try:
            await self._presence.until_seen()
            expected = ticket.key if ticket.family else None
            await self._engine.persist(partial(self._claim, delivery), ticket.family, expected)
            if delivery.performing:
                await asyncio.wait([delivery.performing])
        except Exception as error:
            if not isinstance(error, StoreError):
                log.exception("could not claim an attempt", extra={"once": True})
            raise
        finally:
            del self._in_hand[ticket.key]
            delivery.done.set_result(None)

    async def settle(self) -> None:
        """Wait for the jobs that are in hand."""
        if self._in_hand:
            await asyncio.wait([delivery.done for delivery in self._in_hand.values()])

    def _claim(self, delivery: _Delivery, ledger: Ledger) -> None:
        attempt = _unfinished(ledger, delivery.ticket.key)
        if attempt and (job := self._job(ledger, delivery, attempt)):
            ledger.tx.after_commit.append(partial(self._start, delivery, job))

    def _job(self, ledger: Ledger, delivery: _Delivery, attempt: AttemptRow) -> Job | None:
        if attempt.status == "running":
            # Any other is its node's for as long as that lives, and then `recovery`'s.
            is_mine = delivery.was_claimed and attempt.node == self._engine.node.id
            return job_of(ledger, attempt) if is_mine else None
        if attempt.status != "queued":
            return None
        place(ledger, attempt)
        process = ledger.run(attempt.run).chain.processes[attempt.process]
        if attempt.due_at > ledger.now or not self._dispatcher.takes(attempt):
            self._dispatcher.submit(ledger, attempt)
        elif (
            executor_of(ledger.project, process) is None
            and ledger.now - attempt.due_at < _ROLLOUT_SECONDS
        ):
            self._dispatcher.submit(ledger, attempt, delay=_LOOK_AGAIN_SECONDS)
        else:
            delivery.was_claimed = True
            job = claim(ledger, attempt)
            attempts.save(ledger.tx, attempt)
            return job
        return None

    def _start(self, delivery: _Delivery, job: Job) -> None:
        delivery.performing = self._engine.performer.start(job)


def _unfinished(ledger: Ledger, key: AttemptKey) -> AttemptRow | None:
    """An attempt as it stands under its run's lock."""
    attempt = attempts.as_read_ahead(ledger.tx, key)
    if attempt is None and (row := runs.by_seq(ledger.tx, key[0])):
        ledger.lock(row.family)
        attempt = attempts.by_key(ledger.tx, key)
    return attempt if attempt and attempt.ended_at is None else None
