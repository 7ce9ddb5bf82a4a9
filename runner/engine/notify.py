"""Notifications in the store: written with the change that causes them, and read to be sent.

What is stored is the notification as written, with the values that will not last. It is evaluated
when it is sent, so the store never holds a token that the config or the environment supplies.
"""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable, Set
from typing import NamedTuple, TypedDict

from runner.engine.run_state import RunState
from runner.engine.unit_of_work import RunGoneError, UnitOfWork
from runner.engine.values.event_values import EXEC_PREFIX, EventValues
from runner.engine.values.scope import Overlay, RunScope
from runner.expressions.scope import Scope
from runner.expressions.template import literal_arguments
from runner.expressions.values import Json, from_stored, join, show, to_json, to_stored
from runner.plan.model import Process, Project
from runner.plan.values.scopes import ChainScope, GlobalScope
from runner.sdk.notifier import Notifier
from runner.store.queries import notifications
from runner.store.queries.notifications import NotificationRow

_MAX_NAMED_VALUE = 2**20
_MAX_OTHER_VALUE = 2**14
_ROUND_SIZE = 64
_VALUE_READERS = ("GV", "GVQ", "GVESCAPE", "GVUNESCAPE")

_TITLES = {
    "on_queue": "{} is queued",
    "on_start": "{} started",
    "on_end": "{} succeeded",
    "on_fail": "{} failed",
    "on_retry": "{} will be tried again",
    "on_timeout": "{} timed out",
    "on_ignore": "{} was ignored",
    "on_waiting_dependencies": "{} waits for its dependencies",
    "on_start_childs": "{} started its child chains",
    "on_end_childs": "{} saw its child chains succeed",
    "on_fail_childs": "{} saw a child chain fail",
    "on_missed": "{} missed its schedule",
    "on_alert": "{} is failing",
    "on_recover": "{} has recovered",
    "on_overdue": "{} is overdue",
}


class Payload(TypedDict):
    """A notification as it is stored."""

    id: str
    event: str
    title: str
    at: float
    written: dict[str, Json]
    chain: str | None
    process: str | None
    facts: dict[str, Json]
    """Its `EventValues`, from `stored_values`."""
    shared: dict[str, Json]


class Pending(NamedTuple):
    """A stored notification, with the values to evaluate it in."""

    row: NotificationRow
    payload: Payload
    scope: Scope
    is_due: bool


class Round(NamedTuple):
    """The notifications to send to a destination now, oldest first."""

    pending: list[Pending]
    wait: float | None
    """If there are none, the seconds until one is due."""
    has_rows: bool
    """Whether the destination has any stored notification at all."""


def notify(
    uow: UnitOfWork,
    run: RunState,
    event: str,
    process: Process | None = None,
    values: EventValues | None = None,
) -> None:
    """Store the notifications that a chain or one of its processes has for an event."""
    if written := (process or run.chain).notifications.get(event):
        subject = f"Process {process.id} of chain" if process else "Chain"
        title = _TITLES[event].format(f"{subject} {run.chain.id}")
        post(uow, written, event, title, values, run.chain.id, run, process)


def notify_without_run(uow: UnitOfWork, chain_id: str, event: str, values: EventValues) -> None:
    """Store a chain's notifications for an event that concerns its firings, not one run."""
    chain = uow.project.chains.get(chain_id)
    if chain and (written := chain.notifications.get(event)):
        post(uow, written, event, _TITLES[event].format(f"Chain {chain_id}"), values, chain_id)


def post(
    uow: UnitOfWork,
    written: Iterable[dict[str, Json]],
    event: str,
    title: str,
    values: EventValues | None = None,
    chain_id: str | None = None,
    run: RunState | None = None,
    process: Process | None = None,
) -> None:
    """Store a row for each notification, for this node to send or for a daemon to adopt."""
    node = uow.node.row
    sender = "" if node.role == "command" else node.id
    for one in written:
        names = named_values(uow, one)
        kept = stored_values(uow, values or EventValues(), names)
        if run:
            kept["own"] = kept["own"] | {"CHAIN_RETRIES_COUNT": run.retries_count}
        payload = Payload(
            id=os.urandom(8).hex(),
            event=event,
            title=title,
            at=uow.now,
            written=uow.project.concealer.parameters(one),
            chain=chain_id,
            process=process.id if process else None,
            facts=kept,
            shared=_shared_now(uow, run, names) if run else {},
        )
        destination = _destination_of(uow.project, one)
        row = NotificationRow(
            sender, destination, uow.now, run.row.seq if run else None, json.dumps(payload)
        )
        notifications.insert(uow.tx, row)
        if sender:
            uow.effects.destinations.add(destination)
        else:
            uow.effects.wakes_peers = True


def _destination_of(project: Project, written: dict[str, Json]) -> str:
    """A name for the notifier and its channel. It is hashed, as a URL may be a secret."""
    entry = project.config.entry("notifier", written["id"])
    plugin = project.registry.find("notifier", entry.type or "") or Notifier
    keys = plugin.addressing if plugin.destination_keys is None else plugin.destination_keys
    channel = json.dumps([written.get(key, entry.parameters.get(key)) for key in keys])
    return f"{entry.id} {hashlib.sha256(channel.encode()).hexdigest()[:16]}"


def named_values(uow: UnitOfWork, written: Json) -> set[str]:
    """The names that notifications read with `@GV` and its kin."""
    compiled = uow.project.registry.language.compile(written)
    return {name for reader in _VALUE_READERS for name in literal_arguments(compiled, reader)}


def stored_values(uow: UnitOfWork, values: EventValues, names: set[str]) -> dict[str, Json]:
    """The fields of `EventValues` as JSON: masked, and cut short unless they are in `names`."""
    mask = uow.project.secrets.mask
    unlisted = {n for n in names if n.startswith(EXEC_PREFIX)} - values.too_large.keys()
    outside = {name: show(value) for name in unlisted if (value := values.get(name)) is not None}
    outside |= {name: show(value) for name, value in values.outside.items()}
    outside |= {name: f"[{reason}]" for name, reason in values.too_large.items()}
    for name, text in outside.items():
        longest = _MAX_NAMED_VALUE if name in names else _MAX_OTHER_VALUE
        masked = mask(text[: 2 * longest])  # masked before the cut, which could halve a secret
        outside[name] = masked if len(masked) <= longest else f"{masked[:longest]}… [cut]"
    has_room = values.extras is not None and len(to_json(values.extras)) <= _MAX_OTHER_VALUE
    extras = uow.project.secrets.mask_all(values.extras) if has_room else None
    return {"own": values.own, "outside": outside, "extras": extras}


def _shared_now(uow: UnitOfWork, run: RunState, names: set[str]) -> dict[str, Json]:
    """Shared values as they are at the event. None for one that is not set yet."""
    names = names & uow.project.shared_names
    if not names:
        return {}
    layers = RunScope(uow.project, run, uow.shared()).globals.layers[:-1]
    found = {name: next((one[name] for one in layers if name in one), None) for name in names}
    return {name: None if v is None else to_stored(join([v])) for name, v in found.items()}


def due_notifications(
    uow: UnitOfWork, destination: str, under_way: Set[int], max_tries: float
) -> Round:
    """Read this node's next notifications for a destination, if the first of them is due."""
    limit = _ROUND_SIZE + len(under_way)
    found = notifications.first_in_line(uow.tx, uow.node.row.id, destination, limit)
    rows = [row for row in found if row.seq not in under_way and row.tries < max_tries]
    if not rows or rows[0].due_at > uow.now:
        return Round([], rows[0].due_at - uow.now if rows else None, has_rows=bool(found))
    payloads = [(row, json.loads(row.payload)) for row in sorted(rows, key=lambda row: row.seq)]
    pending = [
        Pending(row, payload, _scope_at_event(uow, row.run, payload), row.due_at <= uow.now)
        for row, payload in payloads
    ]
    return Round(pending, None, has_rows=True)


def _scope_at_event(uow: UnitOfWork, run_seq: int | None, payload: Payload) -> Scope:
    """The values as they were when the event happened."""
    project, values = uow.project, EventValues(**payload["facts"])
    with contextlib.suppress(RunGoneError):
        if run_seq is not None:
            run = uow.run(run_seq)
            process = run.chain.processes.get(payload["process"] or "")
            scope = RunScope(project, run, uow.shared(), process, values)
            scope.now = payload["at"]
            for name, stored in payload["shared"].items():
                unset = project.config.global_values.get(name)
                scope.newly_shared[name] = unset if stored is None else from_stored(stored)
            return scope
    chain = project.chains.get(payload["chain"] or "")
    base = ChainScope(project, chain) if chain else GlobalScope(project, project.zone)
    base.now = base.scheduled_at = payload["at"]
    return Overlay(values.get, base)
