"""Letting runs that wait for a calendar or for the end of a pause go when they may."""

import asyncio
import math
from functools import partial

from runner.engine.pause import release_blocked
from runner.node.events import EventBus
from runner.node.tasks import woken
from runner.node.transactor import Transactor
from runner.node.triggers.clock import MAX_SLEEP
from runner.store.queries import runs

_MIN_PERIOD = 0.2
"""Changes come in bursts, and each pass reads the whole backlog."""


class Releaser:
    """Checks the blocked runs after each change, and when a calendar next opens."""

    def __init__(self, transactor: Transactor, events: EventBus) -> None:
        self._transactor = transactor
        self._events = events
        self._wanted = asyncio.Event()

    def wake(self) -> None:
        self._wanted.set()

    async def run(self) -> None:
        now = self._transactor.store.now
        with self._events.on_change(self._wanted):
            while True:
                wait = await self._release()
                due = now() + wait
                await asyncio.sleep(min(wait, _MIN_PERIOD))
                while (left := due - now()) > 0:
                    timeout = None if left == math.inf else min(left + 0.001, MAX_SLEEP)
                    if await woken(self._wanted, timeout):
                        break

    async def _release(self) -> float:
        """Release what may go, and return the seconds until more may."""
        transactor = self._transactor
        waits = [
            transactor.transact(partial(release_blocked, chain_id=chain, trigger=trigger), chain)
            for chain, trigger in await transactor.store.read(runs.blocked_triggers)
        ]
        return min(await asyncio.gather(*waits), default=math.inf)
