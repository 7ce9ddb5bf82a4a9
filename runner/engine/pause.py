"""Pauses, and the queued runs that a pause, a calendar or a start time holds back."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Literal, TypeAlias

from runner.engine import pools
from runner.engine.events import ChangedEvent
from runner.engine.kill import drop_queued
from runner.engine.unit_of_work import UnitOfWork
from runner.plan.model import Project
from runner.plan.timetables import gate_of, gate_of_run
from runner.store.db.connect import Connection
from runner.store.queries import backlogs, rule_state, runs
from runner.store.queries.counters import ChainRow
from runner.timing.gate import Gate
from runner.timing.wall import DAY

Kind: TypeAlias = Literal["own", "all"]
"""A chain is paused by name, or with all others. It may be both, each with its own end."""

_MAX_DROPPED_AT_ONCE = 500
_OPERATOR_TRIGGERS = ("manual", "forced")
"""An operator who starts a paused chain means it."""


def pause(uow: UnitOfWork, chain_id: str, until: float | None = None, kind: Kind = "own") -> bool:
    """Turn firings away and hold the backlog. False if it had just this pause already."""
    counts = current(uow, chain_id)
    before = _pauses(counts)
    if before == (pauses := before | {kind: until}):
        return False
    if counts.paused_at is None:
        counts.paused_at = uow.now
        if counts.queued:
            runs.hold(uow.tx, chain_id, except_triggers=_OPERATOR_TRIGGERS)
            pools.look_again(uow)  # one of the held runs may have stood at the head of a line
    _set_pauses(uow, counts, pauses)
    return True


def unpause(uow: UnitOfWork, chain_id: str, kind: Kind | None = None) -> bool:
    """End a chain's pause of one kind, or both. False if that changes nothing."""
    counts = current(uow, chain_id)
    before = _pauses(counts)
    left = {
        k: end for k, end in before.items() if kind not in (k, None) and (end or math.inf) > uow.now
    }
    if left:
        _set_pauses(uow, counts, left)
        return kind in before
    return _end(uow, counts, uow.now) or bool(before)


def note_pause_of_all(
    uow: UnitOfWork, patterns: Sequence[str] | None, chain_ids: Iterable[str], until: float | None
) -> None:
    """Keep a pause of all the chains that match, so that it covers those that are added later."""
    state = {"until": until, "chains": list(chain_ids)}
    rule_state.save(uow.tx, "pause", json.dumps(patterns), state)


def forget_pause_of_all(uow: UnitOfWork, patterns: Sequence[str] | None) -> None:
    for name in rule_state.read_all(uow.tx.connection, "pause"):
        if patterns is None or name == json.dumps(patterns):
            rule_state.delete(uow.tx, "pause", name)


def pause_new_chains(uow: UnitOfWork) -> None:
    """Have each pause of all cover the chains that have come into the plan since it began."""
    for name, state in rule_state.read_all(uow.tx.connection, "pause").items():
        patterns, until = json.loads(name), state["until"]
        new = [
            chain_id
            for chain_id in sorted(uow.project.chains.keys() - state["chains"])
            if patterns is None or any(fnmatchcase(chain_id, one) for one in patterns)
        ]
        if until is not None and until <= uow.now:
            rule_state.delete(uow.tx, "pause", name)
        elif new:
            for chain_id in new:
                pause(uow, chain_id, until, "all")
            note_pause_of_all(uow, patterns, (*state["chains"], *new), until)


def current(uow: UnitOfWork, chain_id: str) -> ChainRow:
    """Return a chain's row, with a pause ended whose time has come, however long ago."""
    counts = uow.chains[chain_id]
    if counts.paused_at is not None and (until := counts.paused_until) and until <= uow.now:
        _end(uow, counts, math.nextafter(until, 0))  # an instant at that very time runs
    return counts


def _pauses(counts: ChainRow) -> dict[Kind, float | None]:
    """When each pause of a chain ends. A store before format 0003 knows only that it is paused."""
    if counts.paused_at is None:
        return {}
    return json.loads(counts.pauses) if counts.pauses else {"own": None}


def _set_pauses(uow: UnitOfWork, counts: ChainRow, pauses: Mapping[Kind, float | None]) -> None:
    last = max(end or math.inf for end in pauses.values())
    counts.pauses, counts.paused_until = json.dumps(pauses), None if last == math.inf else last
    _announce(uow)


def _end(uow: UnitOfWork, counts: ChainRow, at: float) -> bool:
    """Let the backlog go. Returns whether there was one."""
    if counts.paused_at is not None:
        counts.paused_at = counts.paused_until = counts.pauses = None
        counts.unpaused_at = at
    queues = runs.release(uow.tx, counts.id, "pause") if counts.queued else []
    if counts.id not in uow.project.chains:  # no calendar is left that could let them go
        queues += runs.release(uow.tx, counts.id, "blocked")
    uow.queues_to_promote |= dict.fromkeys(queues)
    _announce(uow)
    return bool(queues)


def _announce(uow: UnitOfWork) -> None:
    """Once is enough, also for thousands of chains."""
    if ChangedEvent() not in uow.effects.events[-1:]:
        uow.announce_change()


def release_due(uow: UnitOfWork, chain_id: str) -> None:
    """End a chain's pause, and let its runs go that were asked for later, if it is time."""
    counts = current(uow, chain_id)
    for row in backlogs.due(uow.tx, chain_id, uow.now):
        row.held = None if counts.paused_at is None else "pause"
        runs.save(uow.tx, row)
        uow.queues_to_promote |= dict.fromkeys(filter(None, [row.queue]))
        _announce(uow)


def drop_backlog(uow: UnitOfWork, chain_id: str) -> int:
    """End some of a chain's queued runs, few enough to hold up nothing. Returns how many."""
    uow.lock(chain_id)
    rows = backlogs.oldest(uow.tx, chain_id, _MAX_DROPPED_AT_ONCE, _OPERATOR_TRIGGERS)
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
    if current(uow, chain_id).paused_at is None:
        uow.queues_to_promote |= dict.fromkeys(runs.release(uow.tx, chain_id, "blocked", trigger))
    return math.inf


def _gate(project: Project, chain_id: str, trigger: str) -> Gate | None:
    for entry in project.triggers[chain_id]:
        if entry.key == trigger:
            return gate_of(project, entry)
    return gate_of_run(project, project.chains[chain_id], trigger)
