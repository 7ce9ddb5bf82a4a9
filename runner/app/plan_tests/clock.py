"""An event loop on which waiting takes no time."""

import asyncio
import math
import selectors
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from runner.node.backends import local

T = TypeVar("T")

_TICK = 1e-6
"""Added to each jump, so that rounding never leaves the clock just short of a due time."""


class SimulatedLoop(asyncio.SelectorEventLoop):
    """A loop whose clock stands still while there is work, and then jumps to the next timer."""

    def __init__(self) -> None:
        self._selecting = _JumpingSelector()
        super().__init__(self._selecting)

    def time(self) -> float:
        return self._selecting.elapsed

    def hold_clock_for(self, work: "asyncio.Future[T]") -> "asyncio.Future[T]":
        """Keep the clock from jumping until another thread has done this."""
        self._selecting.held_by.add(work)
        work.add_done_callback(self._selecting.held_by.discard)
        return work

    def run_in_executor(self, *arguments: Any) -> "asyncio.Future[Any]":  # type: ignore[override]
        return self.hold_clock_for(super().run_in_executor(*arguments))


class _JumpingSelector(selectors.DefaultSelector):
    def __init__(self) -> None:
        super().__init__()
        self.elapsed = 0.0
        self.held_by: set[asyncio.Future[Any]] = set()

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout is None or (timeout and self.held_by):
            return super().select()
        ready = super().select(0)
        if timeout and not ready:
            self.elapsed += timeout + _TICK
        return ready


def simulate(start: float, main: Callable[[SimulatedLoop], Awaitable[T]]) -> T:
    """Run `main` from the instant `start`. Meanwhile `time.time` is simulated in every thread."""
    loop, real = SimulatedLoop(), (time.time, local.MAX_TIMER)

    async def run() -> T:
        return await main(loop)

    # The node looks at the clock each minute in case the machine has slept, which this one cannot.
    time.time, local.MAX_TIMER = lambda: start + loop.time(), math.inf
    try:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.run(run())
    finally:
        time.time, local.MAX_TIMER = real
