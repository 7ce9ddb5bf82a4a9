"""From wall times to instants, across a zone's clock changes.

The rules are Vixie cron's. A fixed-time job runs once: right after a gap that swallowed its time,
and on the first pass of a time that repeats. Any other job follows real time.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from runner_trigger_schedule.cron import SECONDS_A_DAY, Cron, year_begins

# A zone's changes are looked up once for each block of this length.
_BLOCK = 360 * SECONDS_A_DAY
# Well inside what `datetime` can hold.
_EARLIEST, _LATEST = year_begins(10), year_begins(9990)


class _Stretch(NamedTuple):
    """Instants over which a zone's offset stays the same."""

    start: int
    end: int
    offset: int
    unseen: int
    """Clocks have shown or skipped every wall time before this one, and no other."""


def instants(cron: Cron, zone: tzinfo, start: float, end: float) -> Iterator[int]:
    """Yield the instants of an expression from `start` up to but not including `end`, ascending."""
    earliest, latest = _EARLIEST, _LATEST
    if cron.years:
        earliest = year_begins(cron.years[0]) - SECONDS_A_DAY
        latest = year_begins(cron.years[-1] + 1) + SECONDS_A_DAY
    if max(start, earliest) >= min(end, latest):
        return
    first, stop = math.ceil(max(start, earliest)), math.ceil(min(end, latest))
    for block in range(first // _BLOCK, stop // _BLOCK + 1):
        for stretch in _stretches(zone, block):
            if stretch.end <= first:
                continue
            if stretch.start >= stop:
                return
            wall_start = max(first, stretch.start) + stretch.offset
            if cron.is_fixed_time and (first <= stretch.start or wall_start < stretch.unseen):
                wall_start = stretch.unseen
            for wall in cron.wall_times(wall_start, min(stop, stretch.end) + stretch.offset):
                # The times in a gap all fall on its end, and make one firing.
                instant = max(wall - stretch.offset, stretch.start)
                if instant >= first:
                    yield instant
                    first = instant + 1


@lru_cache(maxsize=4096)
def _stretches(zone: tzinfo, block: int) -> tuple[_Stretch, ...]:
    start, end = block * _BLOCK, (block + 1) * _BLOCK
    # A repeat that began just before the block may reach into it.
    lead_in = start - 2 * SECONDS_A_DAY
    edges = sorted({lead_in, start, end, *_changes(zone, lead_in, end)})
    stretches = []
    unseen = lead_in
    for edge, next_edge in pairwise(edges):
        offset = _offset(zone, edge)
        if edge >= start:
            stretches.append(_Stretch(edge, next_edge, offset, unseen))
        unseen = max(unseen, next_edge + offset)
    return tuple(stretches)


def _changes(zone: tzinfo, start: int, end: int) -> Iterator[int]:
    """Yield the instants at which a zone's offset changes.

    `tzinfo` does not list its changes, so probe daily: no zone has changed twice in a day.
    """
    probes = [(day, _offset(zone, day)) for day in range(start, end + 1, SECONDS_A_DAY)]
    for (day, before), (next_day, after) in pairwise(probes):
        if before != after:
            seconds = range(day, next_day)
            yield day + bisect_left(seconds, True, key=lambda at: _offset(zone, at) != before)


def _offset(zone: tzinfo, instant: int) -> int:
    return int((datetime.fromtimestamp(instant, zone).utcoffset() or timedelta()).total_seconds())
