"""What nodes tell each other. It goes with a commit, and may be missed."""

import asyncio
import json
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypedDict

from sqlalchemy import bindparam, func, select

from runner.engine.cluster.session import Session
from runner.engine.events import Event
from runner.store.connecting import StoreError
from runner.store.postgres import Postgres
from runner.store.statements import Statement
from runner.store.transaction import Transaction

log = logging.getLogger("runner.engine")

_TO_ALL, _TO_WATCHERS = "runner", "runner_events"
"""Events have a channel of their own, so that they do not wake the workers."""
_NOTIFY = Statement(lambda _: select(func.pg_notify(bindparam("channel"), bindparam("payload"))))
_LONGEST_PAYLOAD = 7999
_LONGEST_REASON = 200
_CHECK_SECONDS = 5.0
_RECONNECT_SECONDS = 0.25


class NewJobs(NamedTuple):
    entrypoint: str
    delayed: bool
    first: str = ""
    """The node to look first, so that a lone job does not send them all to the database at once."""


class News(TypedDict, total=False):
    sender: str
    wake: bool
    """There is more to see in the store than this says."""
    jobs: Sequence[Sequence[Any]]
    """The fields of each `NewJobs`."""
    events: Sequence[Sequence[Any]]
    """The fields of each `Event`."""


def send(tx: Transaction, news: News) -> None:
    channel = _TO_WATCHERS if "events" in news else _TO_ALL
    for payload in _payloads(news):
        tx.defer(_NOTIFY, {"channel": channel, "payload": payload})


def shortened(event: Event) -> Event:
    return event._replace(reason=event.reason[:_LONGEST_REASON]) if event.reason else event


def _payloads(news: News) -> Iterator[str]:
    payload, events = json.dumps(news, separators=(",", ":")), news.get("events", [])
    if len(payload) <= _LONGEST_PAYLOAD:
        yield payload
    elif len(events) > 1:
        parts = len(payload) // _LONGEST_PAYLOAD + 1
        size = math.ceil(len(events) / parts)
        for start in range(0, len(events), size):
            yield from _payloads(news | {"events": events[start : start + size]})
    else:
        yield from _payloads({"sender": news["sender"], "wake": True})


class Receiver:
    def __init__(
        self, postgres: Postgres, on_loss: Callable[[], None], *, hears_events: bool
    ) -> None:
        channels = (_TO_ALL, _TO_WATCHERS) if hears_events else (_TO_ALL,)
        self._session = Session(postgres, "; ".join(f"LISTEN {one}" for one in channels), on_loss)

    async def connect(self) -> None:
        await self._session.fetch("SELECT")

    async def listen(self, hear: Callable[[News], None]) -> None:
        """Until cancelled. A gap in the connection is heard as a wake-up once it is over."""
        has_gap = False
        while True:
            try:
                await self.connect()
                if has_gap:
                    has_gap = False
                    hear({"sender": "", "wake": True})
                await self._session.listen(lambda text: hear(json.loads(text)), _CHECK_SECONDS)
            except Exception as error:
                if not isinstance(error, StoreError):  # the heartbeat reports an outage
                    log.error("could not read news from a node: %r", error, extra={"once": True})
                has_gap = True
                await asyncio.sleep(_RECONNECT_SECONDS)

    async def close(self) -> None:
        await self._session.close()
