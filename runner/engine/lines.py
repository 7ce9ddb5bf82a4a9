"""Letting in the runs and attempts that wait for pools.

Each waiter stands in the line of one pool. At its head it takes all its pools at once, or moves to
the line of one that has no room for it. So it holds nothing, and in its other pools holds up
only lower priorities.
"""

import heapq
from collections.abc import Sequence
from itertools import islice

from runner.engine import attempts, pools, start
from runner.engine.pools import OF_CHAIN, POOL, PROCESS_QUEUE, QUEUE, Waiter
from runner.engine.unit_of_work import UnitOfWork
from runner.store.queries import attempts as attempt_rows
from runner.store.queries import runs
from runner.store.queries.runs import RunRow

_PAGE = 256
_MAX_MOVES = 100
"""A long backlog is not sent back and forth whole. The rest moves once these have had a turn."""


def promote(uow: UnitOfWork, line: str) -> None:
    """Start the waiters at the head of a line for as long as its pool has room."""
    moves = 0
    while (room := _room(uow, line)) > 0 and (waiters := _first(uow, line, min(room, _PAGE))):
        for found in waiters:
            if (waiter := _still_in(uow, line, found)) is None:
                continue
            if (obstacle := _obstacle(uow, line, waiter)) is None:
                if not _let_in(uow, waiter):
                    return
            elif obstacle == line or moves == _MAX_MOVES:
                return
            else:
                moves += 1
                _move(uow, waiter, obstacle)
            if waiter.pools:  # its other pools may have been kept free for it
                others = sorted(pools.needs_of(waiter).keys() - {line})
                uow.queues_to_promote |= dict.fromkeys(others)


def _room(uow: UnitOfWork, line: str) -> int:
    """How many of a line's waiters may start, at most."""
    if not line.startswith(OF_CHAIN):
        return pools.room_in(uow, line)
    chain_id = line.removeprefix(OF_CHAIN)
    counts, chain = uow.chains[chain_id], uow.project.chains.get(chain_id)
    return min(counts.queued, chain.max_concurrent_runs - counts.running if chain else 1)


def _first(uow: UnitOfWork, line: str, limit: int) -> Sequence[Waiter]:
    if line.startswith((OF_CHAIN, QUEUE)):
        return runs.first_in_queue(uow.tx, line, limit)
    held: list[Waiter] = [*attempt_rows.first_in_queue(uow.tx, line, limit)]
    if line.startswith(PROCESS_QUEUE):
        return held
    merged = heapq.merge(runs.first_in_queue(uow.tx, line, limit), held, key=pools.rank)
    return list(islice(merged, limit))


def _still_in(uow: UnitOfWork, line: str, waiter: Waiter) -> Waiter | None:
    """A run may be of a chain that was not locked until now. An attempt is the line's own."""
    if not (uow.tx.locks_rows and isinstance(waiter, RunRow)) or line.startswith(OF_CHAIN):
        return waiter
    row = uow.row(waiter.seq)
    return row if (row.status, row.queue, row.held) == ("queued", line, None) else None


def _obstacle(uow: UnitOfWork, line: str, waiter: Waiter) -> str | None:
    """A pool that has no room for a waiter, or in whose line another comes before it."""
    own = None
    if isinstance(waiter, RunRow) and waiter.parent is None:
        limits = uow.project.chains.get(waiter.chain) or uow.definition(waiter)
        own = OF_CHAIN + waiter.chain
        if uow.chains[waiter.chain].running >= limits.max_concurrent_runs:
            return own
    if waiter.pools is None and not line.startswith(POOL):  # a queue, which has room for one
        return None if line == own or pools.fits(uow, line, 1) else line
    needs = dict(sorted(pools.needs_of(waiter).items()))
    if full := [name for name, weight in needs.items() if not pools.fits(uow, name, weight)]:
        return line if line in full else full[0]
    if own:
        needs[own] = 1
    for name in needs.keys() - {line}:
        if any(_order(other) < _order(waiter) for other in _first(uow, name, 1)):
            return name
    kept = [name for name in needs if _is_kept_free(uow, name, waiter)]
    return line if line in kept else next(iter(kept), None)


def _is_kept_free(uow: UnitOfWork, pool: str, waiter: Waiter) -> bool:
    """Whether one of higher priority needs the pool, and is next in line for another."""
    return not pool.startswith(OF_CHAIN) and any(
        other.priority > waiter.priority and pool in pools.needs_of(other)
        for line, top_priority in uow.rivals().get(pool, {}).items()
        if top_priority > waiter.priority
        for other in _first(uow, line, 1)
    )


def _order(waiter: Waiter) -> tuple[float, ...]:
    return *pools.rank(waiter), *((waiter.seq,) if isinstance(waiter, RunRow) else waiter.key)


def _move(uow: UnitOfWork, waiter: Waiter, line: str) -> None:
    pools.place(waiter, line, pools.needs_of(waiter))
    if isinstance(waiter, RunRow):
        runs.save_place(uow.tx, waiter)
    else:
        attempt_rows.save_place(uow.tx, waiter)
    uow.queues_to_promote[line] = None


def _let_in(uow: UnitOfWork, waiter: Waiter) -> bool:
    if not isinstance(waiter, RunRow):
        pools.take(uow, waiter)
        attempts.requeue(uow, waiter)
    # Conditions read the environment and the plan, so only a node that serves a run starts it.
    elif uow.node.serves(waiter.pinned):
        start.start_queued(uow, waiter)
    else:
        uow.effects.wakes_peers = True
        return False
    return True


def start_own_runs(uow: UnitOfWork) -> None:
    """Start a one-shot's runs. With no daemon, they do not wait behind what one left queued."""
    waiting = runs.in_line_for(uow.tx, uow.node.row.id)
    uow.queues_to_promote |= dict.fromkeys(row.queue for row in waiting if row.queue)
    if any(node.role != "one-shot" and node.state == "serving" for node in uow.node.others):
        return
    attended = runs.attended(uow.tx) if waiting else []
    for row in sorted(waiting, key=pools.rank):
        if _may_pass(uow, row, attended) and (current := uow.row(row.seq)).status == "queued":
            attended.append(current)
            start.start_queued(uow, current)


def _may_pass(uow: UnitOfWork, row: RunRow, attended: list[RunRow]) -> bool:
    """Runs that no node works on take no place in a chain or a queue. They do keep their pools."""
    of_chain = sum(other.chain == row.chain for other in attended)
    if row.parent is None and of_chain >= uow.definition(row).max_concurrent_runs:
        return False
    return all(
        not any(name in pools.needs_of(other) for other in attended)
        if name.startswith(QUEUE) and row.parent is None
        else pools.fits(uow, name, weight)
        for name, weight in pools.needs_of(row).items()
    )
