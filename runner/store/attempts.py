"""Attempts and their output."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from sqlalchemy import Select, bindparam, func, select

from runner.store import transaction
from runner.store.statements import (
    Statement,
    bound,
    columns_of,
    constant,
    fetch,
    insert_into,
    matches,
    update_of,
)
from runner.store.tables import attempts, logs
from runner.store.transaction import Transaction

Status: TypeAlias = Literal[
    "held", "queued", "running", "success", "failed", "timeout", "killed", "lost"
]
"""`held` waits for its process queue, `queued` for its time and a free slot."""
AttemptKey: TypeAlias = transaction.AttemptKey
Chunk: TypeAlias = tuple[str, float, bytes]
"""Output: its stream, when it began, and its bytes."""


@dataclass
class AttemptRow:
    """See `tables.attempts`."""

    run: int
    number: int
    process: str
    status: Status
    retry: int
    losses: int
    pool: str
    worker_group: str
    pinned: str
    due_at: float
    queue: str | None
    priority: float
    node: str | None = None
    stop_requested: int = 0
    pid: int | None = None
    pid_started_at: float | None = None
    started_at: float | None = None
    ended_at: float | None = None
    code: int | None = None
    error: str | None = None
    summary: str | None = None

    @property
    def key(self) -> AttemptKey:
        return self.run, self.number


def select_attempts(*conditions: Any) -> Select[Any]:
    """Rows for `AttemptRow(*row)`."""
    return select(*columns_of(attempts, AttemptRow)).where(*conditions)


def is_unfinished(status: Status) -> list[Any]:
    return [attempts.c.ended_at.is_(None), attempts.c.status == constant(status)]


def _in_pool() -> list[Any]:
    return [*is_unfinished("queued"), *matches(attempts, "pinned", "pool")]


_INSERT = insert_into(attempts)
_SAVE = update_of(
    attempts, "status", "pinned", "node", "stop_requested", "started_at", "ended_at", "error"
)
_NOTE_PID = update_of(attempts, "pid", "pid_started_at")
_RESULT = ("status", "ended_at", "code", "error", "summary")
_FINISH = update_of(attempts, *_RESULT)
_FINISH_IF_OWN = Statement(
    lambda _: (
        attempts.update()
        .where(
            *matches(attempts, "run", "number", "node"), attempts.c.status == constant("running")
        )
        .values(bound(_RESULT))
    )
)
_BY_KEY = Statement(lambda _: select_attempts(*matches(attempts, "run", "number")))
_DUE = Statement(
    lambda _: (
        select_attempts(*_in_pool(), attempts.c.due_at <= bindparam("now"))
        .order_by(attempts.c.due_at, attempts.c.run, attempts.c.number)
        .limit(bindparam("most"))
    )
)
_NEXT_DUE = Statement(lambda _: select(func.min(attempts.c.due_at)).where(*_in_pool()))
_FIRST_IN_LINE = Statement(
    lambda _: (
        select_attempts(*matches(attempts, "queue"), attempts.c.status == constant("held"))
        .order_by(attempts.c.priority.desc(), attempts.c.due_at, attempts.c.run, attempts.c.number)
        .limit(1)
    )
)
_OPEN_OF_RUN = Statement(
    lambda _: select_attempts(*matches(attempts, "run"), attempts.c.ended_at.is_(None))
)
_INSERT_LOG = insert_into(logs)


def _rows(tx: Transaction, statement: Statement, **parameters: Any) -> list[AttemptRow]:
    return [AttemptRow(*row) for row in tx.all(statement, **parameters)]


def insert(tx: Transaction, attempt: AttemptRow) -> None:
    """The write is deferred, so a claim that follows at once costs no second one."""
    tx.defer(_INSERT, vars(attempt))


def save(tx: Transaction, attempt: AttemptRow) -> None:
    tx.read_ahead.pop(attempt.key, None)
    tx.defer(_SAVE, vars(attempt))


def finish(tx: Transaction, attempt: AttemptRow) -> bool:
    """Record a result, unless the attempt has meanwhile been taken from its node."""
    if (stored := as_read_ahead(tx, attempt.key)) is None:
        return bool(tx.run(_FINISH_IF_OWN, vars(attempt)).rowcount)
    if is_own := stored.status == "running" and stored.node == attempt.node:
        tx.defer(_FINISH, vars(attempt))
    return is_own


def as_read_ahead(tx: Transaction, key: AttemptKey) -> AttemptRow | None:
    """What `ahead.read` found. It is given once, and not after the attempt has been saved."""
    return tx.read_ahead.pop(key, None)  # type: ignore[no-any-return]


def note_pid(tx: Transaction, key: AttemptKey, pid: int, started_at: float) -> None:
    tx.run(_NOTE_PID, {"run": key[0], "number": key[1], "pid": pid, "pid_started_at": started_at})


def by_key(tx: Transaction, key: AttemptKey) -> AttemptRow | None:
    return next(iter(_rows(tx, _BY_KEY, run=key[0], number=key[1])), None)


def due(tx: Transaction, pinned: str, pool: str, most: int) -> list[AttemptRow]:
    return _rows(tx, _DUE, pinned=pinned, pool=pool, now=tx.now, most=most)


def next_due_at(tx: Transaction, pinned: str, pool: str) -> float | None:
    return tx.all(_NEXT_DUE, pinned=pinned, pool=pool)[0][0]  # type: ignore[no-any-return]


def first_in_line(tx: Transaction, queue: str) -> AttemptRow | None:
    return next(iter(_rows(tx, _FIRST_IN_LINE, queue=queue)), None)


def unfinished_of(tx: Transaction, run: int) -> list[AttemptRow]:
    return _rows(tx, _OPEN_OF_RUN, run=run)


def find(tx: Transaction, *conditions: Any) -> list[AttemptRow]:
    """It builds its statement, so it is not for the path of every run."""
    return fetch(tx.connection, AttemptRow, select_attempts(*conditions))


def add_output(tx: Transaction, key: AttemptKey, chunks: list[Chunk]) -> None:
    for stream, at, data in chunks:
        row = {"run": key[0], "attempt": key[1], "stream": stream, "at": at, "data": data}
        tx.defer(_INSERT_LOG, row)
