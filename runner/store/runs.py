"""Runs, their steps, and the chain definitions that they keep."""

import os
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from sqlalchemy import Select, bindparam, select

from runner.store.statements import (
    RowWrite,
    Statement,
    columns_of,
    constant,
    fetch,
    insert_into,
    matches,
    update_of,
    upsert_into,
)
from runner.store.tables import definitions, runs, steps
from runner.store.transaction import Transaction

Status: TypeAlias = Literal["queued", "running", "success", "failed", "killed", "skipped"]
Step: TypeAlias = tuple[int, str | None, str, str | None]
"""Its number, process, kind and data."""


def _new_id() -> str:
    return os.urandom(6).hex()


@dataclass
class RunRow:
    """See `tables.runs`."""

    chain: str
    status: Status
    trigger: str
    created_at: float
    scheduled_at: float
    family: str
    seq: int = 0
    id: str = field(default_factory=_new_id)
    definition: str | None = None
    key: str | None = None
    reason: str | None = None
    count: int = 1
    lane: str | None = None
    priority: float = 0
    held: str | None = None
    pinned: str = ""
    quiet: int = 0
    cause: str | None = None
    parent: int | None = None
    parent_process: str | None = None
    brood: int | None = None
    link: str | None = None
    started_at: float | None = None
    ended_at: float | None = None
    inputs: str = "{}"


def select_runs(*conditions: Any) -> Select[Any]:
    """Rows for `RunRow(*row)`."""
    return select(*columns_of(runs, RunRow)).where(*conditions)


def is_unfinished(status: Status) -> list[Any]:
    return [runs.c.ended_at.is_(None), runs.c.status == constant(status)]


def select_steps(run: Any, after: Any) -> Select[Any]:
    query = select(steps.c.number, steps.c.process, steps.c.kind, steps.c.data)
    return query.where(steps.c.run == run, steps.c.number > after).order_by(steps.c.number)


_INSERT = RowWrite("insert", runs, runs.c.keys())
_SAVE = update_of(runs, "status", "reason", "held", "pinned", "quiet", "started_at", "ended_at")
_BY_SEQ = Statement(lambda _: select_runs(*matches(runs, "seq")))
_BY_ID = Statement(lambda _: select_runs(*matches(runs, "id")))
_BY_KEY = Statement(lambda _: select_runs(*matches(runs, "chain", "trigger", "key")))
_FIRST_IN_LINE = Statement(
    lambda _: (
        select_runs(*matches(runs, "lane"), runs.c.status == constant("queued"))
        .where(runs.c.held.is_(None), runs.c.parent.is_(None))
        .order_by(runs.c.priority.desc(), runs.c.seq)
        .limit(bindparam("most"))
    )
)
_NEXT_SIBLING = Statement(
    lambda _: (
        select_runs(*matches(runs, "parent", "brood", "status", "chain"))
        .order_by(runs.c.seq)
        .limit(1)
    )
)
_ANY_SIBLING = Statement(
    lambda _: select(runs.c.seq).where(*matches(runs, "parent", "brood", "status")).limit(1)
)
_ANY_AWAITED_SIBLING = Statement(
    lambda _: (
        select(runs.c.seq)
        .where(*matches(runs, "parent", "brood", "status"), runs.c.link != "parallel")
        .limit(1)
    )
)
_INSERT_STEP = insert_into(steps)
_STEPS_AFTER = Statement(lambda _: select_steps(bindparam("run"), bindparam("number")))
_KEEP_DEFINITION = upsert_into(definitions, replace=False)
_DEFINITION = Statement(
    lambda _: select(definitions.c.document).where(*matches(definitions, "version"))
)


def _run(tx: Transaction, statement: Statement, **parameters: Any) -> RunRow | None:
    found = tx.one(statement, **parameters)
    return RunRow(*found) if found else None


def insert(tx: Transaction, run: RunRow) -> None:
    tx.insert(_INSERT, vars(run))


def save(tx: Transaction, run: RunRow) -> None:
    tx.defer(_SAVE, vars(run))


def by_seq(tx: Transaction, seq: int) -> RunRow | None:
    return _run(tx, _BY_SEQ, seq=seq)


def by_id(tx: Transaction, run_id: str) -> RunRow | None:
    return _run(tx, _BY_ID, id=run_id)


def by_key(tx: Transaction, chain: str, trigger: str, key: str) -> RunRow | None:
    return _run(tx, _BY_KEY, chain=chain, trigger=trigger, key=key)


def find(tx: Transaction, *conditions: Any, limit: int | None = None) -> list[RunRow]:
    """Oldest first. It builds its statement, so it is not for the path of every run."""
    query = select_runs(*conditions).order_by(runs.c.seq).limit(limit)
    return fetch(tx.connection, RunRow, query)


def first_in_line(tx: Transaction, lane: str, most: int) -> list[RunRow]:
    return [RunRow(*row) for row in tx.all(_FIRST_IN_LINE, lane=lane, most=most)]


def next_in_series(tx: Transaction, item: RunRow) -> RunRow | None:
    return _run(
        tx, _NEXT_SIBLING, parent=item.parent, brood=item.brood, status="queued", chain=item.chain
    )


def any_running(tx: Transaction, parent: int, brood: int, *, awaited_only: bool = False) -> bool:
    """Whether a child of the brood is running. A process does not await parallel items."""
    statement = _ANY_AWAITED_SIBLING if awaited_only else _ANY_SIBLING
    return bool(tx.all(statement, parent=parent, brood=brood, status="running"))


def add_step(
    tx: Transaction, run: int, number: int, process: str | None, kind: str, data: str | None
) -> None:
    tx.defer(
        _INSERT_STEP,
        {
            "run": run,
            "number": number,
            "process": process,
            "kind": kind,
            "at": tx.now,
            "data": data,
        },
    )


def steps_after(tx: Transaction, run: int, number: int) -> list[Step]:
    return tx.all(_STEPS_AFTER, run=run, number=number)


def keep_definition(tx: Transaction, version: str, document: str) -> None:
    tx.run(_KEEP_DEFINITION, {"version": version, "document": document})


def definition(tx: Transaction, version: str) -> str:
    return str(tx.all(_DEFINITION, version=version)[0][0])
