"""The nodes that share a PostgreSQL store."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from functools import partial

from runner.engine.dispatch import messages
from runner.engine.dispatch.messages import TO_ALL, TO_WATCHERS, NewJobs
from runner.engine.effects import Effects
from runner.node.backends.postgres.heartbeat import Heartbeat
from runner.node.events import EventBus
from runner.node.tasks import Supervisor, Task, cancel, woken
from runner.store.queries.nodes import NodeRow
from runner.store.queries.sessions import ListeningSession
from runner.store.store import Store

log = logging.getLogger("runner.engine")

_SECONDS_BETWEEN_WAKES = 0.05
_CHECK_CONNECTION_EVERY = 5.0
_RECONNECT_SECONDS = 0.25


class ClusterPeers:
    """Hears the other nodes by LISTEN, and tells the living from the dead by their heartbeats."""

    def __init__(
        self,
        store: Store,
        node: NodeRow,
        heartbeat: Heartbeat,
        events: EventBus,
        tasks: Supervisor,
        on_new_jobs: Callable[[NewJobs], None],
    ) -> None:
        assert store.postgres
        self._store = store
        self._node = node
        self._heartbeat = heartbeat
        self._events = events
        self._supervisor = tasks
        self._on_new_jobs = on_new_jobs
        channels = (TO_ALL,) if node.role == "worker" else (TO_ALL, TO_WATCHERS)
        self._session = ListeningSession(store.postgres, channels, heartbeat.beat_soon)
        self._woken = asyncio.Event()
        self._has_gap = False
        self._tasks: list[Task] = []

    async def join(self, on_wake: Callable[[], None]) -> None:
        await self._session.connect()
        self._store.on_doubt = self._woken.set
        keep = self._supervisor.keep
        self._tasks = [
            keep("listening to the nodes", self._listen, max_delay=_RECONNECT_SECONDS),
            keep("waking", partial(self._pass_wakes, on_wake)),
            keep("the heartbeat", self._heartbeat.keep_beating, max_delay=0.5),
        ]

    async def leave(self) -> None:
        await cancel(self._tasks)
        await self._session.close()
        await self._heartbeat.close()

    def committed(self, effects: Effects) -> None:
        """Do nothing: a `PeerMessage` went with the commit."""

    async def living(self, nodes: list[NodeRow]) -> list[NodeRow]:
        return await self._heartbeat.living(nodes)

    async def fence(self, node_id: str) -> None:
        await self._heartbeat.fence(node_id)

    async def take_turn(self, on_standby: Callable[[], None], kept: int | None = None) -> None:
        """Return at once: all daemons of a cluster serve together."""

    def keep_turn(self) -> int | None:
        return None

    def give_turn(self) -> None:
        return

    def exclusively(self, name: str) -> AbstractAsyncContextManager[None]:
        return self._heartbeat.exclusively(name)

    def recovering(self, node_id: str) -> AbstractAsyncContextManager[None]:
        return self.exclusively(f"recovery of {node_id}")

    async def _listen(self) -> None:
        try:
            while True:
                await self._session.connect()
                if self._has_gap:  # messages may have been missed
                    self._has_gap = False
                    self._woken.set()
                await self._session.listen(self._hear, _CHECK_CONNECTION_EVERY)
        finally:
            self._has_gap = True

    def _hear(self, payload: str) -> None:
        try:
            message, node = messages.parse(payload), self._node
        except (ValueError, LookupError, TypeError) as error:  # anyone may NOTIFY on the channel
            log.error("could not read a message from a node: %r", error, extra={"once": True})
            return
        # Its own jobs too: hearing of them with everyone else gives every node its share.
        for new in message.jobs:
            self._on_new_jobs(new)
        if message.sender == node.id:
            return
        if message.wake:
            self._woken.set()
        events = message.events
        if node.role == "one-shot":  # it reports its own runs, wherever they go on, and no other
            events = [one for one in events if getattr(one, "pinned", None) == node.id]
        self._events.publish(*events, remote=True)

    async def _pass_wakes(self, on_wake: Callable[[], None]) -> None:
        """Pass wake-ups on. Each costs a review, so a burst of them counts as one."""
        while True:
            await woken(self._woken, None)
            on_wake()
            await asyncio.sleep(_SECONDS_BETWEEN_WAKES)
