"""Pools and named queues, with who holds each and who waits for it."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

from runner.admin.context import Context
from runner.engine import pools


@dataclass
class PoolUser:
    """A run, or one of its processes, and its weight in a pool."""

    run_id: str
    chain: str
    process: str | None
    weight: int


@dataclass
class PoolInfo:
    """A pool, or a named queue, which is a pool of one."""

    name: str
    kind: Annotated[str, "`pool`, `queue` for runs, or `process-queue`."]
    size: int
    used: int
    waiting: int
    holders: list[PoolUser]
    waiters: Annotated[list[PoolUser], "The first in line."]


async def list_pools(context: Context, *, limit: int) -> list[PoolInfo]:
    """Return the config's pools and any others in use, with up to `limit` users of each kind."""
    found = await context.store.read(partial(pools.usage, config=context.project.config))
    return [
        PoolInfo(
            name=pool.name,
            kind=pool.kind,
            size=pool.size,
            used=pool.used,
            waiting=len(pool.waiters),
            holders=[PoolUser(*user) for user in pool.holders[:limit]],
            waiters=[PoolUser(*user) for user in pool.waiters[:limit]],
        )
        for pool in found
    ]
