"""Judging firings by their values, off both the event loop and the writer's thread."""

import asyncio
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias

from runner.engine.firings import Firing, screen
from runner.engine.values.latest import LatestInStore
from runner.node.transactor import Transactor
from runner.plan.model import TriggerEntry

_TURN_SECONDS = 0.02
_pool = ThreadPoolExecutor(16, "screener")

_Done: TypeAlias = "asyncio.Future[None]"


class Screener:
    """Screens one trigger's firings in order. However slow they are, it holds one thread."""

    def __init__(self, transactor: Transactor) -> None:
        self._transactor = transactor
        self._waiting: deque[tuple[TriggerEntry, Firing, _Done]] = deque()
        self._task: asyncio.Task[None] | None = None

    def screen(self, entry: TriggerEntry, firing: Firing) -> _Done:
        """Do `engine.firings.screen`. Raises `StoreError` if a shared value cannot be read."""
        done = asyncio.get_running_loop().create_future()
        self._waiting.append((entry, firing, done))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._work())
        return done

    async def _work(self) -> None:
        while self._waiting:
            for done, error in await asyncio.get_running_loop().run_in_executor(_pool, self._turn):
                if done.cancelled():
                    continue
                if error:
                    done.set_exception(error)
                else:
                    done.set_result(None)

    def _turn(self) -> list[tuple[_Done, Exception | None]]:
        """Screen as many as a turn has time for, since a change of threads costs more than one."""
        project, store = self._transactor.project, self._transactor.store
        shared, ends_at = LatestInStore(store.read_now), time.monotonic() + _TURN_SECONDS
        screened: list[tuple[_Done, Exception | None]] = []
        while self._waiting and (not screened or time.monotonic() < ends_at):
            entry, firing, done = self._waiting.popleft()
            try:
                if not done.cancelled():
                    screen(project, entry, firing, shared, store.now())
                screened.append((done, None))
            except Exception as error:
                screened.append((done, error))
            except BaseException as error:  # a plugin's function; it must not end the loop
                screened.append((done, RuntimeError(f"an expression raised {error!r}")))
        return screened
