"""Attempts whose commands outlive their node, in a keeper, until another node adopts them.

What that takes is kept in the attempt's `state`, under keys that its executor does not see.
"""

import json
from collections.abc import Mapping

from runner.engine import attempts as lifecycle
from runner.engine.effects import Claim
from runner.engine.unit_of_work import UnitOfWork
from runner.expressions.values import Json
from runner.store.queries import attempts
from runner.store.queries.attempts import AttemptRow, Chunk

_KEEPER = "runner.keeper"
"""The node that started the keeper, once that is no longer the attempt's node."""
_POSITION = "runner.position"
"""How much of the command's transcript the log has."""


def keeper_of(attempt: AttemptRow) -> str:
    """The id of the node whose keeper has the attempt's command, if any has."""
    return str(_state(attempt).get(_KEEPER, attempt.node))


def position_of(attempt: AttemptRow) -> int:
    return int(_state(attempt).get(_POSITION, 0))


def executors_state(state: str | None) -> str | None:
    """A stored state without what concerns a keeper."""
    return state and lifecycle.changed_state(state, dict.fromkeys((_KEEPER, _POSITION)))


def save_state(uow: UnitOfWork, claimed: Claim, state: str | None) -> None:
    """Store an executor's state, and keep what concerns a keeper."""
    stored = _state(lifecycle.locked(uow, claimed.attempt))
    own = {key: stored[key] for key in (_KEEPER, _POSITION) if key in stored}
    lifecycle.save_state(uow, claimed, lifecycle.changed_state(state, own))


def _state(attempt: AttemptRow) -> Mapping[str, Json]:
    return json.loads(attempt.state) if attempt.state else {}


def adopt(uow: UnitOfWork, found: Claim) -> Claim | None:
    """Make a dead node's running attempt this node's. None if it is no longer the dead node's."""
    attempt = lifecycle.locked(uow, found.attempt)
    # This node's own, if the commit was made before but its reply was lost.
    if attempt.status != "running" or attempt.node not in (found.attempt.node, uow.node.row.id):
        return None
    attempt.state = lifecycle.changed_state(attempt.state, {_KEEPER: keeper_of(attempt)})
    attempt.node = uow.node.row.id
    attempts.save(uow.tx, attempt)
    attempts.save_wait(uow.tx, attempt)
    uow.dispatcher.occupy(uow, attempt)
    return lifecycle.claim_of(uow, attempt)


def queue_again(uow: UnitOfWork, found: Claim) -> None:
    """Queue a dead node's attempt that is known not to have begun. Its time limit starts anew."""
    attempt = lifecycle.locked(uow, found.attempt)
    if attempt.status == "running" and attempt.node == found.attempt.node:
        if not (attempt.stop_requested or attempt.completion):
            attempt.started_at = None
            attempts.save(uow.tx, attempt)
        lifecycle.park(uow, found, lifecycle.Parking(None, None))


def add_output(uow: UnitOfWork, claimed: Claim, chunks: list[Chunk], position: int) -> None:
    """Add to the log, and note how far it has got, so that the next node repeats none of it."""
    uow.lock(claimed.run.row.root_chain)
    attempt = attempts.by_key(uow.tx, claimed.attempt.key)
    if attempt and attempt.node == claimed.attempt.node and position_of(attempt) < position:
        attempt.state = lifecycle.changed_state(attempt.state, {_POSITION: position})
        attempts.save_wait(uow.tx, attempt)
        lifecycle.add_output(uow, claimed, chunks)
