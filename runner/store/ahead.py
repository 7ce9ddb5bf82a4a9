"""All that it takes to claim or finish many attempts, read from PostgreSQL in one statement."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from sqlalchemy import ARRAY, BigInteger, Select, bindparam, func, select, true

from runner.store import attempts, runs, tables
from runner.store.attempts import AttemptRow
from runner.store.runs import RunRow, Step
from runner.store.statements import Statement
from runner.store.transaction import Transaction

_ATTEMPT = slice(1, 1 + len(fields(AttemptRow)))
_KEY = slice(_ATTEMPT.start, _ATTEMPT.start + 2)
_RUN = slice(_ATTEMPT.stop, _ATTEMPT.stop + len(fields(RunRow)))
_STEP = slice(_RUN.stop, None)


@dataclass
class Ahead:
    steps: dict[int, list[Step]] = field(default_factory=dict)
    """For each run with an unfinished attempt, those that the reader lacks."""
    rows: dict[int, RunRow] = field(default_factory=dict)
    """Of the runs that have such steps."""
    shared_version: int | None = None


def _select(_: object) -> Select[Any]:
    """A subquery with a limit or an order is run for each key, on its index, whatever the plan."""
    arrays = (bindparam(name, type_=ARRAY(BigInteger)) for name in ("runs", "numbers", "afters"))
    given = func.unnest(*arrays).table_valued("run", "number", "after").render_derived()
    columns, key = tables.attempts.c, given.c
    attempt = attempts.select_attempts(columns.run == key.run, columns.number == key.number)
    step = runs.select_steps(key.run, key.after).lateral()
    run = runs.select_runs(tables.runs.c.seq == key.run, step.c.number == key.after + 1)
    attempt_found, run_found = attempt.limit(1).lateral(), run.limit(1).lateral()
    shared_version = select(func.max(tables.shared_values.c.version)).scalar_subquery()
    return select(func.coalesce(shared_version, 0), attempt_found, run_found, step).select_from(
        given.join(attempt_found, true()).outerjoin(step, true()).outerjoin(run_found, true())
    )


_READ = Statement(_select)


def read(tx: Transaction, last_steps: Mapping[int, int]) -> Ahead:
    """Of the attempts that `tx` expects. `last_steps` has the last that is known of each run."""
    unasked, ahead = dict(last_steps), Ahead()
    rows = tx.all(
        _READ,
        runs=[seq for seq, _ in tx.expected],
        numbers=[number for _, number in tx.expected],
        # A run's steps come once, with its first attempt. Its attempts are only deleted together.
        afters=[unasked.pop(seq, None) for seq, _ in tx.expected],
    )
    lacking: dict[int, list[Step]] = {seq: [] for seq in last_steps}
    for row in rows:
        ahead.shared_version, key = row[0], row[_KEY]
        seq = key[0]
        if key not in tx.read_ahead:  # its columns come again with each step
            attempt = tx.read_ahead[key] = AttemptRow(*row[_ATTEMPT])
            if attempt.ended_at is None:
                ahead.steps[seq] = lacking[seq]
        if row[_STEP.start] is not None:
            lacking[seq].append(row[_STEP])
        if row[_RUN.start] is not None:
            ahead.rows[seq] = RunRow(*row[_RUN])
    for steps in ahead.steps.values():
        steps.sort()
    return ahead
