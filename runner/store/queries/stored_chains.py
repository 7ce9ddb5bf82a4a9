"""Chains and monitors that are kept in the store, beside those in files."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import Connection, select

from runner.expressions.values import Json
from runner.store.db.statements import Statement, matches, upsert_into
from runner.store.db.transaction import Transaction
from runner.store.queries import settings
from runner.store.tables import stored_chains

_VERSION = "stored_chains_version"
_SAVE = upsert_into(stored_chains)
_DELETE = Statement(lambda _: stored_chains.delete().where(*matches(stored_chains, "id")))


@dataclass(frozen=True)
class StoredRow:
    """A stored chain or monitor, with its document parsed."""

    id: str
    kind: str
    document: Json
    created_at: float
    updated_at: float

    @property
    def version(self) -> str:
        """Changes with each edit. A digest of the document would let a reader guess its secrets."""
        return f"{self.updated_at:.6f}"


def read_all(connection: Connection) -> list[StoredRow]:
    rows = connection.execute(select(stored_chains).order_by("created_at", "id"))
    return [
        StoredRow(r.id, r.kind, json.loads(r.document), r.created_at, r.updated_at) for r in rows
    ]


def version(connection: Connection) -> int:
    """It grows with every change, so a node can tell cheaply whether it has to reload."""
    return int(settings.read(connection, _VERSION) or 0)


def locked_version(tx: Transaction) -> int:
    return int(settings.load(tx, _VERSION, "0"))


def change(tx: Transaction, saved: Iterable[StoredRow], deleted: Iterable[str]) -> int:
    """Returns the new `version`."""
    for row in saved:
        tx.defer(_SAVE, vars(row) | {"document": json.dumps(row.document)})
    for chain_id in deleted:
        tx.defer(_DELETE, {"id": chain_id})
    return settings.increment(tx, _VERSION)
