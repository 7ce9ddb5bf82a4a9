"""The triggers whose sources are down, so that every node can show them."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sqlalchemy import Connection, select

from runner.plan.model import TriggerEntry
from runner.store.db.transaction import Transaction
from runner.store.queries import rule_state
from runner.store.queries.trigger_state import TriggerKey
from runner.store.tables import nodes

_NODES = select(nodes.c.id)


class Outage(NamedTuple):
    """Since when a trigger cannot reach its source, and why. Secrets are masked."""

    since: float
    reason: str


def record(tx: Transaction, trigger: TriggerKey, node_id: str, reason: str | None) -> None:
    """Note why a trigger's source is down for a node or, with None, that it is up."""
    chain, key = trigger
    outages = rule_state.load(tx, "source", chain)
    by_node = outages.pop(key, {})
    since, _ = by_node.pop(node_id, (tx.now, ""))
    living = set(tx.connection.scalars(_NODES))
    by_node = {node: outage for node, outage in by_node.items() if node in living}
    if reason is not None:
        by_node[node_id] = since, reason
    if outages := outages | ({key: by_node} if by_node else {}):
        rule_state.save(tx, "source", chain, outages)
    else:
        rule_state.delete(tx, "source", chain)


def down(
    connection: Connection, triggers: Mapping[str, Iterable[TriggerEntry]]
) -> dict[TriggerKey, Outage]:
    """Return the outages of these triggers. What a node reported ends with that node."""
    stored = rule_state.read_all(connection, "source")
    living = set(connection.scalars(_NODES)) if stored else set()
    found = {}
    for chain, outages in stored.items():
        for entry in triggers.get(chain, ()):
            by_node = outages.get(entry.key, {})
            if current := [Outage(*one) for node, one in by_node.items() if node in living]:
                found[chain, entry.key] = min(current)
    return found
