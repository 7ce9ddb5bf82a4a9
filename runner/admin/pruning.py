"""Deleting old runs on request. The daemon also does it by itself."""

from collections.abc import Callable

from runner.admin.context import Context
from runner.node.housekeeping import retention


async def prune(
    context: Context,
    *,
    older_than: float | None = None,
    progress: Callable[[dict[str, int]], object] | None = None,
) -> dict[str, int]:
    """See `retention.prune`."""
    return await retention.prune(
        context.transactor, context.events, older_than=older_than, progress=progress
    )
