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

    def visible(users: list[pools.PoolUser]) -> list[PoolUser]:
        return [PoolUser(*user) for user in users if context.may_see(user.chain)][:limit]

    def is_shown(pool: pools.PoolUsage) -> bool:  # a name may hold a run's value
        is_listed = pool.kind == "pool" and pool.name in context.project.config.pools
        return is_listed or any(context.may_see(one.chain) for one in pool.holders + pool.waiters)

    return [
        PoolInfo(
            name=pool.name,
            kind=pool.kind,
            size=pool.size,
            used=pool.used,
            waiting=len(pool.waiters),
            holders=visible(pool.holders),
            waiters=visible(pool.waiters),
        )
        for pool in filter(is_shown, found)
    ]
