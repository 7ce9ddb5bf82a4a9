"""Reading past and present runs with their attempts, for listings."""

from collections.abc import Collection, Iterator, Sequence
from itertools import starmap
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, bindparam, func, null, select

from runner.store.db.statements import columns_of, constant, fetch
from runner.store.queries.attempts import AttemptRow, select_attempts
from runner.store.queries.chain_status import MAX_IN_LIST
from runner.store.queries.runs import RunRow, is_unfinished, select_runs
from runner.store.tables import attempts, chains, runs

_RUNS = runs.c
_MAX_WITH_ITEMS = 2000
_MAX_INPUTS_LENGTH = 20_000


class Outcome(NamedTuple):
    """How an attempt that ran has ended."""

    started_at: float
    ended_at: float
    code: int | None
    summary: str | None
    error: str | None


def _select_summaries(*conditions: Any) -> Select[Any]:
    """Select runs without their inputs, which a listing does not show and which may be large."""
    columns = [null() if c is _RUNS.inputs else c for c in columns_of(runs, RunRow)]
    return select(*columns).where(*conditions)


def _last_run_numbers(numbers: Sequence[int]) -> Any:
    """Return the numbers of some chains' last runs for `IN`, or a subquery if they are many."""
    return numbers if len(numbers) <= MAX_IN_LIST else select(chains.c.last_run)


def with_id_prefix(connection: Connection, prefix: str, limit: int) -> list[RunRow]:
    """Return the runs whose id starts with a prefix of lower-case letters and digits."""
    in_range = _RUNS.id >= prefix, _RUNS.id <= prefix.ljust(12, "f")
    found = fetch(connection, RunRow, select_runs(*in_range).order_by(_RUNS.id).limit(limit))
    return [row for row in found if row.id.startswith(prefix)]


def id_of(connection: Connection, seq: int) -> str | None:
    found: str | None = connection.scalar(select(_RUNS.id).where(_RUNS.seq == seq))
    return found


def by_seq(connection: Connection, numbers: Collection[int]) -> list[RunRow]:
    return fetch(connection, RunRow, select_runs(_RUNS.seq.in_(numbers)))


def with_items(connection: Connection, listed: Sequence[RunRow]) -> list[RunRow]:
    """Return the child runs of a listing again, with their inputs. Large ones are left out."""
    numbers = [row.seq for row in listed if row.parent][:_MAX_WITH_ITEMS]
    query = select_runs(_RUNS.seq.in_(numbers), func.length(_RUNS.inputs) <= _MAX_INPUTS_LENGTH)
    return fetch(connection, RunRow, query) if numbers else []


def has_runs(connection: Connection, chain: str) -> bool:
    return connection.scalar(select(_RUNS.seq).where(_RUNS.chain == chain).limit(1)) is not None


def newest(
    connection: Connection,
    *,
    chain: str | None,
    among: Collection[str] | None,
    parent: int | None,
    process: str | None,
    status: str | None,
    before: int | None,
    with_quiet: bool,
    limit: int,
) -> list[RunRow]:
    """Return a page of runs, newest first and without their inputs. None does not filter."""
    conditions: list[Any] = []
    if chain is not None:
        conditions.append(_RUNS.chain == chain)
    if among is not None:
        conditions.append(_RUNS.chain.in_(among))
    if parent is not None:
        conditions.append(_RUNS.parent == parent)
    if process is not None:  # a retry of the process makes a new batch
        of_process = _RUNS.parent == parent, _RUNS.parent_process == process
        batch = connection.scalar(
            select(_RUNS.batch).where(*of_process).order_by(_RUNS.batch.desc()).limit(1)
        )
        conditions.append(_RUNS.batch == (batch or -1))
    if not with_quiet:
        conditions.append(_RUNS.quiet == constant(0))
    if status is not None:
        # Each is spelt so that a partial index serves it.
        conditions.append(_RUNS.status == status)
        if status in ("queued", "running"):
            conditions.append(_RUNS.ended_at.is_(None))
        elif status != "success":
            conditions.append(_RUNS.reason.is_not(None))
    if before is not None:
        conditions.append(_RUNS.seq < before)
    query = _select_summaries(*conditions).order_by(_RUNS.seq.desc()).limit(limit)
    return list(starmap(RunRow, connection.execute(query).all()))


def recent_of_each(
    connection: Connection, chain_ids: Sequence[str], limit: int
) -> Iterator[list[RunRow]]:
    """Yield each chain's newest runs that are not queued, without their inputs."""
    query = _select_summaries(_RUNS.chain == bindparam("chain"), _RUNS.status != "queued")
    query = query.order_by(_RUNS.seq.desc()).limit(limit)
    for chain in chain_ids:
        yield list(starmap(RunRow, connection.execute(query, {"chain": chain}).all()))


def last_runs(connection: Connection, numbers: Sequence[int]) -> dict[int | None, RunRow]:
    """Return the runs that chains name as `last_run`, by number and without their inputs."""
    query = _select_summaries(_RUNS.seq.in_(_last_run_numbers(numbers)))
    return {row.seq: row for row in fetch(connection, RunRow, query)}


def last_starts(connection: Connection, chain: str | None = None) -> dict[str, float | None]:
    """Return when the last run of each chain, or of one, started."""
    query = select(chains.c.id, _RUNS.started_at).where(_RUNS.seq == chains.c.last_run)
    if chain is not None:
        query = query.where(chains.c.id == chain)
    return dict(connection.execute(query).all())


def running_or_last(connection: Connection, chain_ids: Sequence[str]) -> dict[str, RunRow]:
    """Return each chain's newest running run, or else the one that ended last."""
    ended = select_runs(_RUNS.seq.in_(select(chains.c.last_run).where(chains.c.id.in_(chain_ids))))
    running = select_runs(*is_unfinished("running"), _RUNS.chain.in_(chain_ids))
    rows = fetch(connection, RunRow, ended) + fetch(connection, RunRow, running)
    # An iterable chain's items are runs of the same chain, and hold its processes.
    return {row.chain: row for row in sorted(rows, key=lambda r: (r.ended_at is None, r.seq))}


def finished(
    connection: Connection, chain: str, since: float, offset: int, limit: int
) -> dict[int, str]:
    """Return the ids of a page of a chain's successes and failures by number, newest first."""
    query = select(_RUNS.seq, _RUNS.id).where(
        _RUNS.chain == chain, _RUNS.status.in_(("success", "failed")), _RUNS.created_at >= since
    )
    page = query.order_by(_RUNS.seq.desc()).offset(offset).limit(limit)
    return dict(connection.execute(page).all())


def count_children(connection: Connection, parent: int) -> dict[int, dict[str, int]]:
    """Return how many child runs a run has, by batch and status."""
    query = select(_RUNS.batch, _RUNS.status, func.count()).where(_RUNS.parent == parent)
    counts: dict[int, dict[str, int]] = {}
    for batch, status, count in connection.execute(query.group_by(_RUNS.batch, _RUNS.status)):
        counts.setdefault(batch, {})[status] = count
    return counts


def first_of_batch(connection: Connection, parent: int, batch: int) -> str | None:
    """Return the id of a child run of a batch."""
    query = select(_RUNS.id).where(_RUNS.parent == parent, _RUNS.batch == batch)
    found: str | None = connection.scalar(query.limit(1))
    return found


def item_runs(connection: Connection, parent: int) -> list[tuple[int, str, int]]:
    """Return the number, process and position of each item of a run's loops that has started."""
    query = select(_RUNS.seq, _RUNS.parent_process, _RUNS.position).where(
        _RUNS.parent == parent, _RUNS.link == "item", _RUNS.started_at.is_not(None)
    )
    rows = connection.execute(query.order_by(_RUNS.batch, _RUNS.position))
    return [(seq, process, position) for seq, process, position in rows]


def attempts_of(connection: Connection, numbers: Sequence[int]) -> list[AttemptRow]:
    """Return the attempts of some runs, oldest first within each run."""
    query = select_attempts(attempts.c.run.in_(numbers))
    return fetch(connection, AttemptRow, query.order_by(attempts.c.run, attempts.c.number))


def outcomes(connection: Connection, numbers: Sequence[int]) -> dict[int | None, Outcome]:
    """Return how the last attempt of each run ended, by the run's number."""
    query = select(attempts.c.run, *(attempts.c[name] for name in Outcome._fields))
    query = query.where(attempts.c.run.in_(numbers)).order_by(attempts.c.run, attempts.c.number)
    return {
        run: Outcome(started, ended, code, summary, error)
        for run, started, ended, code, summary, error in connection.execute(query)
        if started and ended
    }


def last_outcomes(connection: Connection, numbers: Sequence[int]) -> dict[int | None, Outcome]:
    """Return the `outcomes` of runs that chains name as `last_run`, however many they are."""
    return outcomes(connection, _last_run_numbers(numbers))
