"""Deleting old runs on request. The daemon also does it by itself."""

from collections.abc import Callable
from dataclasses import dataclass

from runner.admin.context import Context
from runner.node.housekeeping import retention


@dataclass
class PruneResult:
    """What was deleted, and by how much SQLite's files shrank."""

    runs: int
    attempts: int
    log_bytes: int
    freed_bytes: int


async def prune(
    context: Context,
    *,
    older_than: float | None = None,
    progress: Callable[[int], object] | None = None,
) -> PruneResult:
    """Delete the runs that have outlived their retention, or are `older_than` so many seconds.

    `progress` is told how many runs have been deleted so far.
    """
    report = (lambda counts: progress(counts["runs"])) if progress else None
    counts = await retention.prune(
        context.transactor, context.events, older_than=older_than, progress=report
    )
    return PruneResult(**counts)
