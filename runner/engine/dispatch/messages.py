"""What the nodes of a cluster tell each other. A message goes with a commit, and may be missed.

Nodes of two releases meet during an upgrade, so fields are only ever added, at the end.
"""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from runner.engine.events import ChangedEvent, Event, OutputEvent
from runner.expressions.values import Json
from runner.sdk.events import AttemptEvent, RunEvent
from runner.store.db.transaction import Transaction
from runner.store.queries import cluster

TO_ALL, TO_WATCHERS = "runner", "runner_events"
"""The NOTIFY channels. Events have their own, so that they do not wake the workers."""
_MAX_PAYLOAD_BYTES = 7999
_MAX_REASON_LENGTH = 200


class NewJobs(NamedTuple):
    """An entrypoint has one or more new jobs."""

    entrypoint: str
    delayed: bool
    first: str = ""
    """The node to look first, so that a lone job does not send them all to the database at once."""


@dataclass(slots=True)
class PeerMessage:
    """What one commit means to the other nodes."""

    sender: str
    wake: bool = False
    """There is more to see in the store than this says."""
    jobs: Sequence[NewJobs] = ()
    events: Sequence[Event] = ()


class _SentEvent(NamedTuple):
    """Any event, as the JSON array that is sent."""

    kind: str
    chain_id: str = ""
    run_id: str = ""
    status: Any = ""
    process_id: str | None = None
    reason: str | None = None
    seconds: float | None = None
    trigger: str = ""
    quiet: bool = False
    is_child: bool = False
    pinned: str = ""
    remote: bool = True
    at: float = 0
    marker: str = ""
    traceparent: str | None = None
    is_resume: bool = False


def send(tx: Transaction, message: PeerMessage) -> None:
    """Have the message go out with the commit, unless it has nothing to say."""
    if message.wake or message.jobs:
        for payload in _payloads(message.sender, wake=message.wake, jobs=message.jobs):
            cluster.notify(tx, TO_ALL, payload)
    if message.events:
        for payload in _payloads(message.sender, events=list(map(_encode, message.events))):
            cluster.notify(tx, TO_WATCHERS, payload)


def parse(payload: str) -> PeerMessage:
    data = json.loads(payload)
    return PeerMessage(
        data["sender"],
        data.get("wake", False),
        [NewJobs(*fields[: len(NewJobs._fields)]) for fields in data.get("jobs", ())],
        [_decode(_SentEvent(*one[: len(_SentEvent._fields)])) for one in data.get("events", ())],
    )


def _payloads(sender: str, **parts: Json) -> Iterator[str]:
    """Payloads that NOTIFY takes. Events are split, and anything else too long becomes a wake."""
    payload = json.dumps({"sender": sender, **parts}, separators=(",", ":"))
    events = parts.get("events", ())
    if len(payload) <= _MAX_PAYLOAD_BYTES:
        yield payload
    elif len(events) > 1:
        size = math.ceil(len(events) / (len(payload) // _MAX_PAYLOAD_BYTES + 1))
        for start in range(0, len(events), size):
            yield from _payloads(sender, events=events[start : start + size])
    else:
        yield from _payloads(sender, wake=True)


def _encode(event: Event) -> _SentEvent:
    if isinstance(event, ChangedEvent):
        return _SentEvent("changed")
    if isinstance(event, OutputEvent):
        return _SentEvent("output", run_id=event.run_id)
    fields = {name: getattr(event, name) for name in event.__dataclass_fields__}
    fields["reason"] = event.reason and event.reason[:_MAX_REASON_LENGTH]
    return _SentEvent("run" if isinstance(event, RunEvent) else "attempt", **fields)


def _decode(sent: _SentEvent) -> Event:
    if sent.kind not in ("run", "attempt"):
        return OutputEvent(sent.run_id) if sent.kind == "output" else ChangedEvent()
    kind = RunEvent if sent.kind == "run" else AttemptEvent
    return kind(**{name: getattr(sent, name) for name in kind.__dataclass_fields__})
