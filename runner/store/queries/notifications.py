"""Notifications that have not been delivered yet, their files, and those that never were."""

from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, select

from runner.store.db.statements import Statement, columns_of, fetch, insert_into, matches, update_of
from runner.store.db.transaction import Transaction
from runner.store.tables import notification_faults, notification_files, notifications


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


@dataclass
class FaultRow:
    """A notification of a run that was dropped, or went out with a part missing."""

    run: int
    at: float
    notifier: str
    event: str
    process: str | None
    error: str


def _in_line(*order: str) -> Statement:
    return Statement(
        lambda _: (
            select(*columns_of(notifications, NotificationRow))
            .where(*matches(notifications, "node", "destination"))
            .order_by(*(notifications.c[name] for name in order))
            .limit(bindparam("limit"))
        )
    )


_INSERT = insert_into(notifications)
_INSERT_FILE = insert_into(notification_files)
_INSERT_FAULT = insert_into(notification_faults)
_POSTPONE = update_of(notifications, "due_at", "tries")
_SAVE_PAYLOAD = update_of(notifications, "payload")
_DELETE = Statement(lambda _: notifications.delete().where(*matches(notifications, "seq")))
_DELETE_FILES = Statement(
    lambda _: notification_files.delete().where(*matches(notification_files, "notification"))
)
_FIRST_DUE, _OLDEST = _in_line("due_at", "seq"), _in_line("seq")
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
    tx: Transaction, node: str, destination: str, limit: int, *, by_age: bool = False
) -> list[NotificationRow]:
    """Return those that are due first, or else the oldest."""
    query = _OLDEST if by_age else _FIRST_DUE
    rows = tx.all(query, node=node, destination=destination, limit=limit)
    return [NotificationRow(*row) for row in rows]


def postpone(tx: Transaction, row: NotificationRow) -> None:
    tx.run(_POSTPONE, vars(row))


def save_payload(tx: Transaction, row: NotificationRow) -> None:
    tx.run(_SAVE_PAYLOAD, vars(row))


def delete(tx: Transaction, row: NotificationRow) -> None:
    tx.defer(_DELETE, {"seq": row.seq})


def destinations_of(tx: Transaction, node: str) -> list[str]:
    return [destination for (destination,) in tx.all(_DESTINATIONS, node=node)]


def hand_over(tx: Transaction, giver: str, taker: str) -> None:
    """Give one node's notifications to another. "" is nobody."""
    tx.run(_HAND_OVER, {"giver": giver, "taker": taker})


def insert_file(tx: Transaction, notification: str, number: int, content: bytes) -> None:
    tx.run(_INSERT_FILE, {"notification": notification, "number": number, "content": content})


def files_of(connection: Connection, notification: str) -> dict[int, bytes]:
    """Return the content of each file that was copied, by its place among the notification's."""
    files = notification_files.c
    query = select(files.number, files.content).where(files.notification == notification)
    return dict(connection.execute(query).all())


def delete_files(tx: Transaction, notification: str) -> None:
    tx.defer(_DELETE_FILES, {"notification": notification})


def insert_fault(tx: Transaction, fault: FaultRow) -> None:
    tx.defer(_INSERT_FAULT, vars(fault))


def faults_of(connection: Connection, run: int) -> list[FaultRow]:
    """Return what went wrong with a run's notifications, oldest first."""
    faults = notification_faults
    query = select(*columns_of(faults, FaultRow)).where(faults.c.run == run).order_by(faults.c.seq)
    return fetch(connection, FaultRow, query)
