"""What it takes to tell whether a chain is late, or is going to be."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, exists, func, select

from runner.store.tables import journal, rule_state, runs

_RUNS, _JOURNAL = runs.c, journal.c
_MAX_RECENT = 60
_ENDINGS = ("end", "error", "ignored")


class RecentRun(NamedTuple):
    """The times of one run."""

    seq: int
    id: str
    status: str
    trigger: str
    scheduled_at: float
    created_at: float
    started_at: float | None
    ended_at: float | None
    was_resumed: bool


_WAS_RESUMED = exists().where(_JOURNAL.run == _RUNS.seq, _JOURNAL.kind == "resume")
_IS_A_PART = _RUNS.trigger.in_(("manual", "forced")) & _RUNS.inputs.contains('"only":')
_RECENT = (
    select(*(_RUNS[name] for name in RecentRun._fields[:-1]), _WAS_RESUMED)
    .where(~_IS_A_PART)
    .where(_RUNS.chain == bindparam("chain"), _RUNS.status != "skipped", _RUNS.parent.is_(None))
    .order_by(_RUNS.seq.desc())
    .limit(_MAX_RECENT)
)
_PROGRESS = (
    select(_JOURNAL.run, _JOURNAL.process, _JOURNAL.kind, _JOURNAL.at)
    .where(_JOURNAL.run.in_(bindparam("runs", expanding=True)))
    .where(_JOURNAL.kind.in_((*_ENDINGS, "running", "retry")))
    .order_by(_JOURNAL.run, _JOURNAL.number)
)


def recent_runs(connection: Connection, chain: str) -> list[RecentRun]:
    """Return a chain's latest whole runs, the newest first, without skips and child runs."""
    return list(map(RecentRun._make, connection.execute(_RECENT, {"chain": chain}).all()))


def process_ends(connection: Connection, seqs: Sequence[int]) -> dict[int, dict[str, float]]:
    """Return, for each of these runs, when each process ended that has not started again since."""
    ends: dict[int, dict[str, float]] = {seq: {} for seq in seqs}
    for run, process, kind, at in connection.execute(_PROGRESS, {"runs": list(seqs)}):
        if kind == "retry":
            ends[run].clear()
        elif kind == "running":
            ends[run].pop(process, None)
        else:
            ends[run][process] = at
    return ends


def first_accepted(
    connection: Connection, chain: str, trigger: str, *, after: int, since: float
) -> tuple[float, float | None] | None:
    """Return when the first run after that run and that time was created, and when it started."""
    query = (
        select(_RUNS.created_at, _RUNS.started_at)
        .where(_RUNS.chain == chain, _RUNS.seq > after, _RUNS.status != "skipped")
        .where(_RUNS.held.is_(None), func.coalesce(_RUNS.started_at, _RUNS.created_at) >= since)
        .where(*([_RUNS.trigger == trigger] if trigger else []))
    )
    found = connection.execute(query.order_by(_RUNS.seq).limit(1)).first()
    return (found[0], found[1]) if found else None


def alert_states(connection: Connection, chains: Sequence[str]) -> dict[str, Any]:
    states = rule_state.c
    query = select(states.name, states.state).where(states.kind == "alert", states.name.in_(chains))
    return {name: json.loads(state) for name, state in connection.execute(query)}
