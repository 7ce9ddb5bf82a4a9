"""Named texts that belong to the store as a whole: its time zone, tokens and version counters."""

from sqlalchemy import Connection, select

from runner.store.db.statements import Statement, matches, upsert_into
from runner.store.db.transaction import Transaction
from runner.store.tables import settings

_CREATE = upsert_into(settings, replace=False)
_SET = upsert_into(settings)
_LOCK = Statement(
    lambda _: select(settings.c.value).where(*matches(settings, "name")).with_for_update()
)


def load(tx: Transaction, name: str, default: str) -> str:
    """Lock and read a setting. The first to ask for it gives it its value."""
    while (found := tx.one(_LOCK, name=name)) is None:
        tx.run(_CREATE, {"name": name, "value": default})
    return str(found[0])


def read(connection: Connection, name: str) -> str | None:
    value: str | None = connection.scalar(select(settings.c.value).where(settings.c.name == name))
    return value


def save(tx: Transaction, name: str, value: str) -> None:
    tx.run(_SET, {"name": name, "value": value})


def increment(tx: Transaction, name: str) -> int:
    count = int(load(tx, name, "0")) + 1
    save(tx, name, str(count))
    return count
