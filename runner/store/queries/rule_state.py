"""What rules keep between runs, as a JSON object for each kind and name."""

import json
from collections.abc import Callable, Mapping
from typing import Literal, TypeAlias

from sqlalchemy import Connection, select

from runner.expressions.values import Json
from runner.store.db.statements import Statement, matches, upsert_into
from runner.store.db.transaction import Transaction
from runner.store.tables import rule_state

Kind: TypeAlias = Literal["circuit", "alert", "pruned", "triggers", "source", "pause"]
"""A circuit's counters. For a chain: its failures in a row, the latest instant of its pruned runs,
the triggers that it has had, and those whose source is down. The chains of a pause of all."""
State: TypeAlias = dict[str, Json]

_COLUMNS = rule_state.c
_CREATE = upsert_into(rule_state, replace=False)
_SAVE = upsert_into(rule_state)
_DELETE = Statement(lambda _: rule_state.delete().where(*matches(rule_state, "kind", "name")))
_LOCK = Statement(
    lambda _: select(_COLUMNS.state).where(*matches(rule_state, "kind", "name")).with_for_update()
)


def load(tx: Transaction, kind: Kind, name: str) -> State:
    """Lock and read a state. It starts empty."""
    while (found := tx.one(_LOCK, kind=kind, name=name)) is None:
        tx.run(_CREATE, {"kind": kind, "name": name, "state": "{}"})
    return json.loads(found[0])  # type: ignore[no-any-return]


def save(tx: Transaction, kind: Kind, name: str, state: Mapping[str, Json]) -> None:
    tx.run(_SAVE, {"kind": kind, "name": name, "state": json.dumps(state)})


def create(tx: Transaction, kind: Kind, name: str, state: Mapping[str, Json]) -> None:
    """Save a state unless there is one. Thousands go in one statement, and need no lock."""
    tx.defer(_CREATE, {"kind": kind, "name": name, "state": json.dumps(state)})


def delete(tx: Transaction, kind: Kind, name: str) -> None:
    tx.run(_DELETE, {"kind": kind, "name": name})


def read_all(connection: Connection, kind: Kind) -> dict[str, State]:
    query = select(_COLUMNS.name, _COLUMNS.state).where(_COLUMNS.kind == kind)
    return {name: json.loads(state) for name, state in connection.execute(query)}


def swap(
    connection: Connection, kind: Kind, name: str, change: Callable[[State], State]
) -> tuple[State, State]:
    """Apply a pure function by compare-and-swap, and return the state before and after."""
    this = _COLUMNS.kind == kind, _COLUMNS.name == name
    while True:
        stored = connection.scalar(select(_COLUMNS.state).where(*this))
        before = json.loads(stored or "{}")
        if (after := change(before)) == before:
            return before, after
        row = {"kind": kind, "name": name, "state": json.dumps(after)}
        if stored is None:
            sql, arrange, _ = _CREATE.compiled(connection.dialect)
            written = connection.exec_driver_sql(sql, arrange(row))
        else:
            unchanged = rule_state.update().where(*this, _COLUMNS.state == stored)
            written = connection.execute(unchanged.values(state=row["state"]))
        if written.rowcount == 1:
            return before, after
