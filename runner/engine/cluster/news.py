"""What nodes tell each other. It goes with a commit, and may be missed."""

import asyncio
import json
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypedDict

from sqlalchemy import bindparam, func, select

from runner.engine.cluster.session import Session
from runner.engine.events import Event
from runner.store.connecting import StoreError
from runner.store.postgres import Postgres
from runner.store.statements import Statement, constant
from runner.store.transaction import Transaction

log = logging.getLogger("runner.engine")

_CHANNEL = "runner"
_NOTIFY = Statement(lambda _: select(func.pg_notify(constant(_CHANNEL), bindparam("payload"))))
_LONGEST_PAYLOAD = 7999
_LONGEST_REASON = 200
_CHECK_SECONDS = 5.0
_RECONNECT_SECONDS = 0.25


class News(TypedDict, total=False):
    sender: str
    wake: bool
    """There is more to see in the store than this says."""
    jobs: list[tuple[str, bool]]
    """The entrypoints that have new jobs, each with whether the job is delayed."""
    events: list[Sequence[Any]]
    """The fields of each `Event`."""


def send(tx: Transaction, news: News) -> None:
    for payload in _payloads(news):
        tx.defer(_NOTIFY, {"payload": payload})


def shortened(event: Event) -> Event:
    return event._replace(reason=event.reason[:_LONGEST_REASON]) if event.reason else event


def _payloads(news: News) -> Iterator[str]:
    payload, events = json.dumps(news, separators=(",", ":")), news.get("events", [])
    if len(payload) <= _LONGEST_PAYLOAD:
        yield payload
    elif len(events) > 1:
        half = len(events) // 2
        yield from _payloads(news | {"events": events[:half]})
        yield from _payloads({"sender": news["sender"], "events": events[half:]})
    else:
        yield from _payloads({"sender": news["sender"], "wake": True})


class Receiver:
    def __init__(self, postgres: Postgres, on_loss: Callable[[], None]) -> None:
        self._session = Session(postgres, f"LISTEN {_CHANNEL}", on_loss)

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
