"""Notifications that have not been delivered yet."""

from dataclasses import dataclass

from sqlalchemy import bindparam, select

from runner.store.db.statements import Statement, columns_of, insert_into, matches, update_of
from runner.store.db.transaction import Transaction
from runner.store.tables import notifications


@dataclass
class NotificationRow:
    """A row of `tables.notifications`."""

    node: str
    destination: str
    due_at: float
    run: int | None
    payload: str
    tries: int = 0
    seq: int = 0


_INSERT = insert_into(notifications)
_POSTPONE = update_of(notifications, "due_at", "tries")
_DELETE = Statement(lambda _: notifications.delete().where(*matches(notifications, "seq")))
_FIRST_IN_LINE = Statement(
    lambda _: (
        select(*columns_of(notifications, NotificationRow))
        .where(*matches(notifications, "node", "destination"))
        .order_by(notifications.c.due_at, notifications.c.seq)
        .limit(bindparam("limit"))
    )
)
_DESTINATIONS = Statement(
    lambda _: select(notifications.c.destination).where(*matches(notifications, "node")).distinct()
)
_HAND_OVER = Statement(
    lambda _: (
        notifications.update()
        .where(notifications.c.node == bindparam("giver"))
        .values(node=bindparam("taker"))
    )
)


def insert(tx: Transaction, row: NotificationRow) -> None:
    tx.defer(_INSERT, vars(row))


def first_in_line(
    tx: Transaction, node: str, destination: str, limit: int
) -> list[NotificationRow]:
    return [
        NotificationRow(*row)
        for row in tx.all(_FIRST_IN_LINE, node=node, destination=destination, limit=limit)
    ]


def postpone(tx: Transaction, row: NotificationRow) -> None:
    tx.run(_POSTPONE, vars(row))


def delete(tx: Transaction, row: NotificationRow) -> None:
    tx.defer(_DELETE, {"seq": row.seq})


def destinations_of(tx: Transaction, node: str) -> list[str]:
    return [destination for (destination,) in tx.all(_DESTINATIONS, node=node)]


def hand_over(tx: Transaction, giver: str, taker: str) -> None:
    """Give one node's notifications to another. "" is nobody."""
    tx.run(_HAND_OVER, {"giver": giver, "taker": taker})
