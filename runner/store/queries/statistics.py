"""Figures about the store as a whole, for `runner nodes`, metrics and status routes."""

from sqlalchemy import Connection, func, select

from runner.store.queries.attempts import TIMER, is_unfinished
from runner.store.tables import attempts, notifications


def running_by_node(connection: Connection) -> dict[str, int]:
    """Return how many attempts each node runs."""
    node = attempts.c.node
    query = select(node, func.count()).where(*is_unfinished("running")).group_by(node)
    return dict(connection.execute(query).all())


def queued_by_group(connection: Connection, now: float) -> dict[str, int]:
    """Return how many attempts wait for each worker group. A parked one counts once it is due."""
    group = attempts.c.worker_group
    is_attempt = attempts.c.process != TIMER
    waiting = *is_unfinished("queued"), attempts.c.started_at.is_(None) | (attempts.c.due_at <= now)
    query = select(group, func.count()).where(*waiting, is_attempt).group_by(group)
    return dict(connection.execute(query).all())


def undelivered_notifications(connection: Connection) -> int:
    return connection.execute(select(func.count()).select_from(notifications)).scalar_one()


def tls_version(connection: Connection) -> str:
    """Return the TLS version of this connection, or "" if it has no TLS."""
    if connection.dialect.name != "postgresql":
        return ""
    query = "SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    return connection.exec_driver_sql(query).scalar() or ""
