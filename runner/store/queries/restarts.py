"""Restarts that have been asked for, each kept as a setting until it is over."""

from typing import NamedTuple

from sqlalchemy import Connection

from runner.store.db.statements import Statement, matches
from runner.store.db.transaction import Transaction
from runner.store.queries import settings
from runner.store.tables import settings as table

_DELETE = Statement(lambda _: table.delete().where(*matches(table, "name")))


class Progress(NamedTuple):
    """How far a node's restart has got. Two releases read this, so stages are only added."""

    stage: str
    """`asked`, `checking`, `waiting` or `failed`."""
    detail: str = ""


def read(connection: Connection, node_id: str) -> Progress | None:
    stored = settings.read(connection, f"restart {node_id}")
    return None if stored is None else Progress(*stored.split(" ", 1))


def save(tx: Transaction, node_id: str, progress: Progress) -> None:
    settings.save(tx, f"restart {node_id}", " ".join(progress))


def delete(tx: Transaction, node_id: str) -> None:
    tx.run(_DELETE, {"name": f"restart {node_id}"})
