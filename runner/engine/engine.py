"""One node: a process that works on a store."""

import asyncio
import contextlib
import json
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from typing import TypeVar

from runner.engine import recovery, reviewing
from runner.engine.advancing import advance_runs, settle
from runner.engine.backends import backend_for
from runner.engine.events import Event, Events
from runner.engine.ledger import Cache, Ledger
from runner.engine.outbox import Outbox
from runner.engine.performer import Performer
from runner.plan.model import Cause, Project
from runner.store import nodes
from runner.store.attempts import AttemptKey
from runner.store.connecting import StoreError
from runner.store.nodes import NodeRow, Role
from runner.store.store import Store
from runner.store.transaction import Transaction

log = logging.getLogger("runner.engine")

T = TypeVar("T")

_LOOK_AGAIN_SECONDS = 1.0
"""While other nodes exist, any of which may die without a word, and while the store is down."""


class Engine:
    def __init__(
        self,
        project: Project,
        store: Store,
        role: Role,
        *,
        groups: Sequence[str] = (),
        parallel: int | None = None,
    ) -> None:
        """`groups` and `parallel` are a worker's: a daemon has them from the config."""
        self.project = project
        """Replaced whole on a reload."""
        self.store = store
        self.node = NodeRow(role, groups=json.dumps(groups))
        self.parallel = parallel
        self.others: list[NodeRow] = []
        """The other nodes that were alive at the last look."""
        self.cache = Cache()
        self.events = Events()
        self.outbox = Outbox(self)
        self.performer = Performer(self)
        self.dispatcher, self.peers = backend_for(self)
        self.is_abandoning = False
        """Set by a forced shutdown: stop waiting for a store that is down."""
        self.is_working = False
        self.is_listed = False
        """Whether it should have a row in `nodes`."""
        self._review_wanted = asyncio.Event()
        self._nudges: set[asyncio.Task[None]] = set()

    def serves(self, pinned: str) -> bool:
        """Whether this node starts the runs and attempts that are pinned so."""
        if not self.is_working:
            return False
        return pinned == self.node.id if pinned else self.node.role != "one-shot"

    def transact(
        self, work: Callable[[Ledger], T], family: str = "", attempt: AttemptKey | None = None
    ) -> "asyncio.Future[T]":
        """Do `work` and all that follows from it in one transaction. Raises `StoreError`.

        `family` is the chain that it locks first, and `attempt` is one of that family that it
        will claim or finish. An exception undoes it and reaches the caller.
        """

        def in_transaction(tx: Transaction) -> T:
            ledger: Ledger = tx.session or self._open_ledger(tx)
            result = work(ledger)
            advance_runs(ledger)
            return result

        locks = [family]
        if self.store.postgres:  # the end of a run would lock these later, and out of order
            locks += (chain.id for chain in self.project.followers.get(Cause(family), ()))
        return self.store.write(in_transaction, *locks, attempt=attempt)

    async def persist(
        self, work: Callable[[Ledger], T], family: str = "", attempt: AttemptKey | None = None
    ) -> T:
        """`transact`, again and again for as long as the store is down."""
        delay = 0.05
        while True:
            try:
                return await self.transact(work, family, attempt)
            except StoreError as error:
                if self.is_abandoning:
                    raise
                self._report(error)
                await asyncio.sleep(delay)
                delay = min(2 * delay, _LOOK_AGAIN_SECONDS)

    def nudge(self) -> None:
        """Give the dispatcher a transaction to claim in."""
        if self.is_working:
            task = asyncio.create_task(self.persist(lambda _: None))
            self._nudges.add(task)
            task.add_done_callback(self._nudges.discard)

    def review(self) -> None:
        """Look at the store soon: another process has written, or the plan has changed."""
        self._review_wanted.set()

    @contextlib.asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """Be a node. On leaving, running processes finish; the rest is the next daemon's."""
        await self.peers.join(self.review)
        try:
            await self.transact(self.report_state)
            self.is_listed = True
            # First what a crash left is ended, so that nothing new starts beside it.
            self.others = await recovery.recover(self)
            self.is_working = self.node.state == "serving"
            await self.transact(reviewing.review)
            await self.dispatcher.start()
            reviews = asyncio.create_task(self._keep_reviewing(), name="review")
            try:
                yield
            finally:
                await self._finish(reviews)
        finally:
            await self.peers.leave()

    def drain(self, *, at_once: bool = False) -> None:
        """Start nothing more. `at_once` also ends the running processes, as lost."""
        self.is_working = False
        self.node.state = "draining"
        self.is_abandoning |= at_once
        self.performer.shut_down(at_once=at_once)

    async def _finish(self, reviews: "asyncio.Task[None]") -> None:
        self.drain()
        with contextlib.suppress(StoreError):
            await self.transact(self.report_state)  # after which no claim is still on its way
        await self.dispatcher.stop()
        await self.performer.close()
        for task in (reviews, *self._nudges):
            task.cancel()
        if self.node.role == "one-shot" and not self.is_abandoning:
            await self.outbox.close(patience=30, failures_allowed=3)
        else:
            await self.outbox.close(patience=1 if self.is_abandoning else 5, failures_allowed=1)
        self.is_listed = False
        with contextlib.suppress(StoreError):  # the next node then finds this one dead
            await self.transact(partial(recovery.retire, self.node.id))

    def report_state(self, ledger: Ledger) -> None:
        self.node.seen_at = ledger.now
        nodes.save(ledger.tx, self.node)
        ledger.wakes_peers = True

    async def _keep_reviewing(self) -> None:
        failed = False
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_AGAIN_SECONDS if self.others or failed else None):
                    await self._review_wanted.wait()
            was_asked = self._review_wanted.is_set()
            self._review_wanted.clear()
            try:
                before, self.others = self.others, await recovery.recover(self)
                if was_asked or failed or len(self.others) < len(before):
                    await self.transact(reviewing.review)
                    self.events.publish(Event("changed"))
                failed = False
            except Exception as error:
                failed = True
                self._report(error)

    def _report(self, error: Exception) -> None:
        log.error("%s", error, exc_info=not isinstance(error, StoreError), extra={"once": True})

    def _open_ledger(self, tx: Transaction) -> Ledger:
        ledger = tx.session = Ledger(self, tx)
        tx.before_commit.append(partial(self._close_ledger, ledger))
        tx.after_rollback.append(self._forget)
        if tx.expected:
            ledger.read_ahead()
        return ledger

    def _close_ledger(self, ledger: Ledger) -> None:
        settle(ledger)
        self.dispatcher.close(ledger)
        ledger.close()
        self.peers.tell(ledger)
        if ledger.events:
            ledger.tx.after_commit.append(partial(self.events.publish, *ledger.events))

    def _forget(self) -> None:
        self.cache = Cache()
