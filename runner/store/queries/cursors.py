"""How far each schedule has been dealt with. It is part of the trigger's state."""

from collections.abc import Mapping
from typing import NamedTuple

from runner.expressions.values import Json
from runner.store.db.transaction import Transaction
from runner.store.queries import trigger_state

_KEY = "runner.cursor"


class Cursor(NamedTuple):
    """A position in a schedule, with a digest of that schedule."""

    at: float
    """Every instant up to and including this one has run or has been recorded."""
    schedule: str


def in_state(state: Mapping[str, Json]) -> Cursor | None:
    return Cursor(*state[_KEY]) if _KEY in state else None


def read(tx: Transaction, chain: str, trigger: str) -> Cursor | None:
    stored = trigger_state.get(tx, chain, trigger, _KEY)
    return Cursor(*stored) if stored else None


def write(tx: Transaction, chain: str, trigger: str, cursor: Cursor | None) -> None:
    trigger_state.change(tx, chain, trigger, {_KEY: cursor})


def create(tx: Transaction, chain: str, trigger: str, cursor: Cursor) -> None:
    """Write a first cursor, unless another daemon just has."""
    trigger_state.create(tx, chain, trigger, _KEY, cursor)
