"""Storing a notification in the transaction of the change that causes it.

What is stored is the notification as written, with the values that will not last. It is evaluated
when it is sent, so the store never holds a token that the config or the environment supplies.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from functools import partial
from typing import TypedDict

from runner.engine.facts import EXEC_PREFIX, Facts
from runner.engine.ledger import Ledger
from runner.engine.live import LiveRun
from runner.engine.scope import RunScope
from runner.expressions.template import literal_arguments
from runner.expressions.values import Json, join, show, to_json, to_stored
from runner.plan.model import Process
from runner.store import notifications
from runner.store.notifications import NotificationRow

_LONGEST_NAMED_VALUE = 2**20
_LONGEST_OTHER_VALUE = 2**14
_DESTINATION_KEYS = ("channel", "chat_id", "url", "urls", "webhook_url")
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
    id: str
    event: str
    title: str
    at: float
    written: dict[str, Json]
    chain: str | None
    process: str | None
    facts: dict[str, Json]
    shared: dict[str, Json]


def notify(
    ledger: Ledger,
    run: LiveRun,
    event: str,
    process: Process | None = None,
    facts: Facts | None = None,
) -> None:
    """Store the notifications that a chain or one of its processes has for an event."""
    if written := (process or run.chain).notifications.get(event):
        subject = f"Process {process.id} of chain" if process else "Chain"
        title = _TITLES[event].format(f"{subject} {run.chain.id}")
        post(ledger, written, event, title, facts, run.chain.id, run, process)


def notify_without_run(ledger: Ledger, chain_id: str, event: str, facts: Facts) -> None:
    """For what is about a chain's firings and not one of its runs."""
    chain = ledger.project.chains.get(chain_id)
    if chain and (written := chain.notifications.get(event)):
        post(ledger, written, event, _TITLES[event].format(f"Chain {chain_id}"), facts, chain_id)


def post(
    ledger: Ledger,
    written: Iterable[dict[str, Json]],
    event: str,
    title: str,
    facts: Facts | None = None,
    chain_id: str | None = None,
    run: LiveRun | None = None,
    process: Process | None = None,
) -> None:
    engine = ledger.engine
    sender = "" if engine.node.role == "command" else engine.node.id
    for one in written:
        names = named_values(ledger, one)
        kept = keep_facts(ledger, facts or Facts(), names)
        if run:
            kept["own"] = kept["own"] | {"CHAIN_RETRIES_COUNT": run.retries_count}
        payload = Payload(
            id=os.urandom(8).hex(),
            event=event,
            title=title,
            at=ledger.now,
            written=ledger.project.concealer.parameters(one),
            chain=chain_id,
            process=process.id if process else None,
            facts=kept,
            shared=_shared_now(ledger, run, names) if run else {},
        )
        entry = ledger.project.config.entry("notifier", one["id"])
        lane = _lane_of({**entry.parameters, **one})
        row = NotificationRow(
            sender, lane, ledger.now, run.row.seq if run else None, json.dumps(payload)
        )
        notifications.insert(ledger.tx, row)
        if sender:
            ledger.tx.after_commit.append(partial(engine.outbox.poke, lane))
        else:
            ledger.wakes_peers = True


def _lane_of(parameters: dict[str, Json]) -> str:
    """One for each notifier and destination. Hashed, as a URL may be a secret."""
    destination = json.dumps([parameters.get(key) for key in _DESTINATION_KEYS])
    return f"{parameters['id']} {hashlib.sha256(destination.encode()).hexdigest()[:16]}"


def named_values(ledger: Ledger, written: Json) -> set[str]:
    compiled = ledger.project.registry.language.compile(written)
    return {name for reader in _VALUE_READERS for name in literal_arguments(compiled, reader)}


def keep_facts(ledger: Ledger, facts: Facts, names: set[str]) -> dict[str, Json]:
    """Facts as the arguments of `Facts`: masked, and cut short unless a notification names them."""
    mask = ledger.project.secrets.mask
    unlisted = {n for n in names if n.startswith(EXEC_PREFIX)} - facts.too_large.keys()
    outside = {name: show(value) for name in unlisted if (value := facts.get(name)) is not None}
    outside |= {name: show(value) for name, value in facts.outside.items()}
    outside |= {name: f"[{reason}]" for name, reason in facts.too_large.items()}
    for name, text in outside.items():
        longest = _LONGEST_NAMED_VALUE if name in names else _LONGEST_OTHER_VALUE
        masked = mask(text[: 2 * longest])  # masked before the cut, which could halve a secret
        outside[name] = masked if len(masked) <= longest else f"{masked[:longest]}… [cut]"
    has_room = facts.extras is not None and len(to_json(facts.extras)) <= _LONGEST_OTHER_VALUE
    extras = ledger.project.secrets.mask_all(facts.extras) if has_room else None
    return {"own": facts.own, "outside": outside, "extras": extras}


def _shared_now(ledger: Ledger, run: LiveRun, names: set[str]) -> dict[str, Json]:
    """Shared values as they are at the event. None for one that is not set yet."""
    names = names & ledger.project.shared_names
    if not names:
        return {}
    layers = RunScope(ledger.engine, run, ledger.shared()).globals.layers[:-1]
    found = {name: next((one[name] for one in layers if name in one), None) for name in names}
    return {name: None if v is None else to_stored(join([v])) for name, v in found.items()}
