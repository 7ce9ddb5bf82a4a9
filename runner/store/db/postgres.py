"""What only PostgreSQL needs: limits on every wait, and the database's clock."""

import contextlib
import os
import socket
import time
from typing import Any
from weakref import WeakSet

import psycopg
from sqlalchemy import URL, create_engine, event

from runner.store.db.connect import StoreError
from runner.store.db.postgres_script import Script

_CONNECTION_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "20000",
    "client_encoding": "UTF8",
}
_ENCODINGS = ("UTF8", "SQL_ASCII")
"""SQL_ASCII keeps any bytes as they come."""
_POOLER_TRIES = 5
LOCK_WAIT_SECONDS = 10
SESSION_SETTINGS = (
    f"SET lock_timeout = '{LOCK_WAIT_SECONDS}s';"
    # A node that freezes in a transaction would otherwise keep its locks.
    "SET idle_in_transaction_session_timeout = '5s';"
    "SET default_transaction_isolation = 'read committed';"
    "SET standard_conforming_strings = on;"  # or the driver misquotes bytes in an array
    "SET jit = off"
)
INDEXES_ONLY = "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off"
"""For prepared statements, whose plan is kept: one made for a nearly empty table must not scan."""
CLOCK = "extract(epoch FROM clock_timestamp())::float8"


class Postgres:
    """One process's connections to the database."""

    def __init__(self, url: URL) -> None:
        self.engine = create_engine(
            url.set(query={**_CONNECTION_DEFAULTS, **url.query}),
            isolation_level="AUTOCOMMIT",
            pool_pre_ping=True,
            pool_size=3,
            max_overflow=3,
            pool_timeout=LOCK_WAIT_SECONDS,
        )
        self._name = "runner"
        self._clock_offset = 0.0
        self._is_checked = False
        self._connections: WeakSet[psycopg.Connection[Any]] = WeakSet()
        event.listen(self.engine, "do_connect", self._connect)

    @property
    def parameters(self) -> dict[str, Any]:
        """For `psycopg.connect`."""
        _, from_url = self.engine.dialect.create_connect_args(self.engine.url)
        return {**from_url, "application_name": self._name, "autocommit": True}

    def sign(self, name: str) -> None:
        """Name the connections that are made from now on, as `pg_stat_activity` shows them."""
        self._name = name
        self.engine.dispose()

    def now(self) -> float:
        """The database's clock. It may be behind by the time that a reply takes, never ahead."""
        return time.time() + self._clock_offset

    def set_clock(self, database_time: float) -> None:
        self._clock_offset = database_time - time.time()

    def prepare_to_write(self, cursor: Any) -> Script:
        cursor.execute(INDEXES_ONLY)
        return Script(cursor)

    def hang_up(self) -> None:
        """Fail whatever waits for a database that no longer answers."""
        for connection in list(self._connections):
            hang_up(connection)

    def _connect(self, *_: object) -> "psycopg.Connection[Any]":
        connection = psycopg.connect(**self.parameters)
        self._connections.add(connection)
        try:
            if not self._is_checked:  # before any SET, which a pooler would pass on to others
                self._check_server(connection)
                self._is_checked = True
            connection.execute(SESSION_SETTINGS)
        except BaseException:
            connection.close()
            raise
        return connection

    def _check_server(self, connection: "psycopg.Connection[Any]") -> None:
        encoding = connection.info.parameter_status("server_encoding")
        if encoding not in _ENCODINGS:
            raise StoreError(
                f"the store's database has the encoding {encoding}, which cannot hold all text:"
                " use one made with `createdb --encoding UTF8 --template template0`"
            )
        if not self._keeps_its_session(connection):
            raise StoreError(
                "the store is behind a pooler in transaction mode, but runner's locks and"
                " notifications need a session: connect directly, or use session mode"
            )

    def _keeps_its_session(self, connection: "psycopg.Connection[Any]") -> bool:
        own = _backend_of(connection)
        if own == connection.info.backend_pid:  # a pooler makes that number up
            return True
        # Its backend is idle now, so such a pooler lends it to another, or gives us the next one.
        with psycopg.connect(**self.parameters) as other:
            for _ in range(_POOLER_TRIES):
                if _backend_of(other) == own or _backend_of(connection) != own:
                    return False
        return True


def _backend_of(connection: "psycopg.Connection[Any]") -> int:
    ((pid,),) = connection.execute("SELECT pg_backend_pid()", prepare=False)
    return int(pid)


def hang_up(connection: "psycopg.BaseConnection[Any]") -> None:
    """Unlike closing it, this is safe while another thread or task is using the connection."""
    with (
        contextlib.suppress(OSError, psycopg.Error),
        socket.socket(fileno=os.dup(connection.fileno())) as line,
    ):
        line.shutdown(socket.SHUT_RDWR)
