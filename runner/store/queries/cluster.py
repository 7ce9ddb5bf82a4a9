"""What only a cluster asks of PostgreSQL inside a transaction, or on a pooled connection."""

import json
from typing import NamedTuple

from sqlalchemy import Connection, func, select, text

from runner.store.db.postgres import CLOCK
from runner.store.db.statements import Statement, constant, matches
from runner.store.db.transaction import Transaction
from runner.store.tables import attempts, nodes

_OF_RUN = *matches(attempts, "run", "worker_group"), attempts.c.pool != constant("idle")
_IS_AT_HOME = func.coalesce(attempts.c.host, nodes.c.host) == nodes.c.host
# The lock keeps the node from retiring until it can see the attempt that is pinned to it.
_LATEST_NODE = Statement(
    lambda _: (
        select(nodes.c.id)
        .join_from(attempts, nodes, (attempts.c.node == nodes.c.id) & _IS_AT_HOME)
        .where(*_OF_RUN)
        .order_by(attempts.c.number.desc())
        .limit(1)
        .with_for_update(of=nodes, read=True, key_share=True)
    )
)
_LATEST_HOST = Statement(
    lambda _: (
        select(attempts.c.host)
        .where(*_OF_RUN, attempts.c.host.is_not(None))
        .order_by(attempts.c.number.desc())
        .limit(1)
    )
)
_NODES_ON = Statement(
    lambda _: (
        select(nodes.c.id, nodes.c.groups)
        .where(*matches(nodes, "host"), nodes.c.state == constant("serving"))
        .order_by(nodes.c.started_at.desc())
        .with_for_update(read=True, key_share=True)
    )
)
_SURVEY = text(
    f"SELECT {CLOCK}, extract(epoch FROM pg_postmaster_start_time())::float8,"
    " array(SELECT application_name FROM pg_stat_activity WHERE datname = current_database())"
)
# A role may end its own sessions without any further right.
_END_SESSIONS = text(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
    " WHERE application_name = :name AND usename = current_user"
)


class Survey(NamedTuple):
    """The database server's own view of who is there."""

    now: float
    server_started_at: float
    session_names: list[str]


class NewJob(NamedTuple):
    """A job for PGQueuer."""

    entrypoint: str
    payload: bytes
    delay: float = 0
    owner: str = ""
    """Whose backlog it joins. The owners of an entrypoint take turns."""
    turn: int = 0


def notify(tx: Transaction, channel: str, payload: str) -> None:
    tx.with_commit.append(lambda call: call("SELECT pg_notify($1, $2)", channel, payload))


def latest_node(tx: Transaction, run: int, worker_group: str) -> str:
    """The listed node that ran a run's latest attempt in a worker group, or ""."""
    found = tx.one(_LATEST_NODE, run=run, worker_group=worker_group)
    return found[0] if found else ""


def latest_host(tx: Transaction, run: int, worker_group: str) -> str:
    """The machine that ran a run's latest attempt in a worker group, or ""."""
    found = tx.one(_LATEST_HOST, run=run, worker_group=worker_group)
    return found[0] if found else ""


def node_on(tx: Transaction, host: str, worker_group: str) -> str:
    """The newest node of a machine that serves a worker group, or ""."""
    found = tx.all(_NODES_ON, host=host)
    return next((node_id for node_id, groups in found if worker_group in json.loads(groups)), "")


def survey(connection: Connection) -> Survey:
    return Survey(*connection.execute(_SURVEY).one())


def end_sessions(connection: Connection, name: str) -> None:
    connection.execute(_END_SESSIONS, {"name": name})
