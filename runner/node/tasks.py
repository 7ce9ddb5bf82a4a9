"""Background tasks: one supervisor starts them, restarts those that fail, and stops them."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakSet

from runner.store.db.connect import StoreError
from runner.timing.durations import brief

log = logging.getLogger("runner")

Task: TypeAlias = asyncio.Task[None]

STOP_TIMEOUT = 5.0
"""How long a cancelled task may take to end. One that takes longer is left behind."""
_FIRST_DELAY = 0.5
_STABLE_AFTER = 60.0
"""A task that fails after running for this long starts its backoff anew."""
_RECOVERED_AFTER = 3.0
"""A restarted task counts as failing until it has run for this long."""
_cancelled: WeakSet[Task] = WeakSet()
"""Tasks that must not be restarted, even if their clean-up raises another error."""


def backoff(first: float, longest: float) -> Iterator[float]:
    """Delays that double, without end."""
    delay = min(first, longest)
    while True:
        yield delay
        delay = min(2 * delay, longest)


async def woken(event: asyncio.Event, timeout: float | None) -> bool:
    """Wait until the event is set or the time is up, then clear it. Returns whether it was set."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            await event.wait()
    was_set = event.is_set()
    event.clear()
    return was_set


def is_cancelling(error: BaseException) -> bool:
    """Whether this task is being cancelled. A plugin may also raise `CancelledError` by mistake."""
    task = asyncio.current_task()
    return isinstance(error, asyncio.CancelledError) and task is not None and task.cancelling() > 0


async def cancel(tasks: Iterable[Task]) -> None:
    """Cancel tasks, and wait for them to end."""
    if tasks := list(tasks):
        for task in tasks:
            _cancelled.add(task)
            task.cancel()
        await asyncio.wait(tasks, timeout=STOP_TIMEOUT)


class Trouble(NamedTuple):
    """A part of the node that does not work."""

    name: str
    is_vital: bool
    """False if only some chains suffer from it, so that the node should still get requests."""
    until: float = math.inf


class Supervisor:
    """Owns a node's background tasks, so that none fails unseen and none outlives the node."""

    def __init__(self) -> None:
        self._tasks: set[Task] = set()
        self._troubles: dict[object, Trouble] = {}

    def troubles(self) -> list[Trouble]:
        """The tasks that keep failing, and what has been reported as down."""
        now = time.monotonic()
        return [trouble for trouble in self._troubles.values() if trouble.until > now]

    def report(self, name: str, *, is_down: bool, is_vital: bool = False) -> None:
        """Have `/health` show a part as down, or no longer. Anyone may read its name there."""
        if is_down:
            self._troubles[name] = Trouble(name, is_vital)
        else:
            self._troubles.pop(name, None)

    def start(self, name: str, work: Coroutine[Any, Any, None]) -> Task:
        """Run something once. If it fails, that is logged."""
        task = asyncio.create_task(work, name=name)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def keep(
        self,
        name: str,
        work: Callable[[], Awaitable[None]],
        *,
        max_delay: float = 1.0,
        chain_id: str | None = None,
    ) -> Task:
        """Run something until it returns. Whenever it raises, it is run again after a backoff.

        `chain_id` marks the task as a plugin's, on behalf of that chain. `/health` then shows only
        the first word of its name.
        """
        return self.start(name, self._keep(name, work, max_delay, chain_id))

    async def close(self) -> None:
        await cancel(self._tasks)

    def _ended(self, task: Task) -> None:
        self._tasks.discard(task)
        self._troubles.pop(task, None)
        if not task.cancelled() and (error := task.exception()):
            is_fault = not isinstance(error, StoreError)
            trace = error if is_fault else None
            log.error("%s failed: %s", task.get_name(), error, exc_info=trace, extra={"once": True})

    async def _keep(
        self, name: str, work: Callable[[], Awaitable[None]], max_delay: float, chain_id: str | None
    ) -> None:
        delays, task = backoff(_FIRST_DELAY, max_delay), asyncio.current_task()
        while True:
            began = time.monotonic()
            try:
                return await work()
            except (Exception, SystemExit, asyncio.CancelledError) as error:
                if is_cancelling(error) or task in _cancelled:
                    raise
                if time.monotonic() - began > _STABLE_AFTER:
                    delays = backoff(_FIRST_DELAY, max_delay)
                delay = next(delays)
                _report(name, error, delay, chain_id)
                if not isinstance(error, StoreError):  # `/health` asks the store itself
                    shown = name if chain_id is None else f"a {name.split()[0]}"
                    until = time.monotonic() + delay + _RECOVERED_AFTER
                    self._troubles[task] = Trouble(shown, chain_id is None, until)
            await asyncio.sleep(delay)


def _report(name: str, error: BaseException, delay: float, chain_id: str | None) -> None:
    is_outage, message = isinstance(error, StoreError), "%s %s, and restarts in %s: %r"
    if chain_id is not None:
        what = "lost the store" if is_outage else "crashed"
        log.error(message, name, what, brief(delay), error, extra={"chain": chain_id})
        log.debug("where it crashed", exc_info=error, extra={"chain": chain_id})
    elif is_outage:  # every task meets it, and one line is enough
        log.error("%s", error, extra={"once": True})
    else:
        log.error(
            message, name, "crashed", brief(delay), error, exc_info=error, extra={"once": True}
        )
