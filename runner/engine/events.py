"""What has just been committed, for the console, the web UI and whoever waits for a run."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

log = logging.getLogger("runner.engine")


class Event(NamedTuple):
    kind: Literal["run", "attempt", "output", "changed"]
    """`changed` says only that something did: another node wrote, or the plan was reloaded."""
    chain: str = ""
    run_id: str = ""
    status: str = ""
    process: str | None = None
    reason: str | None = None
    seconds: float | None = None
    """How long it took, once it has ended."""
    trigger: str = ""
    quiet: bool = False
    is_child: bool = False
    pinned: str = ""
    """The one-shot that the run belongs to."""
    remote: bool = False
    """Another node of the cluster committed it, and has printed it."""


class Events:
    """On the event loop only. Listeners must not block."""

    def __init__(self) -> None:
        self._listeners: tuple[Callable[[Event], object], ...] = ()

    @contextmanager
    def listening(self, listener: Callable[[Event], object]) -> Iterator[None]:
        self._listeners += (listener,)
        try:
            yield
        finally:
            self._listeners = tuple(other for other in self._listeners if other is not listener)

    def publish(self, *events: Event) -> None:
        for listener in self._listeners:
            try:
                for event in events:
                    listener(event)
            except Exception:
                log.exception("an event listener failed")
