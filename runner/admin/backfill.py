"""Running the instants of a past range."""

import asyncio
import math
import time
from collections.abc import Callable
from functools import partial
from itertools import islice

from runner.admin.context import Context
from runner.admin.finding import find_chain
from runner.admin.forecast import check_range, slots_of
from runner.engine.backfill import Backfill, history_begins
from runner.expressions.values import Json
from runner.plan.timetables import timed_entries
from runner.sdk.errors import InvalidError
from runner.timing.instants import iso

_BATCH = 200
_COUNTS = ("queued", "already_ran", "beyond_history", "blocked", "ignored")


async def backfill(
    context: Context,
    chain_id: str,
    start: float,
    end: float,
    progress: Callable[[dict[str, Json]], object] | None = None,
    *,
    again: bool = False,
    beyond_history: bool = False,
) -> dict[str, Json]:
    """Queue a run for each instant from `start` up to `end` or now, oldest first.

    One that has run is left out unless `again`, and one whose run may have been pruned unless
    `beyond_history`. Returns the `_COUNTS`, and `stopped_at` if the backlog filled up.
    """
    project = context.project
    chain = find_chain(project, chain_id)
    check_range(start, end)
    if not timed_entries(project, chain_id):
        raise InvalidError(f"chain {chain_id} has no schedule to backfill")
    if start > time.time():
        raise InvalidError("the range is in the future: `runner forecast` lists what is to come")
    known_from = -math.inf
    if not (again or beyond_history):
        known_from = await context.transact(partial(history_begins, chain_id=chain_id), chain_id)
    asked = Backfill(chain, known_from, again)

    slots = slots_of(project, chain_id, start, min(end, time.time()))
    result: dict[str, Json] = {"chain": chain_id, **dict.fromkeys(_COUNTS, 0), "stopped_at": None}
    while batch := await asyncio.to_thread(list, islice(slots, _BATCH)):
        counts, stopped_at = await context.transact(partial(asked.queue, slots=batch), chain_id)
        result |= {name: result[name] + count for name, count in counts.items()}
        if stopped_at is not None:
            return result | {"stopped_at": iso(stopped_at, chain.zone)}
        if progress:
            progress(dict(result))
    return result
