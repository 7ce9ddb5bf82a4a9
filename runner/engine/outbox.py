"""Sending stored notifications, with retries. Each notifier and channel has its own lane."""

import asyncio
import contextlib
import json
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from runner.engine.composing import compose, scope_of
from runner.engine.ledger import Ledger
from runner.engine.notices import Payload
from runner.expressions.scope import Scope
from runner.expressions.values import Json
from runner.sdk.notifier import Notifier, UndeliverableError
from runner.store import notifications
from runner.store.connecting import StoreError
from runner.store.notifications import NotificationRow
from runner.timing.durations import brief, parse_duration

if TYPE_CHECKING:
    from runner.engine.engine import Engine

log = logging.getLogger("runner.notify")

SEND_TIMEOUT = 60.0
GIVE_UP_AFTER = 86400.0
_LONGEST_RETRY_DELAY = 300.0
_BATCH = 64


@dataclass
class _Lane:
    name: str
    poked: asyncio.Event = field(default_factory=asyncio.Event)
    at_once: int = 1
    next_turn: float = 0.0
    failures_in_a_row: int = 0


class Outbox:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._lanes: dict[str, _Lane] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._notifiers: dict[type[Notifier], Notifier] = {}
        self._delivered = 0
        self._failures_allowed: int | None = None

    def poke(self, name: str) -> None:
        lane = self._lanes.get(name) or self._lanes.setdefault(name, _Lane(name))
        lane.poked.set()
        if name not in self._tasks:
            self._tasks[name] = asyncio.create_task(self._serve(lane), name=f"notify {name}")

    async def close(self, *, patience: float, failures_allowed: int) -> None:
        """Send what can be sent. What is left stays in the store for the next daemon."""
        self._failures_allowed = failures_allowed
        for lane in self._lanes.values():
            lane.poked.set()
        try:
            delivered = -1
            while self._tasks and self._delivered > delivered:
                delivered = self._delivered
                await asyncio.wait(self._tasks.values(), timeout=patience)
        finally:
            for task in self._tasks.values():
                task.cancel()
            await asyncio.gather(*self._tasks.values(), return_exceptions=True)
            await asyncio.gather(
                *(one.close() for one in self._notifiers.values()), return_exceptions=True
            )

    def _gives_up(self, lane: _Lane) -> bool:
        return (
            self._failures_allowed is not None and lane.failures_in_a_row >= self._failures_allowed
        )

    async def _serve(self, lane: _Lane) -> None:
        try:
            while not self._gives_up(lane):
                lane.poked.clear()
                try:
                    due, next_due_at = await self._engine.transact(partial(self._take, lane))
                    while due and not self._gives_up(lane):
                        now, due = due[: lane.at_once], due[lane.at_once :]
                        await asyncio.gather(*(self._deliver(lane, *one) for one in now))
                except StoreError:
                    lane.failures_in_a_row += 1
                    next_due_at = time.time() + 1
                if next_due_at is None and not lane.poked.is_set():
                    return
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(
                        lane.poked.wait(), max(0, (next_due_at or 0) - time.time())
                    )
        finally:
            del self._tasks[lane.name]

    def _take(
        self, lane: _Lane, ledger: Ledger
    ) -> tuple[list[tuple[NotificationRow, Payload, Scope]], float | None]:
        """What is due, and when to look again."""
        rows = notifications.first_in_line(ledger.tx, self._engine.node.id, lane.name, _BATCH)
        payloads = [(row, json.loads(row.payload)) for row in rows if row.due_at <= ledger.now]
        due = [(row, payload, scope_of(ledger, row.run, payload)) for row, payload in payloads]
        return due, rows[0].due_at if rows else None

    async def _deliver(
        self, lane: _Lane, row: NotificationRow, payload: Payload, scope: Scope
    ) -> None:
        what = f"{payload['written']['id']} could not send “{payload['title']}”"
        try:
            plugin, notice = compose(self._engine.project, payload, scope)
            await self._wait_for_turn(lane, notice.parameters)
            notifier = self._notifiers.get(plugin) or self._notifiers.setdefault(plugin, plugin())
            async with asyncio.timeout(SEND_TIMEOUT):
                await notifier.send(notice)
        except UndeliverableError as error:
            log.error("%s: %s", what, error)
        except Exception as error:
            lane.failures_in_a_row += 1
            cause = str(error) or type(error).__name__
            if time.time() - payload["at"] < GIVE_UP_AFTER:
                delay = min(2.0 ** min(row.tries, 20), _LONGEST_RETRY_DELAY)
                log.warning("%s: %s; trying again in %s", what, cause, brief(delay))
                row.tries, row.due_at = row.tries + 1, time.time() + delay
                await self._engine.persist(lambda ledger: notifications.postpone(ledger.tx, row))
                return
            log.error("%s: %s; giving up after %s", what, cause, brief(GIVE_UP_AFTER))
        else:
            lane.failures_in_a_row = 0
        self._delivered += 1
        await self._engine.persist(lambda ledger: notifications.delete(ledger.tx, row))

    async def _wait_for_turn(self, lane: _Lane, parameters: Mapping[str, Json]) -> None:
        lane.at_once = max(1, int(parameters.get("maxConcurrents", 1)))
        now = time.monotonic()
        turn = max(now, lane.next_turn)
        lane.next_turn = turn + parse_duration(parameters.get("minInterval", 0))
        if turn > now:
            await asyncio.sleep(turn - now)
