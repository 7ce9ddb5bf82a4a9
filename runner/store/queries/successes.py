"""The runs of a chain that succeeded, for the triggers that follow it."""

import json
from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, case, select

from runner.store.tables import chains, runs

_RUNS = runs.c
_MAX_NAMED = 10_000
_COUNTS = select(chains.c.id, chains.c.successes).where(
    chains.c.id.in_(bindparam("chains", expanding=True))
)
_SUCCESSES = select(
    _RUNS.scheduled_at,
    _RUNS.ended_at,
    _RUNS.trigger,
    case((_RUNS.inputs.contains('"only"'), _RUNS.inputs)),
).where(
    _RUNS.chain == bindparam("chain"),
    _RUNS.status == "success",
    _RUNS.parent.is_(None),
    _RUNS.ended_at > bindparam("after"),
    _RUNS.scheduled_at.between(bindparam("first"), bindparam("last")),
)


def counts(connection: Connection, names: Sequence[str]) -> dict[str, int]:
    found = dict.fromkeys(names, 0)
    for first in range(0, len(names), _MAX_NAMED):
        rows = connection.execute(_COUNTS, {"chains": names[first : first + _MAX_NAMED]})
        found.update((name, count) for name, count in rows)
    return found


def ended_after(
    connection: Connection, chain: str, after: float, dates: tuple[float, float]
) -> list[tuple[float, float, str]]:
    """Return the date, the end and the trigger of each, but for runs of some processes only."""
    asked = {"chain": chain, "after": after, "first": dates[0], "last": dates[1]}
    rows = connection.execute(_SUCCESSES, asked)
    return [
        (at, ended_at, trigger)
        for at, ended_at, trigger, inputs in rows
        if inputs is None or "only" not in json.loads(inputs)
    ]
