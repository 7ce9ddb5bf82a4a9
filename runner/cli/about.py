"""Which chains a command is about. Of a large plan, it loads only what concerns those."""

from collections.abc import Awaitable, Callable, Collection
from typing import TypeAlias

from runner.admin.context import Context
from runner.admin.lookup import find_visible_run

About: TypeAlias = Callable[[Context], Awaitable[Collection[str]]]
"""It may read the store, but its project has no chains yet."""


def about_chains(*chain_ids: str) -> About:
    async def about(_: Context) -> Collection[str]:
        return chain_ids

    return about


def about_run(run_id: str) -> About:
    async def about(context: Context) -> Collection[str]:
        row = await find_visible_run(context, run_id)
        return row.root_chain, row.chain

    return about
