"""From delivered jobs to running attempts. A job may come twice, late, or to the wrong node."""

import asyncio
import logging
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from sqlalchemy import ARRAY, BigInteger, Integer, bindparam, func

from runner.engine.cluster.placement import Ticket, place
from runner.engine.cluster.presence import Presence
from runner.engine.ledger import Ledger
from runner.engine.queueing import Job, claim, executor_of, job_of
from runner.store import attempts, runs, tables
from runner.store.attempts import AttemptKey, AttemptRow
from runner.store.connecting import StoreError
from runner.store.runs import RunRow
from runner.store.statements import Statement, columns_of

if TYPE_CHECKING:
    from runner.engine.cluster.dispatcher import ClusterDispatcher
    from runner.engine.engine import Engine

log = logging.getLogger("runner.engine")

_ROLLOUT_SECONDS = 60.0
"""How long an attempt whose executor this node does not know waits for a node that does."""
_LOOK_AGAIN_SECONDS = 1.0

_KEYS = (
    func.unnest(
        bindparam("runs", type_=ARRAY(BigInteger)), bindparam("numbers", type_=ARRAY(Integer))
    )
    .table_valued("run", "number")
    .render_derived()
)
_WITH_THEIR_RUNS = Statement(
    lambda _: attempts.select_attempts(
        tables.attempts.c.run == _KEYS.c.run,
        tables.attempts.c.number == _KEYS.c.number,
        tables.runs.c.seq == _KEYS.c.run,
    ).add_columns(*columns_of(tables.runs, RunRow))
)
_ATTEMPT_COLUMNS = len(columns_of(tables.attempts, AttemptRow))


@dataclass
class _Delivery:
    ticket: Ticket
    done: "asyncio.Future[None]" = field(default_factory=asyncio.Future)
    was_claimed: bool = False
    """By a transaction that may have committed, even if it seemed to fail."""


class Claims:
    def __init__(
        self, engine: "Engine", dispatcher: "ClusterDispatcher", presence: Presence
    ) -> None:
        self._engine = engine
        self._dispatcher = dispatcher
        self._presence = presence
        self._in_hand: dict[AttemptKey, _Delivery] = {}
        self._arriving: dict[str, list[_Delivery]] = {}

    @property
    def keys(self) -> list[AttemptKey]:
        return list(self._in_hand)

    async def handle(self, payload: bytes) -> None:
        """Return once the attempt needs this job no more. If it raises, the job comes again."""
        ticket = Ticket.decode(payload)
        while earlier := self._in_hand.get(ticket.key):
            await asyncio.wait([earlier.done])
            await asyncio.sleep(0)
        delivery = self._in_hand[ticket.key] = _Delivery(ticket)
        try:
            together = self._arriving.setdefault(ticket.family, [])
            together.append(delivery)
            if len(together) == 1:
                await asyncio.sleep(0)  # the rest of its batch arrives meanwhile
                await self._claim(self._arriving.pop(ticket.family))
            await delivery.done
        finally:
            del self._in_hand[ticket.key]

    async def settle(self) -> None:
        """Wait for the jobs that are in hand."""
        if self._in_hand:
            await asyncio.wait([delivery.done for delivery in self._in_hand.values()])

    async def _claim(self, deliveries: list[_Delivery]) -> None:
        await self._presence.until_seen()
        try:
            work = partial(self._claim_all, deliveries)
            await self._engine.persist(work, deliveries[0].ticket.family)
        except Exception as error:
            if len(deliveries) > 1:  # so that one attempt's fault holds up no other
                await asyncio.gather(*(self._claim([one]) for one in deliveries))
                return
            if not isinstance(error, StoreError):
                log.exception("could not claim an attempt", extra={"once": True})
            deliveries[0].done.set_exception(error)

    def _claim_all(self, deliveries: list[_Delivery], ledger: Ledger) -> None:
        tickets = [delivery.ticket for delivery in deliveries]
        found = _read_locked(ledger, tickets)
        for delivery in deliveries:
            attempt = found.get(delivery.ticket.key)
            job = self._claim_one(ledger, delivery, attempt) if attempt else None
            ledger.tx.after_commit.append(partial(self._start, delivery, job))

    def _claim_one(self, ledger: Ledger, delivery: _Delivery, attempt: AttemptRow) -> Job | None:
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

    def _start(self, delivery: _Delivery, job: Job | None) -> None:
        if job is None:
            delivery.done.set_result(None)
        else:
            task = self._engine.performer.start(job)
            task.add_done_callback(lambda _: delivery.done.set_result(None))


def _read_locked(ledger: Ledger, tickets: list[Ticket]) -> dict[AttemptKey, AttemptRow]:
    """The unfinished attempts of one family's tickets, with their runs taken up by the ledger."""
    tx = ledger.tx
    for ticket in tickets:
        if family := ticket.family or ((row := runs.by_seq(tx, ticket.run)) and row.family):
            ledger.lock(family)
    tx.flush()
    rows = tx.all(
        _WITH_THEIR_RUNS, runs=[t.run for t in tickets], numbers=[t.number for t in tickets]
    )
    found = {}
    for both in rows:
        attempt = AttemptRow(*both[:_ATTEMPT_COLUMNS])
        if attempt.ended_at is None:
            found[attempt.key] = attempt
            ledger.run(attempt.run, RunRow(*both[_ATTEMPT_COLUMNS:]))
    return found
