"""Making the schema, and bringing an older one up to date."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, Engine, inspect, text

from runner.store.db.connect import StoreError, sqlite_file
from runner.store.tables import metadata

REVISIONS = ("0001", "0002", "0003")
"""Oldest first. Alembic takes long to import, so it is asked only when a store is behind."""

_BREAKING = {"0003"}
"""Revisions with which a node of an earlier release would misread runs, so it must stop first."""
_MIGRATIONS = Path(__file__).with_name("migrations")
_MIGRATION_LOCK = 0x72756E6E6572


def revision_of(connection: Connection) -> str | None:
    """Raises `StoreError` for a store from a newer release."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    if revision not in REVISIONS:
        raise StoreError(
            f"the store has format {revision}, from a newer release of runner: upgrade runner"
        )
    return str(revision)


def current_revision(engine: Engine) -> str | None:
    with engine.connect() as connection:
        return revision_of(connection)


def migrate(engine: Engine) -> str | None:
    """Create or upgrade the schema, all or nothing. Returns the revision that it had."""
    with engine.connect() as connection, _alone(connection):
        found = revision_of(connection)
        if found is None:
            _create(connection)
        elif found != REVISIONS[-1]:
            if _BREAKING.intersection(REVISIONS[REVISIONS.index(found) + 1 :]):
                _refuse_if_in_use(connection)
            upgrade(connection)
        return found


def _refuse_if_in_use(connection: Connection) -> None:
    file = sqlite_file(connection.engine.url)
    listed = connection.exec_driver_sql("SELECT id, pid, host FROM nodes").all()
    for node_id, pid, host in listed:
        if _has_pipe(file, node_id) if file else _has_session(connection, node_id):
            raise StoreError(
                f"the store must be upgraded, but an earlier release still works on it"
                f" (pid {pid} on {host}): stop all its nodes first"
            )


def _has_pipe(file: Path, node_id: str) -> bool:
    """Return whether a node holds its named pipe open, as it does for as long as it lives."""
    try:
        os.close(os.open(f"{file}-nodes/{node_id}", os.O_WRONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


def _has_session(connection: Connection, node_id: str) -> bool:
    query = text("SELECT 1 FROM pg_stat_activity WHERE position(:id IN application_name) > 0")
    return connection.scalar(query, {"id": node_id}) is not None


def upgrade(connection: Connection, revision: str = "head") -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, revision)


def _create(connection: Connection) -> None:
    metadata.create_all(connection, checkfirst=False)
    connection.exec_driver_sql(
        "CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)"
    )
    connection.exec_driver_sql(f"INSERT INTO alembic_version VALUES ('{REVISIONS[-1]}')")


@contextmanager
def _alone(connection: Connection) -> Iterator[None]:
    execute, file = connection.exec_driver_sql, sqlite_file(connection.engine.url)
    if file is None:
        execute("BEGIN; SET LOCAL lock_timeout = 0")
        execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        execute(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
    else:
        # Switching to WAL fails at once, with no wait, if another process is doing the same.
        with file.with_name(f"{file.name}-setup.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            execute("PRAGMA auto_vacuum = INCREMENTAL")
            execute("PRAGMA journal_mode = WAL")
        execute("BEGIN IMMEDIATE")
    try:
        yield
    except BaseException:
        connection.invalidate()
        raise
    execute("COMMIT")
