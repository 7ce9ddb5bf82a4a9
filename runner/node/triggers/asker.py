"""Calling the blocking code of many plugins, of which any may raise or never return."""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

TIMEOUT = 5.0
"""A call that has taken this long is left behind, before it has taken twice as long."""

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")


class Asker(Generic[K]):
    """Asks one after another in a thread, and goes on in a new one if an answer does not come."""

    def __init__(self) -> None:
        self._hanging: dict[K, threading.Thread] = {}

    async def ask(
        self, everyone: Iterable[K], question: Callable[[K], T]
    ) -> tuple[list[tuple[K, T]], list[tuple[K, BaseException]]]:
        """Return the answers and the failures. One that still hangs is not asked again."""
        self._hanging = {one: thread for one, thread in self._hanging.items() if thread.is_alive()}
        answers, failures, left = list[tuple[K, T]](), list[tuple[K, BaseException]](), deque[K]()
        for one in everyone:
            if one in self._hanging:
                failures.append((one, TimeoutError("it does not answer")))
            else:
                left.append(one)
        while left:
            round_ = _Round(left, question)
            left = await round_.run()
            answers += round_.answers
            failures += round_.failures
            if left:
                self._hanging[left[0]] = round_.thread
                failures.append((left.popleft(), TimeoutError("it does not answer")))
        return answers, failures


class _Round(Generic[K, T]):
    """One thread's work. It is a daemon thread, so one that hangs does not hold up the exit."""

    def __init__(self, left: deque[K], question: Callable[[K], T]) -> None:
        self.answers: list[tuple[K, T]] = []
        self.failures: list[tuple[K, BaseException]] = []
        self.thread = threading.Thread(target=self._work, name="asker", daemon=True)
        self._left, self._question = left, question
        self._loop = asyncio.get_running_loop()
        self._done = self._loop.create_future()
        self._lock = threading.Lock()

    async def run(self) -> deque[K]:
        """Return those that are left, of which the first is the one that hangs."""
        before = None
        self.thread.start()
        while not self._done.done() and before != (before := len(self._left)):
            await asyncio.wait([self._done], timeout=TIMEOUT)
        with self._lock:
            left = self._left.copy()
            self._left.clear()
        return left

    def _work(self) -> None:
        for one in self._left.copy():
            try:
                answer, failure = [(one, self._question(one))], []
            except BaseException as error:
                answer, failure = [], [(one, error)]
            with self._lock:
                if not self._left:
                    return
                self._left.popleft()
                self.answers += answer
                self.failures += failure
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._done.set_result, None)
