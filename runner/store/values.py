"""Small keyed data: trigger state, shared values, the memories of rules, and settings."""

import json
from collections.abc import Mapping

from sqlalchemy import Connection, bindparam, select

from runner.expressions.values import Json
from runner.store.statements import Statement, matches, upsert_into
from runner.store.tables import memories, settings, shared_values, trigger_state
from runner.store.transaction import Transaction

CIRCUIT, ALERT = "circuit", "alert"
"""The kinds of memory."""

_STATE_KEY = ("chain", "trigger", "key")
_SET_STATE = upsert_into(trigger_state)
_DROP_STATE = Statement(
    lambda _: trigger_state.delete().where(*matches(trigger_state, *_STATE_KEY))
)
_GET_STATE = Statement(
    lambda _: select(trigger_state.c.value).where(*matches(trigger_state, *_STATE_KEY))
)
_SHARE = upsert_into(shared_values)
_SHARED_AFTER = Statement(
    lambda _: select(shared_values).where(shared_values.c.version > bindparam("version"))
)
_CREATE_SETTING = upsert_into(settings, replace=False)
_SET_SETTING = upsert_into(settings)
_LOCK_SETTING = Statement(
    lambda _: select(settings.c.value).where(*matches(settings, "name")).with_for_update()
)
_CREATE_MEMORY = upsert_into(memories, replace=False)
_SET_MEMORY = upsert_into(memories)
_LOCK_MEMORY = Statement(
    lambda _: select(memories.c.state).where(*matches(memories, "kind", "name")).with_for_update()
)


def _state_row(chain: str, trigger: str, key: str) -> dict[str, str]:
    return {"chain": chain, "trigger": trigger, "key": json.dumps(key)}


def change_trigger_state(
    tx: Transaction, chain: str, trigger: str, changes: Mapping[str, Json]
) -> None:
    for key, value in changes.items():
        row = _state_row(chain, trigger, key)
        if value is None:
            tx.run(_DROP_STATE, row)
        else:
            tx.run(_SET_STATE, row | {"value": json.dumps(value)})


def trigger_value(tx: Transaction, chain: str, trigger: str, key: str) -> Json:
    found = tx.one(_GET_STATE, **_state_row(chain, trigger, key))
    return json.loads(found[0]) if found else None


def trigger_states(
    connection: Connection, chain: str | None = None
) -> dict[tuple[str, str], dict[str, Json]]:
    """By chain and trigger."""
    query = select(trigger_state)
    if chain is not None:
        query = query.where(trigger_state.c.chain == chain)
    states: dict[tuple[str, str], dict[str, Json]] = {}
    for chain_id, trigger, key, value in connection.execute(query):
        states.setdefault((chain_id, trigger), {})[json.loads(key)] = json.loads(value)
    return states


def share(tx: Transaction, values: Mapping[str, Json]) -> None:
    version = count_up(tx, "shared_version")  # its lock makes versions commit in order
    for name, value in values.items():
        tx.run(_SHARE, {"name": json.dumps(name), "version": version, "value": json.dumps(value)})


def shared_after(tx: Transaction, version: int) -> list[tuple[str, int, Json]]:
    rows = tx.all(_SHARED_AFTER, version=version)
    return [(json.loads(name), at, json.loads(value)) for name, at, value in rows]


def setting(tx: Transaction, name: str, default: str) -> str:
    """Lock and read a setting. The first to ask for it gives it its value."""
    while (found := tx.one(_LOCK_SETTING, name=name)) is None:
        tx.run(_CREATE_SETTING, {"name": name, "value": default})
    return str(found[0])


def read_setting(connection: Connection, name: str) -> str | None:
    value: str | None = connection.scalar(select(settings.c.value).where(settings.c.name == name))
    return value


def count_up(tx: Transaction, name: str) -> int:
    count = int(setting(tx, name, "0")) + 1
    tx.run(_SET_SETTING, {"name": name, "value": str(count)})
    return count


def recall(tx: Transaction, kind: str, name: str) -> dict[str, Json]:
    """Lock and read a memory. It starts empty."""
    while (found := tx.one(_LOCK_MEMORY, kind=kind, name=name)) is None:
        tx.run(_CREATE_MEMORY, {"kind": kind, "name": name, "state": "{}"})
    return json.loads(found[0])  # type: ignore[no-any-return]


def remember(tx: Transaction, kind: str, name: str, state: Mapping[str, Json]) -> None:
    tx.run(_SET_MEMORY, {"kind": kind, "name": name, "state": json.dumps(state)})


def read_memories(connection: Connection, kind: str) -> dict[str, dict[str, Json]]:
    query = select(memories.c.name, memories.c.state).where(memories.c.kind == kind)
    return {name: json.loads(state) for name, state in connection.execute(query)}


def read_memory(connection: Connection, kind: str, name: str) -> str | None:
    """As stored, for `swap_memory`."""
    query = select(memories.c.state).where(memories.c.kind == kind, memories.c.name == name)
    state: str | None = connection.scalar(query)
    return state


def swap_memory(
    connection: Connection, kind: str, name: str, before: str | None, after: Mapping[str, Json]
) -> bool:
    """Change a memory outside any transaction, unless someone else has since it was read."""
    row = {"kind": kind, "name": name, "state": json.dumps(after)}
    if before is None:
        change = connection.exec_driver_sql(_CREATE_MEMORY.compiled(connection.dialect).sql, row)
    else:
        unchanged = memories.c.kind == kind, memories.c.name == name, memories.c.state == before
        change = connection.execute(memories.update().where(*unchanged).values(state=row["state"]))
    return change.rowcount == 1
