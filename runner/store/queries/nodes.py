"""The processes that work on a store."""

import os
import socket
import time
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from sqlalchemy import Connection, select

from runner import __version__
from runner.store.db.statements import Statement, columns_of, constant, fetch, matches, upsert_into
from runner.store.db.transaction import Transaction
from runner.store.tables import attempts, nodes, runs

Role: TypeAlias = Literal["daemon", "worker", "one-shot", "command"]


@dataclass
class NodeRow:
    """A row of `tables.nodes`: a daemon, a worker or a one-shot run."""

    role: Role
    """A `command` only changes tables and wakes the others. It has no row."""
    state: Literal["serving", "draining"] = "serving"
    id: str = field(default_factory=lambda: os.urandom(6).hex())
    host: str = field(default_factory=socket.gethostname)
    pid: int = field(default_factory=os.getpid)
    version: str = __version__
    groups: str = "[]"
    started_at: float = field(default_factory=time.time)
    seen_at: float = field(default_factory=time.time)


_SAVE = upsert_into(nodes)
_DELETE = Statement(lambda _: nodes.delete().where(*matches(nodes, "id")))
_LOCK = Statement(lambda _: select(nodes.c.seen_at).where(*matches(nodes, "id")).with_for_update())


def save(tx: Transaction, node: NodeRow) -> None:
    tx.run(_SAVE, vars(node))


def delete(tx: Transaction, node_id: str) -> None:
    tx.run(_DELETE, {"id": node_id})


def last_seen(tx: Transaction, node_id: str) -> float | None:
    """It locks the node's row. None if there is none."""
    found = tx.one(_LOCK, id=node_id)
    return found[0] if found else None


def read_running(connection: Connection) -> list[tuple[str, int]]:
    """The run's id and the number of each attempt that some node has."""
    is_running = attempts.c.ended_at.is_(None), attempts.c.status == constant("running")
    query = select(runs.c.id, attempts.c.number).where(runs.c.seq == attempts.c.run, *is_running)
    return [(run_id, number) for run_id, number in connection.execute(query)]


def read_all(connection: Connection) -> list[NodeRow]:
    query = select(*columns_of(nodes, NodeRow)).order_by(nodes.c.started_at)
    return fetch(connection, NodeRow, query)
