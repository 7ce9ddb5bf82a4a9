"""The nodes that share a PostgreSQL store."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING

from runner.engine.cluster import news
from runner.engine.cluster.dispatcher import ClusterDispatcher
from runner.engine.cluster.news import NewJobs, News, Receiver
from runner.engine.cluster.presence import Presence
from runner.engine.events import Event
from runner.engine.ledger import Ledger
from runner.store.nodes import NodeRow
from runner.store.postgres import Postgres

if TYPE_CHECKING:
    from runner.engine.engine import Engine

_SECONDS_BETWEEN_WAKES = 0.05


class ClusterPeers:
    def __init__(
        self,
        engine: "Engine",
        postgres: Postgres,
        presence: Presence,
        dispatcher: ClusterDispatcher,
    ) -> None:
        self._engine = engine
        self._presence = presence
        self._dispatcher = dispatcher
        self._receiver = Receiver(
            postgres, presence.beat_soon, hears_events=engine.node.role != "worker"
        )
        self._woken = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []

    async def join(self, on_wake: Callable[[], None]) -> None:
        await self._receiver.connect()
        self._engine.store.on_doubt = self._woken.set
        chores = {"listen": self._receiver.listen(self._hear), "wake": self._pass_wakes(on_wake)}
        if self._engine.node.role != "command":
            chores["heartbeat"] = self._presence.keep_beating()
        self._tasks = [asyncio.create_task(chore, name=name) for name, chore in chores.items()]

    async def leave(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._receiver.close()
        await self._presence.close()

    def tell(self, ledger: Ledger) -> None:
        told: News = {"sender": self._engine.node.id}
        if ledger.wakes_peers:
            told["wake"] = True
        if jobs := self._dispatcher.enqueued:
            told["jobs"] = jobs
        if len(told) > 1:
            news.send(ledger.tx, told)
        if events := list(map(news.shortened, ledger.events)):
            news.send(ledger.tx, {"sender": told["sender"], "events": events})

    async def living(self, nodes: list[NodeRow]) -> list[NodeRow]:
        return await self._presence.living(nodes)

    async def fence(self, node_id: str) -> None:
        await self._presence.fence(node_id)

    async def take_turn(self, on_standby: Callable[[], None]) -> None:
        """All daemons serve at once."""

    def give_turn(self) -> None:
        return

    def exclusively(self, name: str) -> AbstractAsyncContextManager[None]:
        return self._presence.exclusively(name)

    def _hear(self, told: News) -> None:
        node = self._engine.node
        # Its own jobs too: hearing of them with everyone else gives every node its share.
        # A later release may send more fields, here and in events.
        for fields in told.get("jobs", ()):
            self._dispatcher.hear(NewJobs(*fields[: len(NewJobs._fields)]))
        if told["sender"] == node.id:
            return
        if told.get("wake"):
            self._woken.set()
        events = [Event(*fields[: len(Event._fields)]) for fields in told.get("events", ())]
        if node.role == "one-shot":  # it reports its own runs, wherever they go on, and no other
            self._engine.events.publish(*(one for one in events if one.pinned == node.id))
        else:
            self._engine.events.publish(*(one._replace(remote=True) for one in events))

    async def _pass_wakes(self, on_wake: Callable[[], None]) -> None:
        """Each costs a review, so a burst of them counts as one."""
        while True:
            await self._woken.wait()
            self._woken.clear()
            on_wake()
            await asyncio.sleep(_SECONDS_BETWEEN_WAKES)
