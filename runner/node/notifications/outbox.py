"""Sending stored notifications, with retries. A destination is one channel of one notifier.

Each destination works in rounds. Whenever one of its notifications is due, all that wait go out
oldest first, so that "recovered" does not overtake "failing" when a service comes back. After a
failure the round takes only those that are due, so that one which always fails holds nothing up.
"""

import asyncio
import contextlib
import logging
import math
import time
from dataclasses import dataclass, field
from functools import partial

from runner.engine.notify import Pending, due_notifications
from runner.expressions.values import ExpressionError
from runner.node.notifications.compose import compose
from runner.node.tasks import Supervisor, Task, cancel, is_cancelling, woken
from runner.node.transactor import Transactor
from runner.sdk.notifier import Notice, Notifier, RetryLaterError, UndeliverableError
from runner.store.db.connect import StoreError
from runner.store.queries import notifications
from runner.timing.durations import brief, parse_duration

log = logging.getLogger("runner.notify")

SEND_TIMEOUT = 60.0
GIVE_UP_AFTER = 86400.0
_MAX_RETRY_DELAY = 300.0
_MAX_RETRY_AFTER = 3600.0


@dataclass
class _Destination:
    """How sending to one channel stands."""

    name: str
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    sending: dict[int, Task] = field(default_factory=dict)
    at_once: int = 1
    next_turn: float = 0.0
    """On the monotonic clock. `minInterval` and a service's Retry-After put it off."""
    is_failing: bool = False
    was_told_to_wait: bool = False
    has_unsent: bool = False


class Outbox:
    """Sends this node's notifications, with a task for each destination that has some."""

    def __init__(self, transactor: Transactor, tasks: Supervisor) -> None:
        self._transactor = transactor
        self._supervisor = tasks
        self._destinations: dict[str, _Destination] = {}
        self._tasks: dict[str, Task] = {}
        self._notifiers: dict[type[Notifier], Notifier] = {}
        self._finished = 0
        self._tries_allowed = math.inf

    def wake(self, name: str) -> None:
        """Have a destination look for notifications in the store."""
        destination = self._destinations.get(name) or self._destinations.setdefault(
            name, _Destination(name)
        )
        destination.wake.set()
        if name not in self._tasks:
            self._tasks[name] = self._supervisor.keep(
                f"notifying {name}", partial(self._serve, destination)
            )

    async def close(self, *, timeout: float, failures_allowed: int) -> None:
        """Send what can be sent. What is left stays in the store for the next daemon.

        It ends after `timeout` seconds without progress, and passes over a notification that has
        failed `failures_allowed` times.
        """
        self._tries_allowed = failures_allowed
        for destination in self._destinations.values():
            destination.wake.set()
        try:
            finished = -1
            while self._tasks and self._finished > finished:
                finished = self._finished
                await asyncio.wait(self._tasks.values(), timeout=timeout)
        finally:
            if self._tasks or any(
                destination.has_unsent for destination in self._destinations.values()
            ):
                log.warning("some notifications are not sent: the next daemon will send them")
            sending = (task for one in self._destinations.values() for task in one.sending.values())
            await cancel([*self._tasks.values(), *sending])
            await asyncio.gather(
                *(one.close() for one in self._notifiers.values()), return_exceptions=True
            )

    async def _serve(self, destination: _Destination) -> None:
        while True:
            destination.wake.clear()
            # Copied first: one that ends meanwhile may still be among the rows read.
            under_way = set(destination.sending)
            pending, wait, destination.has_unsent = await self._transactor.transact(
                partial(
                    due_notifications,
                    destination=destination.name,
                    under_way=under_way,
                    max_tries=self._tries_allowed,
                )
            )
            if pending:
                await self._send_round(destination, pending)
            elif wait or destination.sending or destination.wake.is_set():
                await woken(destination.wake, wait)
            else:
                del self._tasks[destination.name]
                return

    async def _send_round(self, destination: _Destination, round_: list[Pending]) -> None:
        destination.is_failing = destination.was_told_to_wait = False
        for pending in round_:
            if pending.is_due or not destination.is_failing:
                while (wait := destination.next_turn - time.monotonic()) > 0:  # noqa: ASYNC110
                    await asyncio.sleep(wait)
                destination.sending[pending.row.seq] = self._supervisor.start(
                    "a notification", self._deliver(destination, pending)
                )
                await asyncio.sleep(0)  # it begins by setting the destination's pace
                while len(destination.sending) >= destination.at_once:
                    await asyncio.wait(
                        destination.sending.values(), return_when=asyncio.FIRST_COMPLETED
                    )
                if destination.was_told_to_wait:
                    return  # after the pause, the oldest goes first again

    async def _deliver(self, destination: _Destination, pending: Pending) -> None:
        row, payload = pending.row, pending.payload
        what = f"{payload['written']['id']} could not send “{payload['title']}”"
        change = notifications.delete
        try:
            try:
                await self._send(
                    destination, *compose(self._transactor.project, payload, pending.scope)
                )
                destination.is_failing = False
            except (UndeliverableError, ExpressionError) as error:
                log.error("%s: %s", what, error)
            except (Exception, SystemExit, asyncio.CancelledError) as error:
                if is_cancelling(error):
                    raise
                cause = str(error) or type(error).__name__
                delay = self._back_off(destination, pending, error)
                if self._transactor.store.now() - payload["at"] < GIVE_UP_AFTER:
                    log.warning("%s: %s; trying again in %s", what, cause, brief(delay))
                    change = notifications.postpone
                else:
                    log.error("%s: %s; giving up after %s", what, cause, brief(GIVE_UP_AFTER))
            self._finished += change is notifications.delete
            with contextlib.suppress(StoreError):  # only on the way out; the row stays as it was
                await self._transactor.persist(lambda uow: change(uow.tx, row))
        finally:
            del destination.sending[row.seq]
            destination.wake.set()

    async def _send(
        self, destination: _Destination, plugin: type[Notifier], notice: Notice
    ) -> None:
        try:
            destination.at_once = max(1, int(notice.parameters.get("maxConcurrents", 1)))
            interval = parse_duration(notice.parameters.get("minInterval", 0))
        except ValueError as error:
            raise UndeliverableError(f"maxConcurrents or minInterval: {error}") from None
        destination.next_turn = max(destination.next_turn, time.monotonic() + interval)
        notifier = self._notifiers.get(plugin) or self._notifiers.setdefault(plugin, plugin())
        try:
            async with asyncio.timeout(SEND_TIMEOUT) as deadline:
                await notifier.send(notice)
        except TimeoutError:
            if deadline.expired():
                raise TimeoutError(f"no answer in {brief(SEND_TIMEOUT)}") from None
            raise

    def _back_off(self, destination: _Destination, pending: Pending, error: BaseException) -> float:
        """Set when to try again, and return the seconds until then. An early try does not count."""
        row, now = pending.row, self._transactor.store.now()
        destination.is_failing = True
        if pending.is_due:
            row.due_at = now + min(2.0 ** min(row.tries, 20), _MAX_RETRY_DELAY)
            row.tries += 1
        if isinstance(error, RetryLaterError):
            destination.was_told_to_wait = True
            pause = min(error.seconds, _MAX_RETRY_AFTER)
            destination.next_turn = max(destination.next_turn, time.monotonic() + pause)
            row.due_at = max(row.due_at, now + pause)
        return max(row.due_at - now, 0)
