"""Being seen as alive, judging whether others are, and holding what only one node may hold."""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import psutil
from sqlalchemy import Connection, text

from runner.engine.cluster import settings
from runner.engine.cluster.session import Session
from runner.store.connecting import StoreError
from runner.store.nodes import NodeRow
from runner.store.postgres import CLOCK, Postgres

if TYPE_CHECKING:
    from runner.engine.engine import Engine

log = logging.getLogger("runner.engine")

_RETRY_SECONDS = 0.5
_UNANSWERED_SECONDS = 4.0
"""A beat that fails so slowly was not refused: the database, or the way to it, is silent."""
_BEAT = f"UPDATE nodes SET seen_at = {CLOCK} WHERE id = $1 RETURNING seen_at"
_LOCK = "SELECT pg_try_advisory_lock(hashtextextended($1, 0)) AS held"
_UNLOCK = "SELECT pg_advisory_unlock(hashtextextended($1, 0))"
_SURVEY = text(
    f"SELECT {CLOCK}, extract(epoch FROM pg_postmaster_start_time())::float8,"
    " array(SELECT application_name FROM pg_stat_activity WHERE datname = current_database())"
)
# A role may end its own sessions without any further right.
_END_SESSIONS = text(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
    " WHERE application_name = :name AND usename = current_user"
)


def session_name(node_id: str) -> str:
    return f"runner {node_id}"


class Presence:
    def __init__(self, engine: "Engine", postgres: Postgres) -> None:
        self._engine = engine
        self._postgres = postgres
        self._timeout = settings.node_timeout(engine.project.config)
        self._interval = settings.beat_interval(engine.project.config)
        setup = f"SET synchronous_commit = off; SET idle_session_timeout = '{self._timeout:.0f}s'"
        self._session = Session(postgres, setup, self._lose_holds)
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
            except Exception as error:
                is_fault = not isinstance(error, StoreError)
                log.error("%s", error, exc_info=is_fault, extra={"once": True})
                self._in_touch_since = None
                if time.monotonic() - began > _UNANSWERED_SECONDS:
                    self._postgres.hang_up()
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._beat_wanted.wait(), self._interval)

    def beat_soon(self) -> None:
        self._beat_wanted.set()

    async def until_seen(self) -> None:
        """After a long silence, what this node claimed could be given up as lost at once."""
        while self._has_been_silent() and self._engine.node.state == "serving":
            self._has_beaten.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._has_beaten.wait(), _RETRY_SECONDS)

    async def close(self) -> None:
        await self._session.close()

    def _has_been_silent(self) -> bool:
        return time.monotonic() - self._last_beat > self._timeout - self._interval

    async def _beat(self) -> None:
        engine, began = self._engine, time.monotonic()
        was_listed = engine.is_listed
        if rows := await self._session.fetch(_BEAT, engine.node.id):
            self._postgres.set_clock(rows[0]["seen_at"])
        elif was_listed and engine.is_listed:
            log.warning("this node was silent for too long and was given up: joining again")
            await engine.transact(engine.report_state)
            engine.review()
        if self._in_touch_since is None or self._has_been_silent():
            self._in_touch_since = time.monotonic()
        self._last_beat = began
        self._has_beaten.set()

    async def living(self, nodes: list[NodeRow]) -> list[NodeRow]:
        def survey(connection: Connection) -> tuple[float, float, list[str]]:
            now, server_started_at, names = connection.execute(_SURVEY).one()
            return now, server_started_at, names

        if not nodes:
            return []
        now, server_started_at, connected = await self._engine.store.read(survey)
        may_judge = self._may_judge_silence()

        def is_dead(node: NodeRow) -> bool:
            has_crashed_here = (
                node.host == self._engine.node.host
                and node.seen_at > server_started_at
                and session_name(node.id) not in connected
                and not psutil.pid_exists(node.pid)
            )
            return has_crashed_here or (may_judge and now - node.seen_at > self._timeout)

        return [node for node in nodes if not is_dead(node)]

    def _may_judge_silence(self) -> bool:
        """Nobody can beat while the database is down, so count only time that it was seen up."""
        if self._engine.node.role == "command":  # it only reports
            return True
        since = self._in_touch_since
        return (
            since is not None
            and not self._has_been_silent()
            and (self._last_beat - since >= self._timeout - self._interval)
        )

    async def fence(self, node_id: str) -> None:
        name = {"name": session_name(node_id)}
        await self._engine.store.read(lambda connection: connection.execute(_END_SESSIONS, name))

    @contextlib.asynccontextmanager
    async def exclusively(self, name: str) -> AsyncIterator[None]:
        """An advisory lock of the heartbeat's session, so that it goes when the node does."""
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
                        await self._session.fetch(_UNLOCK, name)

    async def _try_lock(self, name: str) -> bool:
        try:
            return bool((await self._session.fetch(_LOCK, name))[0]["held"])
        except StoreError:  # the heartbeat reports it
            return False

    def _lose_holds(self) -> None:
        self._in_touch_since = None
        while self._holds:
            self._holds.pop().reschedule(0)
