"""Threads for the disk: not the event loop's own few, which a hung network mount would use up."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_T = TypeVar("_T")

pool = ThreadPoolExecutor(64, thread_name_prefix="file watcher")


async def in_thread(work: Callable[..., _T], *arguments: object) -> _T:
    return await asyncio.get_running_loop().run_in_executor(pool, work, *arguments)
