"""Sending stored notifications, with retries. Each notifier and channel has its own lane.

A lane works in rounds. Whenever one of its notifications is due, all that wait go out oldest first,
so that "recovered" does not overtake "failing" when a service comes back. After a failure the round
takes only those that are due, so that one which always fails holds nothing up.
"""

import asyncio
import contextlib
import json
import logging
import math
import time
from collections.abc import Set
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from runner.engine.composing import compose, scope_of
from runner.engine.ledger import Ledger
from runner.engine.notices import Payload
from runner.expressions.scope import Scope
from runner.expressions.values import ExpressionError
from runner.sdk.notifier import Notice, Notifier, RetryLaterError, UndeliverableError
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
_LONGEST_RETRY_AFTER = 3600.0
_BATCH = 64


class _Letter(NamedTuple):
    row: NotificationRow
    payload: Payload
    scope: Scope
    is_due: bool


@dataclass
class _Lane:
    name: str
    poked: asyncio.Event = field(default_factory=asyncio.Event)
    sending: dict[int, "asyncio.Task[None]"] = field(default_factory=dict)
    at_once: int = 1
    next_turn: float = 0.0
    """On the monotonic clock. `minInterval` and a service's Retry-After put it off."""
    is_failing: bool = False
    was_told_to_wait: bool = False
    has_leftovers: bool = False


class Outbox:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._lanes: dict[str, _Lane] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._notifiers: dict[type[Notifier], Notifier] = {}
        self._finished = 0
        self._tries_allowed = math.inf

    def poke(self, name: str) -> None:
        lane = self._lanes.get(name) or self._lanes.setdefault(name, _Lane(name))
        lane.poked.set()
        if name not in self._tasks:
            self._tasks[name] = asyncio.create_task(self._serve(lane), name=f"notify {name}")

    async def close(self, *, patience: float, failures_allowed: int) -> None:
        """Send what can be sent. What is left stays in the store for the next daemon.

        It ends after `patience` seconds without progress, and passes over a notification that has
        failed `failures_allowed` times.
        """
        self._tries_allowed = failures_allowed
        for lane in self._lanes.values():
            lane.poked.set()
        try:
            finished = -1
            while self._tasks and self._finished > finished:
                finished = self._finished
                await asyncio.wait(self._tasks.values(), timeout=patience)
        finally:
            if self._tasks or any(lane.has_leftovers for lane in self._lanes.values()):
                log.warning("some notifications are not sent: the next daemon will send them")
            for task in self._tasks.values():
                task.cancel()
            await asyncio.gather(*self._tasks.values(), return_exceptions=True)
            await asyncio.gather(
                *(one.close() for one in self._notifiers.values()), return_exceptions=True
            )

    async def _serve(self, lane: _Lane) -> None:
        try:
            while True:
                lane.poked.clear()
                try:
                    # Copied first: one that ends meanwhile may still be among the rows read.
                    take = partial(self._take, lane, set(lane.sending))
                    letters, wait = await self._engine.transact(take)
                except StoreError:
                    letters, wait = [], 1
                if letters:
                    await self._send_round(lane, letters)
                elif wait or lane.sending or lane.poked.is_set():
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(wait):
                            await lane.poked.wait()
                else:
                    return
        finally:
            del self._tasks[lane.name]
            for task in lane.sending.values():
                task.cancel()
            await asyncio.gather(*lane.sending.values(), return_exceptions=True)

    def _take(
        self, lane: _Lane, under_way: Set[int], ledger: Ledger
    ) -> tuple[list[_Letter], float | None]:
        """A round, or else the seconds until the next."""
        most = _BATCH + len(under_way)
        found = notifications.first_in_line(ledger.tx, self._engine.node.id, lane.name, most)
        rows = [r for r in found if r.seq not in under_way and r.tries < self._tries_allowed]
        lane.has_leftovers = bool(found)
        if not rows or rows[0].due_at > ledger.now:
            return [], rows[0].due_at - ledger.now if rows else None
        payloads = [(row, json.loads(row.payload)) for row in sorted(rows, key=lambda row: row.seq)]
        return [
            _Letter(row, payload, scope_of(ledger, row.run, payload), row.due_at <= ledger.now)
            for row, payload in payloads
        ], None

    async def _send_round(self, lane: _Lane, letters: list[_Letter]) -> None:
        lane.is_failing = lane.was_told_to_wait = False
        for letter in letters:
            if letter.is_due or not lane.is_failing:
                while (wait := lane.next_turn - time.monotonic()) > 0:  # noqa: ASYNC110
                    await asyncio.sleep(wait)
                lane.sending[letter.row.seq] = asyncio.create_task(self._deliver(lane, letter))
                await asyncio.sleep(0)  # it begins by setting the lane's pace
                while len(lane.sending) >= lane.at_once:
                    await asyncio.wait(lane.sending.values(), return_when=asyncio.FIRST_COMPLETED)
                if lane.was_told_to_wait:
                    return  # after the pause, the oldest goes first again

    async def _deliver(self, lane: _Lane, letter: _Letter) -> None:
        row, payload = letter.row, letter.payload
        what = f"{payload['written']['id']} could not send “{payload['title']}”"
        change = notifications.delete
        try:
            try:
                await self._send(lane, *compose(self._engine.project, payload, letter.scope))
                lane.is_failing = False
            except (UndeliverableError, ExpressionError) as error:
                log.error("%s: %s", what, error)
            except Exception as error:
                cause = str(error) or type(error).__name__
                delay = self._back_off(lane, letter, error)
                if self._engine.store.now() - payload["at"] < GIVE_UP_AFTER:
                    log.warning("%s: %s; trying again in %s", what, cause, brief(delay))
                    change = notifications.postpone
                else:
                    log.error("%s: %s; giving up after %s", what, cause, brief(GIVE_UP_AFTER))
            self._finished += change is notifications.delete
            with contextlib.suppress(StoreError):  # only on the way out; the row stays as it was
                await self._engine.persist(lambda ledger: change(ledger.tx, row))
        finally:
            del lane.sending[row.seq]
            lane.poked.set()

    async def _send(self, lane: _Lane, plugin: type[Notifier], notice: Notice) -> None:
        try:
            lane.at_once = max(1, int(notice.parameters.get("maxConcurrents", 1)))
            interval = parse_duration(notice.parameters.get("minInterval", 0))
        except ValueError as error:
            raise UndeliverableError(f"maxConcurrents or minInterval: {error}") from None
        lane.next_turn = max(lane.next_turn, time.monotonic() + interval)
        notifier = self._notifiers.get(plugin) or self._notifiers.setdefault(plugin, plugin())
        try:
            async with asyncio.timeout(SEND_TIMEOUT) as deadline:
                await notifier.send(notice)
        except TimeoutError:
            if deadline.expired():
                raise TimeoutError(f"no answer in {brief(SEND_TIMEOUT)}") from None
            raise

    def _back_off(self, lane: _Lane, letter: _Letter, error: Exception) -> float:
        """Set when to try again, and return the seconds until then. An early try does not count."""
        row, now = letter.row, self._engine.store.now()
        lane.is_failing = True
        if letter.is_due:
            row.due_at = now + min(2.0 ** min(row.tries, 20), _LONGEST_RETRY_DELAY)
            row.tries += 1
        if isinstance(error, RetryLaterError):
            lane.was_told_to_wait = True
            pause = min(error.seconds, _LONGEST_RETRY_AFTER)
            lane.next_turn = max(lane.next_turn, time.monotonic() + pause)
            row.due_at = max(row.due_at, now + pause)
        return max(row.due_at - now, 0)
