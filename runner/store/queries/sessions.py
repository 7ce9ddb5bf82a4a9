"""The three connections that a cluster node keeps on its event loop, each with its statements."""

from collections.abc import Callable, Iterable

from runner.store.db.postgres import CLOCK, INDEXES_ONLY, Postgres
from runner.store.db.postgres_session import Session

_BEAT = f"UPDATE nodes SET seen_at = {CLOCK} WHERE id = $1 RETURNING seen_at"
_LOCK = "SELECT pg_try_advisory_lock(hashtextextended($1, 0)) AS held"
_UNLOCK = "SELECT pg_advisory_unlock(hashtextextended($1, 0))"


class HeartbeatSession(Session):
    """Keeps a node's row fresh, and holds its advisory locks, which so go when the node does."""

    def __init__(self, postgres: Postgres, timeout: float, on_loss: Callable[[], None]) -> None:
        setup = f"SET synchronous_commit = off; SET idle_session_timeout = '{timeout:.0f}s'"
        super().__init__(postgres, setup, on_loss)

    async def beat(self, node_id: str) -> float | None:
        """Mark a node as seen, and return the database's time. None if the node has no row."""
        rows = await self.fetch(_BEAT, node_id)
        return rows[0]["seen_at"] if rows else None

    async def try_lock(self, name: str) -> bool:
        return bool((await self.fetch(_LOCK, name))[0]["held"])

    async def unlock(self, name: str) -> None:
        await self.fetch(_UNLOCK, name)


class ListeningSession(Session):
    """Receives what other nodes NOTIFY."""

    def __init__(
        self, postgres: Postgres, channels: Iterable[str], on_loss: Callable[[], None]
    ) -> None:
        super().__init__(postgres, "; ".join(f"LISTEN {one}" for one in channels), on_loss)

    async def connect(self) -> None:
        """Connect, or check that the connection still answers."""
        await self.fetch("SELECT")


class JobSession(Session):
    """Takes PGQueuer's jobs. If a crash undoes the pick or the end of one, it just comes again."""

    def __init__(self, postgres: Postgres) -> None:
        setup = "SET synchronous_commit = off; SET plan_cache_mode = force_generic_plan"
        super().__init__(postgres, f"{INDEXES_ONLY}; {setup}")
