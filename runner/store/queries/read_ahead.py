"""All that it takes to claim or finish many attempts, read from PostgreSQL in one statement."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from sqlalchemy import ARRAY, BigInteger, Select, bindparam, func, select, true

from runner.store import tables
from runner.store.db.statements import Statement
from runner.store.db.transaction import Transaction
from runner.store.queries import attempts, journal, runs
from runner.store.queries.attempts import AttemptRow
from runner.store.queries.journal import JournalRow
from runner.store.queries.runs import RunRow

_ATTEMPT = slice(1, 1 + len(fields(AttemptRow)))
_KEY = slice(_ATTEMPT.start, _ATTEMPT.start + 2)
_RUN = slice(_ATTEMPT.stop, _ATTEMPT.stop + len(fields(RunRow)))
_ENTRY = slice(_RUN.stop, None)


@dataclass
class ReadAhead:
    """What brings the runs of the expected attempts up to date."""

    entries: dict[int, list[JournalRow]] = field(default_factory=dict)
    """For each run with an unfinished attempt, the journal entries that the reader lacks."""
    rows: dict[int, RunRow] = field(default_factory=dict)
    """Of the runs that have such entries."""
    shared_version: int | None = None


def _select(_: object) -> Select[Any]:
    """A subquery with a limit or an order is run for each key, on its index, whatever the plan."""
    arrays = (bindparam(name, type_=ARRAY(BigInteger)) for name in ("runs", "numbers", "afters"))
    given = func.unnest(*arrays).table_valued("run", "number", "after").render_derived()
    columns, key = tables.attempts.c, given.c
    attempt = attempts.select_attempts(columns.run == key.run, columns.number == key.number)
    entry = journal.select_after(key.run, key.after).lateral()
    run = runs.select_runs(tables.runs.c.seq == key.run, entry.c.number == key.after + 1)
    attempt_found, run_found = attempt.limit(1).lateral(), run.limit(1).lateral()
    shared_version = select(func.max(tables.shared_values.c.version)).scalar_subquery()
    return select(func.coalesce(shared_version, 0), attempt_found, run_found, entry).select_from(
        given.join(attempt_found, true()).outerjoin(entry, true()).outerjoin(run_found, true())
    )


_READ = Statement(_select)


def read(tx: Transaction, last_entries: Mapping[int, int]) -> ReadAhead:
    """Read the attempts that `tx` expects. `last_entries` is the last known one of each run."""
    unasked, found = dict(last_entries), ReadAhead()
    rows = tx.all(
        _READ,
        runs=[seq for seq, _ in tx.expected],
        numbers=[number for _, number in tx.expected],
        # A run's entries come once, with its first attempt. Its attempts are only deleted together.
        afters=[unasked.pop(seq, None) for seq, _ in tx.expected],
    )
    lacking: dict[int, list[JournalRow]] = {seq: [] for seq in last_entries}
    for row in rows:
        found.shared_version, key = row[0], row[_KEY]
        seq = key[0]
        if key not in tx.read_ahead:  # its columns come again with each entry
            attempt = tx.read_ahead[key] = AttemptRow(*row[_ATTEMPT])
            if attempt.ended_at is None:
                found.entries[seq] = lacking[seq]
        if row[_ENTRY.start] is not None:
            lacking[seq].append(row[_ENTRY])
        if row[_RUN.start] is not None:
            found.rows[seq] = RunRow(*row[_RUN])
    for entries in found.entries.values():
        entries.sort()
    return found
