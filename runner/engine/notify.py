"""Notifications in the store: written with the change that causes them, and read to be sent.

What is stored is the notification as written, with the values that will not last. It is evaluated
when it is sent, so the store never holds a token that the config or the environment supplies.
"""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple, NotRequired, TypedDict

from runner.engine.attached_files import take_snapshots
from runner.engine.run_state import RunState
from runner.engine.unit_of_work import RunGoneError, UnitOfWork
from runner.engine.values import built_ins
from runner.engine.values.event_values import EventValues
from runner.engine.values.masking import run_secrets
from runner.engine.values.scope import Overlay, RunScope
from runner.expressions.scope import Scope
from runner.expressions.template import evaluate
from runner.expressions.values import Json, show, to_json
from runner.plan.model import Process, Project
from runner.plan.values.names import EXEC_PREFIX
from runner.plan.values.reads import results_read, values_read
from runner.plan.values.scopes import ChainScope, GlobalScope
from runner.sdk.notifier import Notifier, attached_paths
from runner.store.queries import notifications
from runner.store.queries.notifications import FaultRow, NotificationRow

_MAX_NAMED_VALUE = 2**20
_MAX_OTHER_VALUE = 2**14
_ROUND_SIZE = 64
_PASSING_BUILT_INS = (
    "RUN_STATUS",
    "CHAIN_RETRIES_COUNT",
    "CHAIN_STARTED_AT",
    "CHAIN_DURATION_SECONDS",
    "CHAIN_DURATION_HUMANIZED",
)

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
    "on_at_risk": "{} is at risk",
    "on_approval": "{} waits for an approval",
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
    results: NotRequired[dict[str, Json]]
    """In stored form, those that it reads. None for one that there was not yet."""
    files: NotRequired[list[dict[str, Json]]]
    """The snapshot of each file that it attaches."""
    state: NotRequired[dict[str, Json]]
    """What its notifier has saved between tries."""


class Pending(NamedTuple):
    """A stored notification, with the values to evaluate it in."""

    row: NotificationRow
    payload: Payload
    scope: Scope
    is_due: bool
    is_early: bool
    """Whether older ones wait that are not in its round."""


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
    passing = _passing_built_ins(uow, run) if run else {}
    for one in written:
        compiled = uow.project.registry.language.compile(one)
        names = values_read(compiled)
        kept = stored_values(uow, values or EventValues(), names, run)
        kept["own"] = passing | kept["own"]
        if run_id := kept["own"].get("APPROVAL_RUN_ID"):  # which may be a child of this run
            kept["own"]["APPROVAL_URL"] = built_ins.run_url(uow.project.config, run_id)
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
        if run and (read := results_read(compiled, run.chain.processes)):
            payload["results"] = _results_now(run, read)
        entry = uow.project.config.entry("notifier", one["id"])
        plugin = uow.project.registry.find("notifier", entry.type or "") or Notifier
        parameters = {**entry.parameters, **one}
        if plugin.file_key in parameters:
            scope = _scope_at_event(uow, run, payload)
            with contextlib.suppress(ValueError, TypeError):  # reported when it is sent
                _keep_files(uow, payload, paths_to_attach(uow.project, plugin, one, scope))
        destination = _destination_of(entry.id, plugin, parameters)
        row = NotificationRow(
            sender, destination, uow.now, run.row.seq if run else None, json.dumps(payload)
        )
        notifications.insert(uow.tx, row)
        if sender:
            uow.effects.destinations.add(destination)
        else:
            uow.effects.wakes_peers = True


def _destination_of(notifier: str, plugin: type[Notifier], parameters: Mapping[str, Json]) -> str:
    """A name for the notifier and its channel. It is hashed, as a URL may be a secret."""
    keys = plugin.addressing if plugin.destination_keys is None else plugin.destination_keys
    channel = json.dumps([parameters.get(key) for key in keys])
    return f"{notifier} {hashlib.sha256(channel.encode()).hexdigest()[:16]}"


def paths_to_attach(
    project: Project, plugin: type[Notifier], written: dict[str, Json], scope: Scope
) -> list[str]:
    """Evaluate the paths of the files that a notification attaches."""
    key = plugin.file_key or ""
    if key not in written:
        return attached_paths(project.config.entry("notifier", written["id"]).parameters.get(key))
    paths = project.registry.language.compile(attached_paths(written[key]))
    return list(evaluate(paths, scope.trimming()))


def _keep_files(uow: UnitOfWork, payload: Payload, paths: list[str]) -> None:
    snapshots = take_snapshots(paths)
    payload["files"] = uow.project.secrets.mask_all([one.described() for one in snapshots])
    for number, snapshot in enumerate(snapshots):
        if snapshot.content is not None:
            notifications.insert_file(uow.tx, payload["id"], number, snapshot.content)


def named_values(uow: UnitOfWork, written: Json) -> set[str]:
    """The names that notifications read with `@GV` and its kin."""
    return set(values_read(uow.project.registry.language.compile(written)))


def stored_values(
    uow: UnitOfWork, values: EventValues, names: set[str], run: RunState | None = None
) -> dict[str, Json]:
    """The fields of `EventValues` as JSON: masked, and cut short unless they are in `names`."""
    secrets = run_secrets(uow.project, run) if run else uow.project.secrets
    unlisted = {n for n in names if n.startswith(EXEC_PREFIX)} - values.too_large.keys()
    outside = {name: show(value) for name in unlisted if (value := values.get(name)) is not None}
    outside |= {name: show(value) for name, value in values.outside.items()}
    outside |= {name: f"[{reason}]" for name, reason in values.too_large.items()}
    for name, text in outside.items():
        longest = _MAX_NAMED_VALUE if name in names else _MAX_OTHER_VALUE
        masked = secrets.mask(text[: 2 * longest])  # before the cut, which could halve a secret
        outside[name] = masked if len(masked) <= longest else f"{masked[:longest]}… [cut]"
    has_room = values.extras is not None and len(to_json(values.extras)) <= _MAX_OTHER_VALUE
    extras = secrets.mask_all(values.extras) if has_room else None
    kept = {"own": values.own, "outside": outside, "extras": extras}
    return kept | {"stored": values.stored, "has_json_data": values.has_json_data}


def _passing_built_ins(uow: UnitOfWork, run: RunState) -> dict[str, Json]:
    """The values of a run that may have changed by the time that a notification is sent."""
    scope = RunScope(uow.project, run, {})
    found = {name: built_ins.OF_RUN[name](scope) for name in _PASSING_BUILT_INS}
    return {name: "" if value is None else value for name, value in found.items()}


def _results_now(run: RunState, process_ids: set[str]) -> dict[str, Json]:
    """Results as they are at the event. A very large one is read when it is sent, not copied."""
    found = {process_id: run.results.get(process_id) for process_id in process_ids}
    return {name: one for name, one in found.items() if len(to_json(one)) <= _MAX_NAMED_VALUE}


def _shared_now(uow: UnitOfWork, run: RunState, names: set[str]) -> dict[str, Json]:
    """Shared values as they are at the event, in stored form. None for one that is not set."""
    names = (names | {name.partition(".")[0] for name in names}) & uow.project.shared_names
    if not names:
        return {}
    shared = RunScope(uow.project, run, uow.shared()).shared
    return {name: shared.get(name) for name in names}


def due_notifications(
    uow: UnitOfWork, destination: str, under_way: Set[int], max_tries: float
) -> Round:
    """Read this node's oldest notifications for a destination, if any of its own is due."""

    def waiting(found: list[NotificationRow]) -> list[NotificationRow]:
        return [row for row in found if row.seq not in under_way and row.tries < max_tries]

    line = uow.tx, uow.node.row.id, destination, _ROUND_SIZE + len(under_way)
    found = notifications.first_in_line(*line)
    rows = waiting(found)
    if not rows or rows[0].due_at > uow.now:
        return Round([], rows[0].due_at - uow.now if rows else None, has_rows=bool(found))
    is_all = len(found) < line[-1]
    oldest = rows if is_all else waiting(notifications.first_in_line(*line, by_age=True)) or rows
    last_in_turn = max(row.seq for row in oldest)
    pending = []
    for _, row in sorted({row.seq: row for row in (*oldest, *rows)}.items()):
        payload, run = json.loads(row.payload), None
        with contextlib.suppress(RunGoneError):
            run = None if row.run is None else uow.run(row.run)
        scope = _scope_at_event(uow, run, payload)
        pending.append(Pending(row, payload, scope, row.due_at <= uow.now, row.seq > last_in_turn))
    return Round(pending, None, has_rows=True)


def settle(uow: UnitOfWork, pending: Pending, faults: list[str], *, is_over: bool) -> None:
    """Record a try: delete the notification or put it off, and keep its faults for its run."""
    row, payload = pending.row, pending.payload
    if row.run is not None and faults:
        about = payload["written"]["id"], payload["event"], payload["process"]
        for fault in faults:
            notifications.insert_fault(uow.tx, FaultRow(row.run, uow.now, *about, fault))
        uow.announce_change()
    if not is_over:
        notifications.postpone(uow.tx, row)
        return
    notifications.delete(uow.tx, row)
    if payload.get("files"):
        notifications.delete_files(uow.tx, payload["id"])


def _scope_at_event(uow: UnitOfWork, run: RunState | None, payload: Payload) -> Scope:
    """The values as they were when the event happened."""
    project, values = uow.project, EventValues(**payload["facts"])
    if run:
        process = run.chain.processes.get(payload["process"] or "")
        scope = RunScope(project, run, uow.shared(), process, values)
        scope.now, scope.newly_shared = payload["at"], payload["shared"]
        scope.new_results = payload.get("results", {})
        if process:  # which may read the last run's value of what it shares, but not to report it
            scope.shared = RunScope(project, run, uow.shared()).shared
        return scope
    chain = project.chains.get(payload["chain"] or "")
    base = ChainScope(project, chain) if chain else GlobalScope(project, project.zone)
    base.now = base.scheduled_at = payload["at"]
    return Overlay(values.get, base)
