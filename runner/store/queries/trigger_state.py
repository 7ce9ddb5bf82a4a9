"""What each trigger keeps across restarts: JSON values under keys of its own choosing."""

import json
from collections.abc import Mapping
from typing import TypeAlias

from sqlalchemy import Connection, select

from runner.expressions.values import Json
from runner.store.db.statements import Statement, matches, upsert_into
from runner.store.db.transaction import Transaction
from runner.store.tables import runs, trigger_state

TriggerKey: TypeAlias = tuple[str, str]
"""A chain's id and a trigger's key."""

_KEY = ("chain", "trigger", "key")
_SET = upsert_into(trigger_state)
_CREATE = upsert_into(trigger_state, replace=False)
_DROP = Statement(lambda _: trigger_state.delete().where(*matches(trigger_state, *_KEY)))
_GET = Statement(lambda _: select(trigger_state.c.value).where(*matches(trigger_state, *_KEY)))


def _row(chain: str, trigger: str, key: str) -> dict[str, str]:
    return {"chain": chain, "trigger": trigger, "key": json.dumps(key)}


def change(tx: Transaction, chain: str, trigger: str, changes: Mapping[str, Json]) -> None:
    """Set these keys. None removes a key."""
    for key, value in changes.items():
        row = _row(chain, trigger, key)
        if value is None:
            tx.run(_DROP, row)
        else:
            tx.run(_SET, row | {"value": json.dumps(value)})


def create(tx: Transaction, chain: str, trigger: str, key: str, value: Json) -> None:
    """Set a key unless it is set. Thousands go in one statement, and need no lock."""
    tx.defer(_CREATE, _row(chain, trigger, key) | {"value": json.dumps(value)})


def get(tx: Transaction, chain: str, trigger: str, key: str) -> Json:
    found = tx.one(_GET, **_row(chain, trigger, key))
    return json.loads(found[0]) if found else None


def move(tx: Transaction, chain: str, trigger: str, to: str) -> None:
    """Give a trigger's state, and its runs with their keys, to another in place of its own."""
    execute, state, rows = tx.connection.execute, trigger_state.c, runs.c
    execute(trigger_state.delete().where(state.chain == chain, state.trigger == to))
    execute(
        trigger_state.update()
        .where(state.chain == chain, state.trigger == trigger)
        .values(trigger=to)
    )
    keyed = runs.update().where(rows.chain == chain, rows.key.is_not(None))
    execute(keyed.where(rows.trigger == to).values(key=None))
    execute(keyed.where(rows.trigger == trigger).values(trigger=to))


def chains_with_numbered_keys(connection: Connection) -> set[str]:
    """The chains that have had several triggers with one id."""
    query = select(trigger_state.c.chain).where(trigger_state.c.trigger.contains("#"))
    return set(connection.scalars(query.distinct()))


def read_all(connection: Connection, chain: str | None = None) -> dict[TriggerKey, dict[str, Json]]:
    """The state of every trigger, or of those of one chain."""
    query = select(trigger_state)
    if chain is not None:
        query = query.where(trigger_state.c.chain == chain)
    states: dict[TriggerKey, dict[str, Json]] = {}
    for chain_id, trigger, key, value in connection.execute(query):
        states.setdefault((chain_id, trigger), {})[json.loads(key)] = json.loads(value)
    return states
