"""The keys of triggers in the store: finding those that a plan's triggers have, and noting them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from runner.engine.unit_of_work import UnitOfWork
from runner.expressions.values import Json
from runner.plan.model import Project, TriggerEntry
from runner.plan.timetables import timetable_of
from runner.rules.trigger_keys import Identity, assign, identity_of, renamed
from runner.store.db.connect import Connection
from runner.store.queries import rule_state, trigger_state


def with_stored_keys(connection: Connection, project: Project) -> Project:
    """Return the project with each trigger under the key that its state has in the store."""
    stored, triggers = rule_state.read_all(connection, "triggers"), dict(project.triggers)
    unlisted = [chain for chain, entries in triggers.items() if entries and chain not in stored]
    numbered = trigger_state.chains_with_numbered_keys(connection) if unlisted else set()
    for chain_id, entries in project.triggers.items():
        known = _decoded(stored.get(chain_id, {}))
        if not known and (chain_id in numbered or any("#" in entry.key for entry in entries)):
            known = _told_from_state(project, entries, trigger_state.read_all(connection, chain_id))
        if len(entries) == 1 and known.keys() <= {entries[0].key}:
            continue  # most chains: there is nothing to mix up
        keys = assign(known, [identity_of(entry, project.secrets) for entry in entries])
        triggers[chain_id] = tuple(
            replace(e, key=key) for e, key in zip(entries, keys, strict=True)
        )
    return replace(project, triggers=triggers)


def identities(project: Project) -> dict[str, dict[str, Identity]]:
    """Return what each trigger is, by chain and key."""
    return {
        chain_id: {entry.key: identity_of(entry, project.secrets) for entry in entries}
        for chain_id, entries in project.triggers.items()
    }


def remember(uow: UnitOfWork, by_chain: Mapping[str, Mapping[str, Identity]]) -> None:
    """List what the triggers are now. One that only has a new id takes its state along."""
    stored = rule_state.read_all(uow.tx.connection, "triggers")
    for chain_id, current in sorted(by_chain.items()):  # the order in which nodes lock chains
        if chain_id not in stored:
            if current:
                rule_state.create(uow.tx, "triggers", chain_id, current)
        elif current != {k: v for k, v in _decoded(stored[chain_id]).items() if v.is_in_plan}:
            uow.lock(chain_id)
            known = _decoded(rule_state.load(uow.tx, "triggers", chain_id))
            for key, earlier in renamed(known, current).items():
                trigger_state.move(uow.tx, chain_id, earlier, key)
                del known[earlier]
            gone = {k: v._replace(is_in_plan=False) for k, v in known.items() if k not in current}
            rule_state.save(uow.tx, "triggers", chain_id, {**current, **gone})


def _decoded(stored: Mapping[str, Json]) -> dict[str, Identity]:
    return {key: Identity(*fields) for key, fields in stored.items()}


def _told_from_state(
    project: Project,
    entries: Sequence[TriggerEntry],
    states: Mapping[trigger_state.TriggerKey, Mapping[str, Json]],
) -> dict[str, Identity]:
    """Return what a chain's triggers were in a store of format 0002 or before, which lists none.

    It keyed them by position. A state that names a trigger's folder or schedule is that trigger's.
    """
    known = {}
    for (_, key), state in sorted(states.items(), key=lambda one: (len(one[0][1]), one[0])):
        rows = (row for row in state.values() if isinstance(row, list))
        texts = {one for row in rows for one in row if isinstance(one, str)}
        for entry in (one for one in entries if one.id == key.partition("#")[0]):
            if texts & _traces(project, entry):
                known[key] = identity_of(entry, project.secrets)
                break
            known[key] = Identity(entry.id, entry.type, [], [])
    return known


def _traces(project: Project, entry: TriggerEntry) -> set[str]:
    if entry.trigger.is_timed:
        return {timetable_of(project, entry).schedule}
    subject = map(entry.parameters.get, entry.trigger.schema.get("required", ()))
    return {os.path.normpath(one) for one in subject if isinstance(one, str)}
