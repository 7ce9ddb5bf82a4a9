"""One node: a process that works on a store. This file wires its parts, and orders its life."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial

from runner.engine import review
from runner.engine.dispatch.local import LocalDispatcher
from runner.engine.effects import Effects
from runner.engine.engine import Engine
from runner.engine.events import ChangedEvent
from runner.engine.node_state import NodeState
from runner.engine.unit_of_work import Dispatcher
from runner.node.attempts.keepers import Keepers
from runner.node.attempts.runner import AttemptRunner
from runner.node.backends.base import Delivery, Peers
from runner.node.backends.local import LocalDelivery, LocalPeers
from runner.node.events import EventBus, observing
from runner.node.notifications.outbox import Outbox
from runner.node.recovery import Recovery
from runner.node.tasks import Supervisor, cancel, woken
from runner.node.transactor import Transactor
from runner.plan.model import Project
from runner.store.db.connect import StoreError
from runner.store.queries.nodes import NodeRow, Role
from runner.store.store import Store

_REVIEW_EVERY = 1.0
"""While other nodes exist, any of which may die without a word."""


class Node:
    """A daemon, a worker, a one-shot run or a command, as far as they are alike."""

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
        if store.postgres and role == "daemon":
            groups = project.config.worker_groups
        self.state = NodeState(NodeRow(role, groups=json.dumps(groups)))
        self.tasks = Supervisor()
        self.events = EventBus()
        self._keepers = Keepers(project, store, self.state.row, self.tasks)
        self._review_wanted = asyncio.Event()
        self._delivery: Delivery
        self.peers: Peers
        if store.file:
            self._wire(project, store, LocalDispatcher())
            self._delivery = LocalDelivery(self.transactor, self.tasks)
            self.peers = LocalPeers(store.file, self.state.row, self.tasks)
        else:
            self._wire_cluster(project, store, parallel)
        self._recovery = Recovery(
            self.transactor, self.state, self.peers, self.attempts, self._keepers, self.review
        )

    def _wire(self, project: Project, store: Store, dispatcher: Dispatcher) -> None:
        self.transactor = Transactor(
            Engine(project, self.state, dispatcher, self._apply, store.read_now), store
        )
        self.attempts = AttemptRunner(self.transactor, self.state, self._keepers, self.tasks)
        self._outbox = Outbox(self.transactor, self.tasks)

    def _wire_cluster(self, project: Project, store: Store, parallel: int | None) -> None:
        from runner.engine.dispatch.cluster import ClusterDispatcher
        from runner.node.backends.postgres.delivery import ClusterDelivery
        from runner.node.backends.postgres.heartbeat import Heartbeat
        from runner.node.backends.postgres.peers import ClusterPeers

        self._wire(project, store, dispatcher := ClusterDispatcher(parallel))
        transactor, state, tasks = self.transactor, self.state, self.tasks
        heartbeat = Heartbeat(transactor, state, self.review, self._keepers.is_here)
        self._delivery = delivery = ClusterDelivery(
            transactor, state, dispatcher, self.attempts, heartbeat, tasks
        )
        self.peers = ClusterPeers(store, state.row, heartbeat, self.events, tasks, delivery.hear)

    def _apply(self, effects: Effects) -> None:
        """Do what a transaction has left to do, now that it is committed."""
        self._delivery.committed(effects)
        for claim in effects.claims:
            self.attempts.start(claim)
        for key in effects.to_kill:
            self.attempts.stop(key, "kill")
        for destination in effects.destinations:
            self._outbox.wake(destination)
        self.peers.committed(effects)
        if effects.events:
            # After the attempts' first steps, so that commands go out first.
            asyncio.get_running_loop().call_soon(self.events.publish, *effects.events)

    def review(self) -> None:
        """Look at the store soon: another process has written, or the plan has changed."""
        self._review_wanted.set()

    def observed(self) -> AbstractAsyncContextManager[None]:
        """Tell the observer plugins of what is committed inside the block."""
        transactor = self.transactor
        return observing(self.events, lambda: transactor.project.registry.observers(), self.tasks)

    @contextlib.asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """Run attempts inside the block. Then running ones finish; the rest is the next node's."""
        state, transact = self.state, self.transactor.transact
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self.tasks.close)
            await stack.enter_async_context(self.observed())
            await self.peers.join(self.review)
            stack.push_async_callback(self.peers.leave)
            await transact(review.list_node)
            state.is_listed = True
            self._keepers.open()
            if state.row.role != "one-shot":
                self.tasks.keep("watching the keeper", self._keepers.watch)
            # First what a crash left is adopted or ended, so that nothing new starts beside it.
            state.others = await self._recovery.recover()
            state.is_working = state.row.state == "serving"
            await transact(review.review)
            await self._delivery.start()
            stack.push_async_callback(self._finish, self.tasks.keep("review", self._keep_reviewing))
            yield

    def drain(self, *, leaves: bool = False, at_once: bool = False) -> None:
        """Start nothing more.

        If it `leaves`, commands run on for the next node. `at_once` ends the attempts that remain.
        """
        self.state.is_leaving |= leaves
        self.state.is_working = False
        self.state.row.state = "draining"
        self.state.is_abandoning |= at_once
        self.attempts.shut_down()

    async def _finish(self, reviews: "asyncio.Task[None]") -> None:
        state, transact = self.state, self.transactor.transact
        self.drain()
        with contextlib.suppress(StoreError):
            await transact(review.list_node)  # after which no claim is still on its way
        await self._delivery.stop()
        await self.attempts.close()
        await cancel([reviews])
        if state.row.role == "one-shot" and not state.is_abandoning:
            await self._outbox.close(timeout=30, failures_allowed=3)
        else:
            await self._outbox.close(timeout=1 if state.is_abandoning else 5, failures_allowed=1)
        state.is_listed = False
        is_retired = False
        # A node that is not retired is found dead by the next one, which takes over.
        if not self.attempts.has_left_work:
            with contextlib.suppress(StoreError):
                await transact(partial(review.retire, node_id=state.row.id))
                is_retired = True
        await self._keepers.close(is_retired=is_retired)

    async def _keep_reviewing(self) -> None:
        state = self.state
        while True:
            is_wanted = await woken(self._review_wanted, _REVIEW_EVERY if state.others else None)
            try:
                before, state.others = state.others, await self._recovery.recover()
                if is_wanted or len(state.others) < len(before):
                    await self.transactor.transact(review.review)
                    self.events.publish(ChangedEvent())
            except Exception:
                self.review()  # as soon as the supervisor has restarted this
                raise
