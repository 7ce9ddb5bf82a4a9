"""The core's own pool for blocking calls.

`asyncio.to_thread` is left to plugins, so that one whose calls hang cannot stop the core.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_pool = ThreadPoolExecutor(8, "core")


async def in_thread(work: Callable[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> T:
    """Call `work` off the event loop."""
    call = partial(work, *arguments, **keywords)
    return await asyncio.get_running_loop().run_in_executor(_pool, call)
