"""The runs of a chain that succeeded, for the triggers that follow it."""

import json

from sqlalchemy import Connection, bindparam, case, select

from runner.store.tables import chains, runs

_RUNS = runs.c
_COUNT = select(chains.c.successes).where(chains.c.id == bindparam("chain"))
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
)


def count(connection: Connection, chain: str) -> int:
    return connection.scalar(_COUNT, {"chain": chain}) or 0


def ended_after(connection: Connection, chain: str, after: float) -> list[tuple[float, float, str]]:
    """Return the date, the end and the trigger of each, but for runs of some processes only."""
    rows = connection.execute(_SUCCESSES, {"chain": chain, "after": after})
    return [
        (at, ended_at, trigger)
        for at, ended_at, trigger, inputs in rows
        if inputs is None or "only" not in json.loads(inputs)
    ]
