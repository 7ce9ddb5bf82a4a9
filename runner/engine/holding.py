"""Queued runs that may not start yet, because of a pause or a calendar."""

from typing import Any

from sqlalchemy import Connection, select

from runner.engine.ledger import Ledger
from runner.store import runs
from runner.store.tables import runs as runs_table

_COLUMNS = runs_table.c
OPERATOR_TRIGGERS = ("manual", "forced")
"""An operator who starts a paused chain means it."""


def _backlog(chain_id: str) -> list[Any]:
    return [*runs.is_unfinished("queued"), _COLUMNS.chain == chain_id, _COLUMNS.parent.is_(None)]


def pause(ledger: Ledger, chain_id: str) -> bool:
    """Turn firings away and hold the backlog. False if it was paused already."""
    state = ledger.chains[chain_id]
    if state.paused_at is not None:
        return False
    state.paused_at = ledger.now
    free = _COLUMNS.held.is_(None), _COLUMNS.trigger.not_in(OPERATOR_TRIGGERS)
    ledger.tx.connection.execute(
        runs_table.update().where(*_backlog(chain_id), *free).values(held="pause")
    )
    return True


def unpause(ledger: Ledger, chain_id: str) -> bool:
    state = ledger.chains[chain_id]
    if state.paused_at is None:
        return False
    state.paused_at, state.unpaused_at = None, ledger.now
    _release(ledger, chain_id, _COLUMNS.held == "pause")
    return True


def release_blocked(ledger: Ledger, chain_id: str, trigger: str) -> None:
    """The trigger's calendars allow a run now."""
    if ledger.chains[chain_id].paused_at is None:
        _release(ledger, chain_id, _COLUMNS.held == "blocked", _COLUMNS.trigger == trigger)


def blocked_triggers(connection: Connection) -> list[tuple[str, str]]:
    """The chain and trigger of every run that waits for a calendar or for the end of a pause."""
    query = select(_COLUMNS.chain, _COLUMNS.trigger).distinct()
    found = connection.execute(
        query.where(*runs.is_unfinished("queued"), _COLUMNS.held == "blocked")
    )
    return [(chain, trigger) for chain, trigger in found]


def _release(ledger: Ledger, chain_id: str, *conditions: Any) -> None:
    execute, held = ledger.tx.connection.execute, (*_backlog(chain_id), *conditions)
    lanes = execute(select(_COLUMNS.lane).distinct().where(*held)).scalars().all()
    execute(runs_table.update().where(*held).values(held=None))
    ledger.lanes_to_promote |= dict.fromkeys(lanes)
