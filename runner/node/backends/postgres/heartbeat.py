"""Being seen as alive, judging whether others are, and holding what only one node may hold."""

import asyncio
import contextlib
import logging
import os
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from functools import partial

import psutil

from runner.engine.node_state import NodeState
from runner.engine.review import list_node
from runner.node.tasks import woken
from runner.node.transactor import Transactor
from runner.store.db.connect import StoreError
from runner.store.queries import cluster
from runner.store.queries.nodes import NodeRow
from runner.store.queries.sessions import HeartbeatSession

log = logging.getLogger("runner.engine")

_RETRY_SECONDS = 0.5
_UNANSWERED_SECONDS = 4.0
"""A beat that fails so slowly was not refused: the database, or the way to it, is silent."""
_BEATS_PER_TIMEOUT = 5


def session_name(node_id: str) -> str:
    return f"runner {node_id}"


class Heartbeat:
    """Keeps this node's row fresh, judges other nodes by theirs, and holds the node's locks."""

    def __init__(
        self,
        transactor: Transactor,
        node: NodeState,
        on_rejoin: Callable[[], None],
        can_adopt_from: Callable[[str], bool],
    ) -> None:
        assert transactor.store.postgres
        self._transactor = transactor
        self._postgres = transactor.store.postgres
        self._postgres.sign(session_name(node.row.id))
        self._node = node
        self._on_rejoin = on_rejoin
        self._can_adopt_from = can_adopt_from
        self._timeout = transactor.project.config.node_timeout
        self._interval = self._timeout / _BEATS_PER_TIMEOUT
        self._session = HeartbeatSession(self._postgres, self._timeout, self._lose_holds)
        self._beat_wanted = asyncio.Event()
        self._last_beat = time.monotonic()
        self._in_touch_since: float | None = None
        self._has_beaten = asyncio.Event()
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._holds: set[asyncio.Timeout] = set()

    async def keep_beating(self) -> None:
        while True:
            self._beat_wanted.clear()
            began = time.monotonic()
            try:
                await self._beat()
            except Exception:
                self._in_touch_since = None
                if time.monotonic() - began > _UNANSWERED_SECONDS:
                    self._postgres.hang_up()
                raise
            await woken(self._beat_wanted, self._interval)

    def beat_soon(self) -> None:
        self._beat_wanted.set()

    async def until_seen(self) -> None:
        """Wait for a beat after a long silence: until then a claim could be given up as lost."""
        while self.has_been_silent() and self._node.row.state == "serving":
            self._has_beaten.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._has_beaten.wait(), _RETRY_SECONDS)

    async def close(self) -> None:
        await self._session.close()

    def has_been_silent(self) -> bool:
        return time.monotonic() - self._last_beat > self._timeout - self._interval

    async def _beat(self) -> None:
        node, began = self._node, time.monotonic()
        was_listed = node.is_listed
        if (now := await self._session.beat(node.row.id)) is not None:
            self._postgres.set_clock(now)
        elif was_listed and node.is_listed:
            log.warning("this node was silent for too long and was taken for dead: joining again")
            await self._transactor.transact(list_node)
            self._on_rejoin()
        if self._in_touch_since is None or self.has_been_silent():
            self._in_touch_since = time.monotonic()
        self._last_beat = began
        self._has_beaten.set()

    async def living(self, nodes: list[NodeRow]) -> list[NodeRow]:
        if not nodes:
            return []
        now, server_started_at, connected = await self._transactor.store.read(cluster.survey)
        may_judge = self._may_judge_silence()

        def is_dead(node: NodeRow) -> bool:
            has_crashed_here = (
                node.host == self._node.row.host
                and node.seen_at > server_started_at
                and session_name(node.id) not in connected
                and (node.pid == os.getpid() or not psutil.pid_exists(node.pid))
                and self._can_adopt_from(node.id)  # or else one that can may yet be started
            )
            return has_crashed_here or (may_judge and now - node.seen_at > self._timeout)

        return [node for node in nodes if not is_dead(node)]

    def _may_judge_silence(self) -> bool:
        """Whether the database was seen up for a whole timeout. No node beats while it is down."""
        if self._node.row.role == "command":  # it only reports
            return True
        since = self._in_touch_since
        return (
            since is not None
            and not self.has_been_silent()
            and (self._last_beat - since >= self._timeout - self._interval)
        )

    async def fence(self, node_id: str) -> None:
        await self._transactor.store.read(partial(cluster.end_sessions, name=session_name(node_id)))

    @contextlib.asynccontextmanager
    async def exclusively(self, name: str) -> AsyncIterator[None]:
        """Hold an advisory lock of the heartbeat's session, which goes when the node does."""
        async with self._turns[name]:  # a session would be granted its own lock again
            try:
                # A blocking lock would hold up the heartbeat, or need a connection for each name.
                while not await self._try_lock(name):  # noqa: ASYNC110
                    await asyncio.sleep(min(self._interval, 1))
                async with asyncio.timeout(None) as hold:
                    self._holds.add(hold)
                    try:
                        yield
                    finally:
                        self._holds.discard(hold)
            except TimeoutError:
                if not hold.expired():
                    raise
                raise StoreError("the connection to the store was lost") from None
            finally:
                if self._session.is_connected:
                    with contextlib.suppress(StoreError):
                        await self._session.unlock(name)

    async def _try_lock(self, name: str) -> bool:
        try:
            return await self._session.try_lock(name)
        except StoreError:  # the heartbeat reports it
            return False

    def _lose_holds(self) -> None:
        self._in_touch_since = None
        while self._holds:
            self._holds.pop().reschedule(0)
