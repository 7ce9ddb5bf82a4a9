"""Notifications that have not been delivered yet."""

from dataclasses import dataclass

from sqlalchemy import bindparam, select

from runner.store.statements import Statement, columns_of, insert_into, matches, update_of
from runner.store.tables import notifications
from runner.store.transaction import Transaction


@dataclass
class NotificationRow:
    node: str
    lane: str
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
        .where(*matches(notifications, "node", "lane"))
        .order_by(notifications.c.due_at, notifications.c.seq)
        .limit(bindparam("most"))
    )
)
_LANES = Statement(
    lambda _: select(notifications.c.lane).where(*matches(notifications, "node")).distinct()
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


def first_in_line(tx: Transaction, node: str, lane: str, most: int) -> list[NotificationRow]:
    return [
        NotificationRow(*row) for row in tx.all(_FIRST_IN_LINE, node=node, lane=lane, most=most)
    ]


def postpone(tx: Transaction, row: NotificationRow) -> None:
    tx.run(_POSTPONE, vars(row))


def delete(tx: Transaction, row: NotificationRow) -> None:
    tx.defer(_DELETE, {"seq": row.seq})


def hand_over(tx: Transaction, giver: str, taker: str) -> list[str]:
    """Give one node's notifications to another, and return their lanes. "" is nobody."""
    lanes = [lane for (lane,) in tx.all(_LANES, node=giver)]
    if lanes:
        tx.run(_HAND_OVER, {"giver": giver, "taker": taker})
    return lanes
