"""Attempts and their output."""

from dataclasses import dataclass, fields
from typing import Any, Literal, TypeAlias

from sqlalchemy import Connection, Select, bindparam, func, select

from runner.sdk.events import AttemptStatus
from runner.store.db import transaction
from runner.store.db.statements import (
    RowWrite,
    Statement,
    bound,
    columns_of,
    constant,
    fetch,
    insert_into,
    matches,
    update_of,
)
from runner.store.db.transaction import Transaction
from runner.store.tables import attempts, journal, logs, runs

Status: TypeAlias = Literal["held", "queued"] | AttemptStatus
"""`held` waits for room in its pools, `queued` for its time and a free slot."""
AttemptKey: TypeAlias = transaction.AttemptKey
Chunk: TypeAlias = tuple[str, float, bytes]
"""Output: its stream, when it began, and its bytes."""
NEVER = 2.0**37
"""The `due_at` of an attempt that is parked with no time to wake. It is in the year 6325."""
TIMER = ""
"""The `process` of a row that is no attempt, but wakes its run at `due_at`."""


@dataclass
class AttemptRow:
    """A row of `tables.attempts`, which explains the columns."""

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
    state: str | None = None
    completion: str | None = None
    cpu_time: float | None = None
    peak_memory: int | None = None
    host: str | None = None
    pools: str | None = None

    @property
    def key(self) -> AttemptKey:
        return self.run, self.number

    @property
    def is_parked(self) -> bool:
        """Whether it has started, and is queued again until it is due to go on."""
        return self.status == "queued" and self.started_at is not None

    def ended(self, status: Status, at: float) -> "AttemptRow":
        """A copy that has ended. `dataclasses.replace` takes several times as long."""
        row = AttemptRow(**vars(self))
        row.status, row.ended_at = status, at
        return row


def select_attempts(*conditions: Any) -> Select[Any]:
    """Rows for `AttemptRow(*row)`."""
    return select(*columns_of(attempts, AttemptRow)).where(*conditions)


def is_unfinished(status: Status) -> list[Any]:
    return [attempts.c.ended_at.is_(None), attempts.c.status == constant(status)]


def _in_pool() -> list[Any]:
    return [*is_unfinished("queued"), *matches(attempts, "pinned", "pool")]


_INSERT = RowWrite("insert", attempts, (one.name for one in fields(AttemptRow)))
_SAVE = update_of(
    attempts,
    "status",
    "pinned",
    "node",
    "stop_requested",
    "started_at",
    "ended_at",
    "error",
    "host",
)
_SAVE_WAIT = update_of(attempts, "pool", "due_at", "summary", "state", "completion")
_SAVE_PLACE = update_of(attempts, "queue", "pools")
_NOTE_PID = update_of(attempts, "pid", "pid_started_at")
_RESULT = ("status", "ended_at", "code", "error", "summary", "cpu_time", "peak_memory")
_FINISH = update_of(attempts, *_RESULT)
_IS_OWN = *matches(attempts, "run", "number", "node"), attempts.c.status == constant("running")
_FINISH_IF_OWN = Statement(lambda _: attempts.update().where(*_IS_OWN).values(bound(_RESULT)))
_FINISH_IF_FIRST = Statement(
    lambda _: (
        attempts.update().where(*_IS_OWN, attempts.c.completion.is_(None)).values(bound(_RESULT))
    )
)
_BY_KEY = Statement(lambda _: select_attempts(*matches(attempts, "run", "number")))
_DUE_SINCE = Statement(
    lambda _: (
        select(
            select(runs.c.root_chain).where(runs.c.seq == attempts.c.run).scalar_subquery(),
            *(attempts.c.due_at, attempts.c.run, attempts.c.number),
        )
        .where(*_in_pool(), attempts.c.due_at.between(bindparam("since"), bindparam("now")))
        .order_by(attempts.c.due_at)
    )
)
_NEXT_DUE = Statement(
    lambda _: select(func.min(attempts.c.due_at)).where(
        *_in_pool(), attempts.c.due_at > bindparam("now")
    )
)
_FIRST_IN_QUEUE = Statement(
    lambda _: (
        select_attempts(*matches(attempts, "queue"), attempts.c.status == constant("held"))
        .order_by(attempts.c.priority.desc(), attempts.c.due_at, attempts.c.run, attempts.c.number)
        .limit(bindparam("limit"))
    )
)
_OPEN_OF_RUN = Statement(
    lambda _: select_attempts(*matches(attempts, "run"), attempts.c.ended_at.is_(None))
)
_DELETE = Statement(lambda _: attempts.delete().where(*matches(attempts, "run", "number")))
_DELETE_TIMERS = Statement(
    lambda _: attempts.delete().where(
        *matches(attempts, "run"), attempts.c.process == constant(TIMER)
    )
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


def save_wait(tx: Transaction, attempt: AttemptRow) -> None:
    """Write the columns that `save` leaves alone, as few attempts ever change them."""
    tx.read_ahead.pop(attempt.key, None)
    tx.defer(_SAVE_WAIT, vars(attempt))


def save_place(tx: Transaction, attempt: AttemptRow) -> None:
    """Write its pools, and the one in whose line it stands."""
    tx.read_ahead.pop(attempt.key, None)
    tx.defer(_SAVE_PLACE, vars(attempt))


def delete_timer(tx: Transaction, key: AttemptKey) -> None:
    tx.run(_DELETE, {"run": key[0], "number": key[1]})


def delete_timers(tx: Transaction, run: int) -> None:
    for key in [
        key for key, row in tx.read_ahead.items() if (row.run, row.process) == (run, TIMER)
    ]:
        del tx.read_ahead[key]
    tx.run(_DELETE_TIMERS, {"run": run})


def finish(tx: Transaction, attempt: AttemptRow) -> bool:
    """Record a result. False if the attempt was taken from its node, or completed meanwhile."""
    prevails = attempt.completion is not None or attempt.status == "killed"
    if (stored := as_read_ahead(tx, attempt.key)) is None:
        return bool(
            tx.run(_FINISH_IF_OWN if prevails else _FINISH_IF_FIRST, vars(attempt)).rowcount
        )
    is_own = stored.status == "running" and stored.node == attempt.node
    if counts := is_own and (prevails or stored.completion is None):
        tx.defer(_FINISH, vars(attempt))
    return counts


def as_read_ahead(tx: Transaction, key: AttemptKey) -> AttemptRow | None:
    """What `read_ahead.read` found. It is given once, and not after the attempt has been saved."""
    return tx.read_ahead.pop(key, None)  # type: ignore[no-any-return]


def note_pid(tx: Transaction, key: AttemptKey, pid: int, started_at: float) -> None:
    tx.run(_NOTE_PID, {"run": key[0], "number": key[1], "pid": pid, "pid_started_at": started_at})


def by_key(tx: Transaction, key: AttemptKey) -> AttemptRow | None:
    return next(iter(_rows(tx, _BY_KEY, run=key[0], number=key[1])), None)


def due_since(
    tx: Transaction, pinned: str, pool: str, since: float
) -> list[tuple[str, float, int, int]]:
    """The root chain, `due_at` and key of each queued attempt that has fallen due since a time."""
    return tx.all(_DUE_SINCE, pinned=pinned, pool=pool, since=since, now=tx.now)


def next_due_at(tx: Transaction, pinned: str, pool: str) -> float | None:
    """When the first queued attempt that is not due yet will be."""
    return tx.all(_NEXT_DUE, pinned=pinned, pool=pool, now=tx.now)[0][0]  # type: ignore[no-any-return]


def first_in_queue(tx: Transaction, queue: str, limit: int) -> list[AttemptRow]:
    return _rows(tx, _FIRST_IN_QUEUE, queue=queue, limit=limit)


def queues_in_use(tx: Transaction) -> list[str]:
    """The pools in whose line an attempt waits."""
    query = select(attempts.c.queue).where(attempts.c.status == constant("held")).distinct()
    return list(tx.connection.scalars(query))


def unfinished_of(tx: Transaction, run: int) -> list[AttemptRow]:
    return [one for one in _rows(tx, _OPEN_OF_RUN, run=run) if one.process != TIMER]


def _find(tx: Transaction, *conditions: Any) -> list[AttemptRow]:
    """It builds its statement, so it is not for the path of every run."""
    return fetch(tx.connection, AttemptRow, select_attempts(*conditions))


def running_on(tx: Transaction, node_id: str) -> list[AttemptRow]:
    return _find(tx, *is_unfinished("running"), attempts.c.node == node_id)


def keys_running_on(tx: Transaction, node_id: str) -> dict[AttemptKey, bool]:
    """The attempts that a node runs, each with whether it was asked to stop."""
    query = select(attempts.c.run, attempts.c.number, attempts.c.stop_requested)
    rows = tx.connection.execute(query.where(*is_unfinished("running"), attempts.c.node == node_id))
    return {(run, number): bool(stop) for run, number, stop in rows}


def pinned_to(tx: Transaction, node_id: str) -> list[AttemptRow]:
    return _find(tx, attempts.c.ended_at.is_(None), attempts.c.pinned == node_id)


def any_due_for(tx: Transaction, node_id: str) -> bool:
    """Whether an attempt that is pinned to a node runs, or could."""
    unfinished = attempts.c.ended_at.is_(None), attempts.c.status.in_(("queued", "running"))
    return bool(_find(tx, *unfinished, attempts.c.pinned == node_id, attempts.c.due_at <= tx.now))


def dated_ahead(tx: Transaction) -> list[AttemptRow]:
    """Waiting attempts that have no delay and yet are not due, as after the clock went back."""
    made = (journal.c.run == attempts.c.run) & (journal.c.number == attempts.c.number)
    made_at = select(journal.c.at).where(made).scalar_subquery()
    is_to_end = (attempts.c.stop_requested == 1) | attempts.c.completion.is_not(None)
    return _find(
        tx,
        attempts.c.ended_at.is_(None),
        attempts.c.status.in_(("held", "queued")),
        attempts.c.due_at > tx.now,
        (attempts.c.due_at <= made_at) | is_to_end,
    )


def read_queued(connection: Connection) -> list[AttemptRow]:
    query = select_attempts(*is_unfinished("queued")).order_by(attempts.c.due_at)
    return fetch(connection, AttemptRow, query)


def read_pooled(connection: Connection) -> list[tuple[AttemptRow, str, str]]:
    """The attempts that hold pools or wait for them, each with its run's id and chain."""
    query = (
        select_attempts(attempts.c.ended_at.is_(None), attempts.c.queue.is_not(None))
        .add_columns(runs.c.id, runs.c.chain)
        .join_from(attempts, runs, runs.c.seq == attempts.c.run)
    )
    return [(AttemptRow(*row[:-2]), row[-2], row[-1]) for row in connection.execute(query)]


def read_owners(connection: Connection) -> set[str]:
    """The nodes that have running attempts."""
    query = select(attempts.c.node).where(*is_unfinished("running")).distinct()
    return set(connection.scalars(query))


def add_output(tx: Transaction, key: AttemptKey, chunks: list[Chunk]) -> None:
    for stream, at, data in chunks:
        row = {"run": key[0], "attempt": key[1], "stream": stream, "at": at, "data": data}
        tx.defer(_INSERT_LOG, row)
