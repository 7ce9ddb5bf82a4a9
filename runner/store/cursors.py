"""How far each schedule has been dealt with. It is part of the trigger's state."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from runner.expressions.values import Json
from runner.store import values
from runner.store.statements import upsert_into
from runner.store.tables import trigger_state
from runner.store.transaction import Transaction

_KEY = "runner.cursor"
_CREATE = upsert_into(trigger_state, replace=False)


class Cursor(NamedTuple):
    at: float
    """Every instant up to and including this one has run or has been recorded."""
    schedule: str


def in_state(state: Mapping[str, Json]) -> Cursor | None:
    return Cursor(*state[_KEY]) if _KEY in state else None


def read(tx: Transaction, chain: str, trigger: str) -> Cursor | None:
    stored = values.trigger_value(tx, chain, trigger, _KEY)
    return Cursor(*stored) if stored else None


def write(tx: Transaction, chain: str, trigger: str, cursor: Cursor | None) -> None:
    values.change_trigger_state(tx, chain, trigger, {_KEY: cursor})


def create(tx: Transaction, chain: str, trigger: str, cursor: Cursor) -> None:
    """Unless another daemon just has. Thousands go in one statement, and need no lock."""
    row = {"chain": chain, "trigger": trigger, "key": json.dumps(_KEY), "value": json.dumps(cursor)}
    tx.defer(_CREATE, row)
