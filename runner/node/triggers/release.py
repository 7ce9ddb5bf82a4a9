"""Letting held runs go, and ending pauses, when it is time."""

import asyncio
import math
from functools import partial

from runner.engine.pause import release_blocked, release_due
from runner.node.events import EventBus
from runner.node.tasks import woken
from runner.node.transactor import Transactor
from runner.node.triggers.clock import MAX_SLEEP
from runner.store.queries import backlogs, runs

_MIN_PERIOD = 0.2
"""Changes come in bursts, and each pass reads the whole backlog."""


class Releaser:
    """Looks after each change, when a calendar next opens, and at each time that was set."""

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
        timed, now = await transactor.store.read(backlogs.next_releases), transactor.store.now()
        due = sorted({chain for chain, at in timed if at <= now})
        await asyncio.gather(
            *(transactor.transact(partial(release_due, chain_id=one), one) for one in due)
        )
        waits = [
            transactor.transact(partial(release_blocked, chain_id=chain, trigger=trigger), chain)
            for chain, trigger in await transactor.store.read(runs.blocked_triggers)
        ]
        opens_in, now = await asyncio.gather(*waits), transactor.store.now()
        return max(0, min((*opens_in, *(at - now for _, at in timed)), default=math.inf))
