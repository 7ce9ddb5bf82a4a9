"""Each version of a chain that a run was accepted with, as JSON. A version never changes."""

import json
from collections.abc import Mapping

from sqlalchemy import Connection, select

from runner.expressions.values import Json
from runner.store.db.statements import upsert_into
from runner.store.db.transaction import Transaction
from runner.store.tables import definitions

_KEEP = upsert_into(definitions, replace=False)


def keep(tx: Transaction, version: str, document: Mapping[str, Json]) -> None:
    tx.run(_KEEP, {"version": version, "document": json.dumps(document)})


def read(connection: Connection, version: str) -> Json:
    query = select(definitions.c.document).where(definitions.c.version == version)
    return json.loads(connection.execute(query).scalar_one())
