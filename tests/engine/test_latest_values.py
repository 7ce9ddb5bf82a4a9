"""The engine's copy of the latest shared values."""

import asyncio
import contextlib
import tracemalloc

from runner.engine.values.latest import LatestCache
from runner.store.queries import shared_values
from runner.store.store import Store


def test_memory_follows_the_values_that_are_used(tmp_path):
    async def scenario(store):
        latest = LatestCache(store.read_now)

        def share(tx, values):
            shared_values.save(tx, values)
            latest.catch_up(tx)

        await store.write(lambda tx: share(tx, {f"N_{n}": "x" * 2**20 for n in range(60)}))
        latest = LatestCache(store.read_now)
        tracemalloc.start()
        await store.write(latest.catch_up)
        assert ("N_59" in latest, "N_60" in latest) == (True, False)
        assert tracemalloc.get_traced_memory()[0] < 2**20
        assert all(len(latest.get(f"N_{n}")) == 2**20 for n in range(60))
        assert tracemalloc.get_traced_memory()[0] < 40 * 2**20
        await store.write(lambda tx: share(tx, {"N_59": "new"}))
        assert latest.get("N_59") == "new"

    with contextlib.closing(Store(f"sqlite:///{tmp_path}/runner.db")) as store:
        try:
            asyncio.run(scenario(store))
        finally:
            tracemalloc.stop()
