"""Checking that the store works."""

import asyncio

from runner.sdk.errors import UnavailableError
from runner.store.db.connect import StoreError
from runner.store.queries import settings
from runner.store.store import Store

_TIMEOUT = 5


class StoreProbe:
    """A health check of the store. Anyone may ask, so all who ask at once share one query."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._probing: asyncio.Task[bool] | None = None

    async def check(self) -> None:
        """Raise `UnavailableError` if the store is down or full, or takes too long to answer."""
        if self._probing is None or self._probing.done():
            self._probing = asyncio.create_task(self._probe())
        done, _ = await asyncio.wait([self._probing], timeout=_TIMEOUT)
        if not any(probe.result() for probe in done):
            raise UnavailableError("the store is down or full")

    async def _probe(self) -> bool:
        try:
            if self._store.is_failing:  # a full disk can still be read
                await self._store.write(lambda tx: settings.increment(tx, "probes"))
            await self._store.read(lambda connection: settings.read(connection, "probes"))
        except StoreError:
            return False
        return True
