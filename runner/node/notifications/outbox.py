"""Sending stored notifications, with retries. A destination is one channel of one notifier.

Each destination works in rounds. Whenever one of its notifications is due, all that wait go out
oldest first, so that "recovered" does not overtake "failing" when a service comes back. After a
failure the round takes only those that are due, so that one which always fails holds nothing up.
"""

import asyncio
import contextlib
import json
import logging
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from runner.engine.notify import Payload, Pending, due_notifications, settle
from runner.expressions.values import ExpressionError, Json
from runner.node.notifications.compose import compose
from runner.node.tasks import Supervisor, Task, cancel, is_cancelling, woken
from runner.node.transactor import Transactor
from runner.sdk.notifier import Notifier, RetryLaterError, UndeliverableError
from runner.store.db.connect import StoreError
from runner.store.queries import notifications
from runner.timing.durations import brief, parse_duration

log = logging.getLogger("runner.notify")

SEND_TIMEOUT = 60.0
_SLOWEST_UPLOAD = 100_000
"""In bytes a second. A notification with files gets that much more time, up to an hour."""
_MAX_FAULT_LENGTH = 1000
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
            if pending.is_early and not destination.is_failing:
                return  # the next round has the older ones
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
        try:
            faults: list[str] = []
            is_over = await self._try(destination, pending, faults)
            self._finished += is_over
            with contextlib.suppress(StoreError):  # only on the way out; the row stays as it was
                await self._transactor.persist(
                    partial(settle, pending=pending, faults=faults, is_over=is_over)
                )
        finally:
            del destination.sending[pending.row.seq]
            destination.wake.set()

    async def _try(self, destination: _Destination, pending: Pending, faults: list[str]) -> bool:
        """Send a notification once, and add to `faults`. Returns False to try again."""
        payload, left_out = pending.payload, list[str]()
        notifier, title = payload["written"]["id"], payload["title"]

        def one_line(text: object) -> str:
            return " ".join(pending.scope.secrets.mask(str(text)).split())[:_MAX_FAULT_LENGTH]

        try:
            await self._send(destination, pending, left_out)
            destination.is_failing = False
            return True
        except (UndeliverableError, ExpressionError) as error:
            cause = one_line(error)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if is_cancelling(error):
                raise
            cause = one_line(error) or type(error).__name__
            delay = brief(self._back_off(destination, pending, error))
            if self._transactor.store.now() - payload["at"] < GIVE_UP_AFTER:
                message = "%s could not send “%s”: %s; trying again in %s"
                log.warning(message, notifier, title, cause, delay)
                return False
            cause += f"; giving up after {brief(GIVE_UP_AFTER)}"
        finally:
            for part in map(one_line, left_out):
                log.error("%s sent “%s” with parts missing: %s", notifier, title, part)
                faults.append(f"sent in part: {part}")
        log.error("%s could not send “%s”: %s", notifier, title, cause)
        faults.append(f"dropped: {cause}")
        return True

    async def _send(self, destination: _Destination, pending: Pending, left_out: list[str]) -> None:
        payload, transactor = pending.payload, self._transactor
        read_copies = partial(notifications.files_of, notification=payload["id"])
        copies = await transactor.store.read(read_copies) if payload.get("files") else {}
        plugin, notice = compose(transactor.project, payload, pending.scope, copies)
        notice = replace(notice, save=partial(self._save, pending), faults=left_out)
        try:
            destination.at_once = max(1, int(notice.parameters.get("maxConcurrents", 1)))
            interval = parse_duration(notice.parameters.get("minInterval", 0))
        except ValueError as error:
            raise UndeliverableError(f"maxConcurrents or minInterval: {error}") from None
        destination.next_turn = max(destination.next_turn, time.monotonic() + interval)
        notifier = self._notifiers.get(plugin) or self._notifiers.setdefault(plugin, plugin())
        limit = _time_limit(payload)
        try:
            async with asyncio.timeout(limit) as deadline:
                await notifier.send(notice)
        except TimeoutError:
            if deadline.expired():
                raise TimeoutError(f"no answer in {brief(limit)}") from None
            raise

    async def _save(self, pending: Pending, state: Mapping[str, Json]) -> None:
        row, payload = pending.row, pending.payload
        payload["state"] = {**payload.get("state", {}), **state}
        row.payload = json.dumps(payload)
        await self._transactor.persist(lambda uow: notifications.save_payload(uow.tx, row))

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


def _time_limit(payload: Payload) -> float:
    size: int = sum(one["version"][0] for one in payload.get("files", ()) if "version" in one)
    return min(SEND_TIMEOUT + size // _SLOWEST_UPLOAD, 3600)
