"""The latest value that any run has shared under each name."""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, select

from runner.expressions.stored import is_partial
from runner.expressions.values import Json
from runner.store.db.statements import Statement, matches, upsert_into
from runner.store.db.transaction import Transaction
from runner.store.queries import settings
from runner.store.tables import shared_values

_C = shared_values.c
_SAVE = upsert_into(shared_values)
_AFTER = Statement(lambda _: select(_C.name, _C.version).where(_C.version > bindparam("version")))
_BY_NAME = Statement(lambda _: select(_C.version, _C.value).where(*matches(shared_values, "name")))
_DELETE = Statement(
    lambda _: delete(shared_values).where(*matches(shared_values, "name", "version"))
)


class SharedRow(NamedTuple):
    """A shared value, as the JSON of its stored form."""

    version: int
    value: str


def save(tx: Transaction, values: Mapping[str, Json]) -> None:
    """Make values the latest. A partial one is left out, so that a failure wipes no cursor."""
    if not (values := {name: one for name, one in values.items() if not is_partial(one)}):
        return
    version = settings.increment(tx, "shared_version")  # its lock makes versions commit in order
    for name, value in values.items():
        row = {"name": json.dumps(name), "version": version, "value": json.dumps(value)}
        tx.run(_SAVE, row | {"shared_at": tx.now})


def versions_after(tx: Transaction, version: int) -> dict[str, int]:
    """The version of each name that has been set since that version."""
    return {json.loads(name): at for name, at in tx.all(_AFTER, version=version)}


def by_name(tx: Transaction, name: str) -> SharedRow | None:
    row = tx.one(_BY_NAME, name=json.dumps(name))
    return SharedRow(*row) if row else None


def read(connection: Connection, name: str) -> SharedRow | None:
    row = connection.execute(
        select(_C.version, _C.value).where(_C.name == json.dumps(name))
    ).first()
    return SharedRow(*row) if row else None


def set_before(connection: Connection, instant: float) -> list[tuple[str, int]]:
    """The name and version of each value that was last set before an instant.

    The newest is left out: its version tells the nodes whether they are up to date.
    """
    newest = select(func.max(_C.version)).scalar_subquery()
    query = select(_C.name, _C.version).where(_C.shared_at < instant, _C.version < newest)
    return [(json.loads(name), version) for name, version in connection.execute(query)]


def remove(tx: Transaction, values: Iterable[tuple[str, int]]) -> None:
    """Delete values by name, unless they have been set again since that version."""
    for name, version in values:
        tx.run(_DELETE, {"name": json.dumps(name), "version": version})
