"""Pools: how much of each a run or an attempt needs, and how much is in use.

| Name in the store | Size |
|---|---|
| `pool:NAME` | As the config says, or 1 |
| `queue:NAME`, `process-queue:NAME` | 1: a named queue of runs, or of processes |
| `chain:ID` | The chain's `max_concurrent_runs`. Each of its runs that has no parent needs it |
| `lent:SIZE:HOLDER:POOL` | The share of a pool that a run or a call holds, for the work below it |

So work never waits for a pool that its own caller holds, and the pool's limit still stands.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from runner.engine.run_state import RunState
from runner.engine.unit_of_work import UnitOfWork
from runner.engine.values.scope import RunScope
from runner.expressions.template import evaluate_strictly
from runner.plan.model import Config, PoolUse, Process
from runner.store.db.connect import Connection
from runner.store.queries import attempts, runs
from runner.store.queries.attempts import AttemptRow
from runner.store.queries.runs import RunRow

Needs: TypeAlias = Mapping[str, int]
"""The weight in each pool, by the pool's name in the store."""
Waiter: TypeAlias = RunRow | AttemptRow

OF_CHAIN, POOL, QUEUE, PROCESS_QUEUE = "chain:", "pool:", "queue:", "process-queue:"
_LENT = "lent:"
_MAX_NAME_LENGTH = 400


def evaluate(
    uow: UnitOfWork, run: RunState, uses: Iterable[PoolUse], process: Process | None = None
) -> Needs:
    """What a run, or an attempt of its process, needs. Raises `ValueError` for a bad name."""
    held = dict(reversed(list(_held_above(run, with_own=process is not None))))
    needs: dict[str, int] = {}
    for use in uses:
        name = f"{use.kind}:{_name_of(uow, run, use, process)}"
        name = held.get(name, name)
        needs[name] = needs.get(name, 0) + use.weight
    return needs


def _name_of(uow: UnitOfWork, run: RunState, use: PoolUse, process: Process | None) -> str:
    if isinstance(use.name, str):
        return use.name
    scope = RunScope(uow.project, run, uow.shared(), process)
    name = scope.secrets.mask("".join(evaluate_strictly(use.name, scope)))
    if not (name and name.isprintable() and len(name) <= _MAX_NAME_LENGTH):
        raise ValueError(f"a pool's name must have 1 to {_MAX_NAME_LENGTH} printable characters")
    return name


def _held_above(run: RunState, *, with_own: bool) -> Iterator[tuple[str, str]]:
    """Each pool that a run's callers hold, nearest first, with the name of their share of it."""

    def shares(needs: Needs | None, holder: str) -> Iterator[tuple[str, str]]:
        for name, weight in (needs or {}).items():
            yield _base(name), f"{_LENT}{weight}:{holder}:{_base(name)}"

    if with_own:
        yield from shares(needs_of(run.row), run.row.id)
    while (batch := run.batch) and run.parent:
        run = run.parent
        yield from shares(batch.pools, f"{run.row.id}.{batch.attempt}")
        yield from shares(needs_of(run.row), run.row.id)


def _base(name: str) -> str:
    return name.split(":", 3)[3] if name.startswith(_LENT) else name


def needs_of(waiter: Waiter) -> Needs:
    """What it takes when it starts, apart from a place among its chain's runs."""
    if waiter.pools is not None:
        return json.loads(waiter.pools)  # type: ignore[no-any-return]
    return {waiter.queue: 1} if waiter.queue and not waiter.queue.startswith(OF_CHAIN) else {}


def place(waiter: Waiter, line: str | None, needs: Needs) -> bool:
    """Set the line that it stands in, and its needs. Returns whether its row has to be saved."""
    before = waiter.queue, waiter.pools
    waiter.queue, waiter.pools = line, None
    if needs_of(waiter) != needs:
        waiter.pools = json.dumps(needs)
    return (waiter.queue, waiter.pools) != before


def size_of(config: Config, name: str) -> int:
    if name.startswith(_LENT):
        return int(name.split(":", 2)[1])
    return int(config.pools.get(name.removeprefix(POOL), 1)) if name.startswith(POOL) else 1


def room_in(uow: UnitOfWork, name: str) -> int:
    """How much of a pool is free. One whose name a run made up has a row only while it is used."""
    config = uow.project.config
    is_unlisted = name.startswith(POOL) and name.removeprefix(POOL) not in config.pools
    if is_unlisted or name.startswith(_LENT):
        uow.queues.transient.add(name)
    return size_of(config, name) - uow.queues[name].running


def fits(uow: UnitOfWork, name: str, weight: int) -> bool:
    """A weight above the pool's size, as after a reload, fits when the pool is empty."""
    return weight <= room_in(uow, name) or not uow.queues[name].running


def lock(uow: UnitOfWork, waiter: Waiter) -> None:
    for name in sorted(needs_of(waiter)):
        uow.queues.lock(name)


def take(uow: UnitOfWork, waiter: Waiter) -> None:
    if needs := needs_of(waiter):
        for name in sorted(needs):
            uow.queues[name].running += needs[name]


def release(uow: UnitOfWork, holder: Waiter) -> None:
    if needs := needs_of(holder):
        for name in sorted(needs):
            uow.queues[name].running -= needs[name]
            uow.queues_to_promote[name] = None


def withdraw(uow: UnitOfWork, waiter: Waiter) -> None:
    """Have the lines looked at that a waiter may have held up, now that it has given up."""
    uow.queues_to_promote |= dict.fromkeys(needs_of(waiter))


def look_again(uow: UnitOfWork) -> None:
    """Put every line on the agenda, as when sizes have changed or runs have been held."""
    lines = {*runs.queues_in_use(uow.tx), *attempts.queues_in_use(uow.tx)}
    uow.queues_to_promote |= dict.fromkeys(sorted(lines, reverse=True))


# For people


class PoolUser(NamedTuple):
    """A run, or one of its processes, that holds a pool or waits for it."""

    run_id: str
    chain: str
    process: str | None
    weight: int


@dataclass
class PoolUsage:
    """A pool or a named queue, with who holds it and who is in line for it, first to last."""

    name: str
    kind: str
    """`pool`, `queue` or `process-queue`."""
    size: int
    used: int = 0
    holders: list[PoolUser] = field(default_factory=list)
    waiters: list[PoolUser] = field(default_factory=list)


def describe(line: str | None) -> str | None:
    """What a run or an attempt that stands in a line waits for, such as "pool db"."""
    if line is None or line.startswith(OF_CHAIN):
        return None
    kind, _, name = _base(line).partition(":")
    return f"{kind.removeprefix('process-')} {name}"


def rank(waiter: Waiter) -> tuple[float, float]:
    """The order of a line: by priority, and then by arrival."""
    return -waiter.priority, waiter.created_at if isinstance(waiter, RunRow) else waiter.due_at


def usage(connection: Connection, config: Config) -> list[PoolUsage]:
    """The config's pools, and the other pools and queues that are in use."""
    found: dict[str, PoolUsage] = {}

    def usage_of(name: str) -> PoolUsage:
        kind, _, own_name = name.partition(":")
        return found.setdefault(name, PoolUsage(own_name, kind, size_of(config, name)))

    for name in config.pools:
        usage_of(POOL + name)
    for name, user, waits in _users(connection):
        pool = usage_of(_base(name))
        if waits:
            pool.waiters.append(user)
        elif not name.startswith(_LENT):
            pool.holders.append(user)
            pool.used += user.weight
    return list(found.values())


def in_the_way(connection: Connection) -> dict[str, list[PoolUser]]:
    """For each line, who holds its pool. For a share that is lent, that is who has borrowed it."""
    holders: dict[str, list[PoolUser]] = {}
    for name, user, waits in _users(connection):
        if not waits:
            holders.setdefault(name, []).append(user)
    return holders


def _users(connection: Connection) -> Iterator[tuple[str, PoolUser, bool]]:
    """Each use of a pool, in the order of the lines, with whether it is still waited for."""
    rows: list[tuple[Waiter, str, str]] = [
        *((row, row.id, row.chain) for row in runs.read_pooled(connection)),
        *attempts.read_pooled(connection),
    ]
    for row, run_id, chain in sorted(rows, key=lambda found: rank(found[0])):
        process = row.process if isinstance(row, AttemptRow) else None
        waits = row.status == ("queued" if process is None else "held")
        for name, weight in needs_of(row).items():
            yield name, PoolUser(run_id, chain, process, weight), waits
