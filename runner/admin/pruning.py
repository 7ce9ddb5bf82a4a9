"""Deleting old runs on request. The daemon also does it by itself."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from runner.admin.audit import record
from runner.admin.context import Context
from runner.node.housekeeping import retention
from runner.store.db.connect import StoreError
from runner.timing.durations import brief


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
    note = None if older_than is None else f"older than {brief(older_than)}"
    with suppress(StoreError):  # pruning has to work on a full disk
        await context.transact(lambda uow: record(uow, context, "prune", note=note))
    report = (lambda counts: progress(counts["runs"])) if progress else None
    counts = await retention.prune(
        context.transactor, context.events, older_than=older_than, progress=report
    )
    return PruneResult(**counts)
