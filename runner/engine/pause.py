"""Pauses, and the queued runs that a pause or a calendar holds back."""

import math

from runner.engine import pools
from runner.engine.kill import drop_queued
from runner.engine.unit_of_work import UnitOfWork
from runner.plan.model import Project
from runner.plan.timetables import gate_of, gate_of_run
from runner.store.db.connect import Connection
from runner.store.queries import backlogs, runs
from runner.timing.gate import Gate
from runner.timing.wall import DAY

_MAX_DROPPED_AT_ONCE = 500
_OPERATOR_TRIGGERS = ("manual", "forced")
"""An operator who starts a paused chain means it."""


def pause(uow: UnitOfWork, chain_id: str) -> bool:
    """Turn firings away and hold the backlog. False if it was paused already."""
    counts = uow.chains[chain_id]
    if counts.paused_at is not None:
        return False
    counts.paused_at = uow.now
    runs.hold(uow.tx, chain_id, except_triggers=_OPERATOR_TRIGGERS)
    pools.look_again(uow)  # one of the held runs may have stood at the head of a line
    uow.announce_change()
    return True


def unpause(uow: UnitOfWork, chain_id: str) -> bool:
    """End a pause, and let the backlog go. False if that changes nothing."""
    counts = uow.chains[chain_id]
    was_paused, queues = counts.paused_at is not None, runs.release(uow.tx, chain_id, "pause")
    if was_paused:
        counts.paused_at, counts.unpaused_at = None, uow.now
    if chain_id not in uow.project.chains:  # no calendar is left that could let them go
        queues += runs.release(uow.tx, chain_id, "blocked")
    uow.queues_to_promote |= dict.fromkeys(queues)
    uow.announce_change()
    return was_paused or bool(queues)


def drop_backlog(uow: UnitOfWork, chain_id: str) -> int:
    """End some of a chain's queued runs, few enough to hold up nothing. Returns how many."""
    uow.lock(chain_id)
    rows = backlogs.oldest(uow.tx, chain_id, _MAX_DROPPED_AT_ONCE)
    for row in rows:
        drop_queued(uow, row, "killed", "dropped from the backlog by an operator")
    uow.announce_change()
    return len(rows)


def stranded(connection: Connection, project: Project) -> dict[str, int]:
    """How many runs are held for each chain that is not in the plan."""
    held = backlogs.held(connection)
    return {chain_id: count for chain_id, count in held.items() if chain_id not in project.chains}


def release_blocked(uow: UnitOfWork, chain_id: str, trigger: str) -> float:
    """Let a trigger's blocked runs go if they may. Returns the seconds until it is worth asking."""
    if chain_id not in uow.project.chains:  # another daemon's, or switched off
        return math.inf
    gate = _gate(uow.project, chain_id, trigger)
    if gate and not gate.allows(uow.now):
        tomorrow = uow.now + DAY
        return (gate.opens_at(uow.now, tomorrow) or tomorrow) - uow.now
    if uow.chains[chain_id].paused_at is None:
        uow.queues_to_promote |= dict.fromkeys(runs.release(uow.tx, chain_id, "blocked", trigger))
    return math.inf


def _gate(project: Project, chain_id: str, trigger: str) -> Gate | None:
    for entry in project.triggers[chain_id]:
        if entry.key == trigger:
            return gate_of(project, entry)
    return gate_of_run(project, project.chains[chain_id], trigger)
