"""The live stream of run and attempt events."""

import asyncio
import time
from collections.abc import AsyncIterator

from runner.engine.events import ChangedEvent, Event, OutputEvent
from runner.expressions.secrets import Secrets
from runner.expressions.values import Json
from runner.node.tasks import woken
from runner.sdk.api import RouteGroup
from runner.sdk.events import AttemptEvent, RunEvent
from runner.web.api.calls import CoreCall
from runner.web.api.responses import encode
from runner.web.api.streams import EVENT_STREAM, HEARTBEAT, HEARTBEAT_SECONDS, frame

EVENTS = RouteGroup("Runs", "/api/v1")

MAX_WAITING = 200
QUIET_SECONDS = 5.0
_SECONDS_BETWEEN_SENDS = 0.1
_UNEVENTFUL = ("queued", "running", "success")
_PLAIN_FIELDS = ("reason", "seconds", "trigger", "quiet", "is_child")


def _frame(event: RunEvent | AttemptEvent, secrets: Secrets) -> bytes:
    kind = "attempt" if isinstance(event, AttemptEvent) else "run"
    shown = {
        "kind": kind,
        "chain": event.chain_id,
        "run_id": event.run_id,
        "status": event.status,
        "process": event.process_id if isinstance(event, AttemptEvent) else None,
        **{name: getattr(event, name) for name in _PLAIN_FIELDS},
    }
    return frame(kind, encode(shown, secrets))


class EventBuffer:
    """The events that have yet to be sent to one client, at most `MAX_WAITING` of them."""

    def __init__(self, wake: asyncio.Event) -> None:
        self._wake = wake
        self._events: list[RunEvent | AttemptEvent] = []
        self._has_overflowed = False
        self._changed_due_at: float | None = None

    def add(self, event: Event) -> None:
        if isinstance(event, OutputEvent) or self._has_overflowed:
            return
        if isinstance(event, ChangedEvent):
            self._changed_due_at = 0
        elif event.quiet and event.status in _UNEVENTFUL:
            if self._changed_due_at is not None:
                return
            self._changed_due_at = time.monotonic() + QUIET_SECONDS
        elif len(self._events) < MAX_WAITING:
            self._events.append(event)
        else:
            self._events, self._has_overflowed, self._changed_due_at = [], True, 0
        self._wake.set()

    def timeout(self) -> float:
        """Return how long until something is due even if nothing happens."""
        due_at = self._changed_due_at
        return HEARTBEAT_SECONDS if due_at is None else max(0, due_at - time.monotonic())

    def take(self, secrets: Secrets) -> bytes:
        """Return what is due as frames, and forget it."""
        frames = [_frame(event, secrets) for event in self._events]
        self._events, self._has_overflowed = [], False
        if not self.timeout():
            self._changed_due_at = None
            frames.append(frame("changed"))
        return b"".join(frames)


@EVENTS.route(
    "GET /events",
    "The events `run` and `attempt`, and `changed`, which means: read again what you show",
    access="read",
    is_scoped=True,
    media_type=EVENT_STREAM,
)
async def stream_events(call: CoreCall) -> Json:
    return call.services.streams.respond(_follow(call))


async def _follow(call: CoreCall) -> AsyncIterator[bytes]:
    streams, context = call.services.streams, call.context
    with streams.joined() as wake:
        buffer = EventBuffer(wake)

        def hear(event: Event) -> None:
            if not isinstance(event, RunEvent | AttemptEvent) or context.may_see(event.chain_id):
                buffer.add(event)

        with context.events.listening(hear):
            while streams.is_open and await call.is_still_allowed():
                yield buffer.take(context.project.secrets) or HEARTBEAT
                await asyncio.sleep(_SECONDS_BETWEEN_SENDS)
                await woken(wake, buffer.timeout())
