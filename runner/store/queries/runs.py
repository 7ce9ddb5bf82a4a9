"""Runs, and the firings that were skipped in place of one."""

import json
import os
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeAlias

from sqlalchemy import Connection, Select, bindparam, select

from runner.expressions.values import Json
from runner.sdk.events import RunStatus
from runner.store.db.statements import (
    RowWrite,
    Statement,
    columns_of,
    constant,
    fetch,
    matches,
    update_of,
)
from runner.store.db.transaction import Transaction
from runner.store.tables import attempts, runs

Status: TypeAlias = RunStatus
Hold: TypeAlias = Literal["pause", "blocked", "later"]
"""Why a queued run may not start: a pause came, it fired while not allowed, or it is for later."""

_COLUMNS = runs.c


def _new_id() -> str:
    return os.urandom(6).hex()


@dataclass
class RunRow:
    """A row of `tables.runs`, which explains the columns."""

    chain: str
    status: Status
    trigger: str
    created_at: float
    scheduled_at: float
    root_chain: str
    seq: int = 0
    id: str = field(default_factory=_new_id)
    definition: str | None = None
    key: str | None = None
    reason: str | None = None
    count: int = 1
    queue: str | None = None
    priority: float = 0
    held: Hold | None = None
    pinned: str = ""
    quiet: int = 0
    cause: str | None = None
    parent: int | None = None
    parent_process: str | None = None
    batch: int | None = None
    link: str | None = None
    started_at: float | None = None
    ended_at: float | None = None
    inputs: str = "{}"
    pools: str | None = None
    position: int | None = None
    traceparent: str | None = None
    started_by: str | None = None
    not_before: float | None = None


def select_runs(*conditions: Any) -> Select[Any]:
    """Rows for `RunRow(*row)`."""
    return select(*columns_of(runs, RunRow)).where(*conditions)


def is_unfinished(status: Status) -> list[Any]:
    return [_COLUMNS.ended_at.is_(None), _COLUMNS.status == constant(status)]


def _is_in_line() -> list[Any]:
    """Queued, and waiting for nothing but its turn."""
    return [
        _COLUMNS.status == constant("queued"),
        _COLUMNS.held.is_(None),
        _COLUMNS.queue.is_not(None),
    ]


def _of_chain(chain: Any, status: Status) -> list[Any]:
    """A chain's unfinished runs, without those that are children."""
    return [*is_unfinished(status), _COLUMNS.chain == chain, _COLUMNS.parent.is_(None)]


_INSERT = RowWrite("insert", runs, (one.name for one in fields(RunRow)))
_SAVE = update_of(
    runs, "status", "reason", "held", "pinned", "quiet", "started_at", "ended_at", "traceparent"
)
_SAVE_PLACE = update_of(runs, "queue", "pools")
_SAVE_INPUTS = update_of(runs, "inputs", "definition")
_SET_RESULT = update_of(runs, "result")
_SET_KEY = update_of(runs, "key")
_COUNT_ONE_MORE = Statement(
    lambda _: runs.update().where(*matches(runs, "seq")).values(count=_COLUMNS.count + 1)
)
_BY_SEQ = Statement(lambda _: select_runs(*matches(runs, "seq")))
_BY_ID = Statement(lambda _: select_runs(*matches(runs, "id")))
_BY_KEY = Statement(lambda _: select_runs(*matches(runs, "chain", "trigger", "key")))


def _one(tx: Transaction, statement: Statement, **parameters: Any) -> RunRow | None:
    found = tx.one(statement, **parameters)
    return RunRow(*found) if found else None


def _find(tx: Transaction, *conditions: Any) -> list[RunRow]:
    """Oldest first. It builds its statement, so it is not for the path of every run."""
    return fetch(tx.connection, RunRow, select_runs(*conditions).order_by(_COLUMNS.seq))


def insert(tx: Transaction, run: RunRow) -> None:
    tx.insert(_INSERT, vars(run))


def save(tx: Transaction, run: RunRow) -> None:
    tx.defer(_SAVE, vars(run))


def save_place(tx: Transaction, run: RunRow) -> None:
    """Write its pools, and the line in which it stands."""
    tx.defer(_SAVE_PLACE, vars(run))


def save_inputs(tx: Transaction, run: RunRow) -> None:
    """Write its inputs and its definition."""
    tx.defer(_SAVE_INPUTS, vars(run))


def set_result(tx: Transaction, seq: int, result: str) -> None:
    tx.run(_SET_RESULT, {"seq": seq, "result": result})


def read_result(connection: Connection, seq: int) -> Json:
    """What a run gives to the process that called it, in stored form, or None."""
    return json.loads(
        connection.scalar(select(_COLUMNS.result).where(_COLUMNS.seq == seq)) or "null"
    )


def set_key(tx: Transaction, seq: int, key: str | None) -> None:
    tx.run(_SET_KEY, {"seq": seq, "key": key})


def count_one_more(tx: Transaction, seq: int | None) -> bool:
    """Let a skip stand for one more firing. False if it is gone."""
    return bool(tx.run(_COUNT_ONE_MORE, {"seq": seq}).rowcount)


def by_seq(tx: Transaction, seq: int) -> RunRow | None:
    return _one(tx, _BY_SEQ, seq=seq)


def by_id(tx: Transaction, run_id: str) -> RunRow | None:
    return _one(tx, _BY_ID, id=run_id)


def by_key(tx: Transaction, chain: str, trigger: str, key: str) -> RunRow | None:
    return _one(tx, _BY_KEY, chain=chain, trigger=trigger, key=key)


# Queues

_FIRST_IN_QUEUE = Statement(
    lambda _: (
        select_runs(*matches(runs, "queue"), *_is_in_line())
        .order_by(_COLUMNS.priority.desc(), _COLUMNS.seq)
        .limit(bindparam("limit"))
    )
)
_IN_LINE_OF_CHAIN = Statement(
    lambda _: (
        select(_COLUMNS.seq)
        .where(*_of_chain(bindparam("chain"), "queued"), _COLUMNS.held.is_(None))
        .limit(bindparam("limit"))
    )
)


def first_in_queue(tx: Transaction, queue: str, limit: int) -> list[RunRow]:
    return [RunRow(*row) for row in tx.all(_FIRST_IN_QUEUE, queue=queue, limit=limit)]


def has_in_line(tx: Transaction, chain: str, count: int) -> bool:
    """Whether a chain has at least so many queued runs that are not held."""
    return len(tx.all(_IN_LINE_OF_CHAIN, chain=chain, limit=count)) == count


def queues_in_use(tx: Transaction) -> list[str]:
    """The queues in which a run waits for its turn."""
    query = select(_COLUMNS.queue).where(_COLUMNS.ended_at.is_(None), *_is_in_line())
    return list(tx.connection.scalars(query.distinct()))


def read_pooled(connection: Connection) -> list[RunRow]:
    """The runs that hold pools or wait for them."""
    is_pooled = _COLUMNS.pools.is_not(None) | ~_COLUMNS.queue.startswith("chain:")
    query = select_runs(_COLUMNS.ended_at.is_(None), _COLUMNS.held.is_(None), is_pooled)
    return fetch(connection, RunRow, query)


def replaceable(tx: Transaction, chain: str, status: Status) -> list[RunRow]:
    """The chain's runs that `overlap: replace` may end: not those of a backfill."""
    return _find(tx, *_of_chain(chain, status), _COLUMNS.held.is_(None), _COLUMNS.link.is_(None))


# Holds


def hold(tx: Transaction, chain: str, *, except_triggers: tuple[str, ...]) -> None:
    """Hold a chain's queued runs for a pause."""
    free = _COLUMNS.held.is_(None), _COLUMNS.trigger.not_in(except_triggers)
    tx.connection.execute(
        runs.update().where(*_of_chain(chain, "queued"), *free).values(held="pause")
    )


def release(tx: Transaction, chain: str, why: Hold, trigger: str | None = None) -> list[str]:
    """End a hold on a chain's runs, or on one trigger's. Returns the queues that they are in."""
    held = [*_of_chain(chain, "queued"), _COLUMNS.held == why]
    if trigger is not None:
        held.append(_COLUMNS.trigger == trigger)
    found = list(tx.connection.scalars(select(_COLUMNS.queue).distinct().where(*held)))
    tx.connection.execute(runs.update().where(*held).values(held=None))
    return found


def blocked_triggers(connection: Connection) -> list[tuple[str, str]]:
    """The chain and trigger of every run that fired on a blocked day or in a pause."""
    query = select(_COLUMNS.chain, _COLUMNS.trigger).distinct()
    found = connection.execute(query.where(*is_unfinished("queued"), _COLUMNS.held == "blocked"))
    return [(chain, trigger) for chain, trigger in found]


# Runs that are pinned to a node

_ANY_PINNED = Statement(
    lambda _: (
        select(_COLUMNS.seq).where(_COLUMNS.ended_at.is_(None), *matches(runs, "pinned")).limit(1)
    )
)


def any_pinned(tx: Transaction, node_id: str) -> bool:
    return tx.one(_ANY_PINNED, pinned=node_id) is not None


def pinned_to(tx: Transaction, node_id: str) -> list[RunRow]:
    return _find(tx, _COLUMNS.ended_at.is_(None), _COLUMNS.pinned == node_id)


def in_line_for(tx: Transaction, node_id: str) -> list[RunRow]:
    return _find(tx, _COLUMNS.ended_at.is_(None), *_is_in_line(), _COLUMNS.pinned == node_id)


def attended(tx: Transaction) -> list[RunRow]:
    """Running runs that some node still works on: a one-shot, or a daemon that drains."""
    is_running = attempts.c.ended_at.is_(None), attempts.c.status == constant("running")
    with_work = select(attempts.c.run).where(*is_running)
    roots = select(_COLUMNS.root_chain).where(_COLUMNS.seq.in_(with_work)).correlate(None)
    is_attended = (_COLUMNS.pinned != "") | _COLUMNS.chain.in_(roots)
    return _find(tx, *is_unfinished("running"), _COLUMNS.parent.is_(None), is_attended)
