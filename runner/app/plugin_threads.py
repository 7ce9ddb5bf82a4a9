"""The threads behind `asyncio.to_thread`, which only plugins use."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_TIMEOUT_AT_EXIT = 2.0


class PluginThreads(ThreadPoolExecutor):
    """A thread for each call, so that one which hangs holds up no other call, nor the exit.

    It is a `ThreadPoolExecutor` only because the event loop takes nothing else.
    """

    def __init__(self) -> None:
        super().__init__()
        self._busy: set[threading.Thread] = set()

    def submit(
        self, work: Callable[P, T], /, *arguments: P.args, **keywords: P.kwargs
    ) -> Future[T]:
        future: Future[T] = Future()

        def call() -> None:
            self._busy.add(thread)
            try:
                if future.set_running_or_notify_cancel():
                    future.set_result(work(*arguments, **keywords))
            except BaseException as error:
                future.set_exception(error)
            finally:
                self._busy.discard(thread)

        thread = threading.Thread(target=call, name="plugin", daemon=True)
        thread.start()
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        deadline = time.monotonic() + _TIMEOUT_AT_EXIT
        for thread in list(self._busy) if wait else ():
            thread.join(max(0, deadline - time.monotonic()))
