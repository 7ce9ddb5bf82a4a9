"""All that it takes to claim or finish many attempts, read from PostgreSQL in few statements.

The first goes with the transaction's beginning. Only runs that others have changed need a second.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from sqlalchemy import ARRAY, BigInteger, Select, bindparam, func, select, true

from runner.store import tables
from runner.store.db.statements import Statement
from runner.store.db.transaction import Transaction
from runner.store.queries import journal, runs
from runner.store.queries.attempts import AttemptRow
from runner.store.queries.journal import JournalRow
from runner.store.queries.runs import RunRow

# A subquery with a limit or an order is run for each key, on its index, whatever the plan.
# One around an array hides its length, so that the plan is kept.
FIRST_LOOK = f"""
    SELECT
        (SELECT coalesce(max(version), 0) FROM {tables.shared_values.name}),
        (SELECT max(number) FROM {tables.journal.name} WHERE run = given.run),
        attempt.*
    FROM unnest((SELECT $1::bigint[]), (SELECT $2::bigint[])) AS given (run, number), LATERAL (
        SELECT {", ".join(one.name for one in fields(AttemptRow))} FROM {tables.attempts.name}
        WHERE run = given.run AND number = given.number LIMIT 1
    ) AS attempt
"""
_RUN_COLUMNS = len(fields(RunRow))


@dataclass
class ReadAhead:
    """What brings the runs of the expected attempts up to date."""

    entries: dict[int, list[JournalRow]] = field(default_factory=dict)
    """For each run with an unfinished attempt, the journal entries that the reader lacks."""
    rows: dict[int, RunRow] = field(default_factory=dict)
    """Of the runs that have such entries."""
    shared_version: int | None = None


def _select_lacking(_: object) -> Select[Any]:
    """Each entry after a given one. The first of each run comes with the run's row."""
    arrays = (bindparam(name, type_=ARRAY(BigInteger)) for name in ("runs", "afters"))
    hidden = (select(array).scalar_subquery() for array in arrays)
    given = func.unnest(*hidden).table_valued("run", "after").render_derived()
    entry = journal.select_after(given.c.run, given.c.after).lateral()
    is_first = entry.c.number == given.c.after + 1
    run = runs.select_runs(tables.runs.c.seq == given.c.run, is_first).limit(1).lateral()
    return select(given.c.run, run, entry).select_from(
        given.join(entry, true()).outerjoin(run, true())
    )


_LACKING = Statement(_select_lacking)


def read(tx: Transaction, last_entries: Mapping[int, int]) -> ReadAhead:
    """Read the attempts that `tx` expects. `last_entries` is the last known one of each run."""
    found, behind = ReadAhead(), {}
    for version, last_entry, *columns in tx.first_look:
        found.shared_version = version
        attempt = AttemptRow(*columns)
        tx.read_ahead[attempt.key] = attempt
        if attempt.ended_at is None:
            found.entries[attempt.run] = []
            if last_entry != last_entries[attempt.run]:
                behind[attempt.run] = last_entries[attempt.run]
    if behind:
        for seq, *columns in tx.all(_LACKING, runs=[*behind], afters=[*behind.values()]):
            found.entries[seq].append(tuple(columns[_RUN_COLUMNS:]))
            if columns[0] is not None:
                found.rows[seq] = RunRow(*columns[:_RUN_COLUMNS])
        for seq in behind:
            found.entries[seq].sort()
    return found
