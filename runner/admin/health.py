"""Checking that the store works, and that the node's parts do."""

import asyncio
import time
from functools import partial

from runner.admin.context import Context
from runner.sdk.errors import UnavailableError
from runner.store.db.connect import StoreError
from runner.store.queries import settings, sources
from runner.store.store import Store

_TIMEOUT = 5


class StoreProbe:
    """A health check of the store. Anyone may ask, so all who ask at once share one query."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._probing: asyncio.Task[bool] | None = None
        self._deadline = 0.0

    async def check(self) -> None:
        """Raise `UnavailableError` if the store is down, full or locked, or takes too long."""
        if self._probing is None or self._probing.done():
            self._probing = asyncio.create_task(self._probe())
            self._deadline = time.monotonic() + _TIMEOUT
        timeout = max(0, self._deadline - time.monotonic())
        done, _ = await asyncio.wait([self._probing], timeout=timeout)
        if not any(probe.result() for probe in done):
            raise UnavailableError("the store is down, full or locked")

    async def _probe(self) -> bool:
        store = self._store
        try:
            # An empty write shows that the store is not locked. A full disk takes a real one.
            await store.write(lambda tx: store.is_failing and settings.increment(tx, "probes"))
            await store.read(lambda connection: settings.read(connection, "probes"))
        except StoreError:
            return False
        return True


async def parts_down(context: Context) -> list[str]:
    """Say what only some chains need and is down. Anyone may ask, so it names no chain.

    Raises `UnavailableError` for a vital part.
    """
    troubles = context.tasks.troubles()
    if vital := sorted({trouble.name for trouble in troubles if trouble.is_vital}):
        raise UnavailableError(f"a part of runner keeps failing: {', '.join(vital)}")
    outages = await context.store.read(partial(sources.down, triggers=context.project.triggers))
    return sorted({trouble.name for trouble in troubles} | ({"a trigger"} if outages else set()))
