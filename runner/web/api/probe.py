"""Whether the store works. Anyone may ask, so all who ask at once share one look."""

import asyncio

from runner.store.db.connect import StoreError
from runner.store.queries import settings
from runner.store.store import Store

_PATIENCE_SECONDS = 5


class Probe:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._looking: asyncio.Task[bool] | None = None

    async def is_store_up(self) -> bool:
        if self._looking is None or self._looking.done():
            self._looking = asyncio.create_task(self._look())
        done, _ = await asyncio.wait([self._looking], timeout=_PATIENCE_SECONDS)
        return any(look.result() for look in done)

    async def _look(self) -> bool:
        try:
            if self._store.is_failing:  # a full disk can still be read
                await self._store.write(lambda tx: settings.increment(tx, "probes"))
            await self._store.read(lambda connection: settings.read(connection, "probes"))
        except StoreError:
            return False
        return True
