"""The rows of a batch: the child runs that one process started together."""

from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, select

from runner.store.db.statements import Statement, constant, matches
from runner.store.db.transaction import Transaction
from runner.store.queries.runs import RunRow, Status, select_runs
from runner.store.tables import runs

_COLUMNS = runs.c


class BatchKey(NamedTuple):
    """The parent's `seq`, and the number of its journal entry that opened the batch."""

    parent: int
    batch: int


def _with_status(status: Status, *more: str) -> list[Any]:
    # With the status as a parameter, SQLite would plan the query anew for each call.
    return [*matches(runs, "parent", "batch", *more), _COLUMNS.status == constant(status)]


def _of(key: BatchKey) -> list[Any]:
    return [_COLUMNS.parent == key.parent, _COLUMNS.batch == key.batch]


def _select_counts(_: object) -> Any:
    running = select(func.count()).where(*_with_status("running", "chain"))
    made = select(func.max(_COLUMNS.position) + constant(1)).where(
        *matches(runs, "parent", "batch", "chain"), _COLUMNS.position.is_not(None)
    )
    queued = select(func.min(_COLUMNS.seq)).where(*_with_status("queued", "chain"))
    return select(*(one.scalar_subquery() for one in (running, made, queued)))


_COUNTS = Statement(_select_counts)
_FIRST_QUEUED = Statement(
    lambda _: (
        select_runs(*_with_status("queued", "chain"))
        .order_by(_COLUMNS.seq)
        .limit(bindparam("limit"))
    )
)
_RUNNING_AFTER = Statement(
    lambda _: (
        select_runs(*_with_status("running"), _COLUMNS.seq > bindparam("after"))
        .order_by(_COLUMNS.seq)
        .limit(bindparam("limit"))
    )
)
_RESULTS_SIZE = Statement(
    lambda _: select(func.sum(func.length(_COLUMNS.result))).where(*_with_status("success"))
)
_RESULTS = Statement(
    lambda _: select(_COLUMNS.result).where(*_with_status("success")).order_by(_COLUMNS.position)
)


class Counts(NamedTuple):
    """How the runs of one chain in a batch stand."""

    running: int
    made: int
    has_queued: bool


def counts(tx: Transaction, key: BatchKey, chain: str) -> Counts:
    ((running, made, queued),) = tx.all(_COUNTS, **key._asdict(), chain=chain)
    return Counts(running, made or 0, queued is not None)


def first_queued(tx: Transaction, key: BatchKey, chain: str, limit: int) -> list[RunRow]:
    found = tx.all(_FIRST_QUEUED, **key._asdict(), chain=chain, limit=limit)
    return [RunRow(*row) for row in found]


def running_after(tx: Transaction, key: BatchKey, after: int, limit: int) -> list[RunRow]:
    found = tx.all(_RUNNING_AFTER, **key._asdict(), after=after, limit=limit)
    return [RunRow(*row) for row in found]


def chains_in(tx: Transaction, key: BatchKey) -> list[tuple[str, str]]:
    """Each chain that has runs in a batch, with their link."""
    query = select(_COLUMNS.chain, _COLUMNS.link).where(*_of(key)).distinct()
    return [(chain, link) for chain, link in tx.connection.execute(query)]


def count_by_status(tx: Transaction, key: BatchKey) -> dict[Status, int]:
    query = select(_COLUMNS.status, func.count()).where(*_of(key)).group_by(_COLUMNS.status)
    return dict(tx.connection.execute(query).all())


def results_size(tx: Transaction, key: BatchKey) -> int:
    return int(tx.all(_RESULTS_SIZE, **key._asdict())[0][0] or 0)


def results(tx: Transaction, key: BatchKey) -> list[str | None]:
    """The result of each run that succeeded, as JSON, in the order of the items."""
    return [result for (result,) in tx.all(_RESULTS, **key._asdict())]


def _first(limit: int, *conditions: Any) -> Any:
    """An update of so many rows at most."""
    return runs.update().where(
        _COLUMNS.seq.in_(select(_COLUMNS.seq).where(*conditions).limit(limit).correlate(None))
    )


def skip_queued(
    tx: Transaction, key: BatchKey, chain: str, reason: str, after: int, limit: int
) -> list[str | None]:
    """Skip queued runs of a chain with a `seq` above `after`. Returns the line that each left."""
    queued = _COLUMNS.status == constant("queued"), _COLUMNS.chain == chain, _COLUMNS.seq > after
    skipping = _first(limit, *_of(key), *queued).values(
        status="skipped", reason=reason, ended_at=tx.now
    )
    return list(tx.connection.scalars(skipping.returning(_COLUMNS.queue)))


def queue_again(tx: Transaction, key: BatchKey, chain: str, version: str | None, limit: int) -> int:
    """Queue a chain's runs that did not succeed, with that version of it. Returns how many."""
    ended_badly = _COLUMNS.status.in_(("failed", "killed", "skipped"))
    queueing = _first(limit, *_of(key), _COLUMNS.chain == chain, ended_badly).values(
        status="queued", reason=None, ended_at=None, queue=None, pools=None, pinned=""
    )
    queueing = queueing.values(definition=version) if version else queueing
    return tx.connection.execute(queueing).rowcount
