"""The latest value that any run has shared under each name."""

import json
from collections.abc import Mapping

from sqlalchemy import bindparam, select

from runner.expressions.values import Json
from runner.store.db.statements import Statement, upsert_into
from runner.store.db.transaction import Transaction
from runner.store.queries import settings
from runner.store.tables import shared_values

_SAVE = upsert_into(shared_values)
_AFTER = Statement(
    lambda _: select(shared_values).where(shared_values.c.version > bindparam("version"))
)


def save(tx: Transaction, values: Mapping[str, Json]) -> None:
    version = settings.increment(tx, "shared_version")  # its lock makes versions commit in order
    for name, value in values.items():
        tx.run(_SAVE, {"name": json.dumps(name), "version": version, "value": json.dumps(value)})


def after(tx: Transaction, version: int) -> list[tuple[str, int, Json]]:
    """The name, version and value of each that has changed since that version."""
    rows = tx.all(_AFTER, version=version)
    return [(json.loads(name), at, json.loads(value)) for name, at, value in rows]
