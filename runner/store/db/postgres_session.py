"""A connection for the event loop. It is made when needed, and never waits for long."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from typing import Any

import psycopg
from psycopg.rows import dict_row

from runner.store.db.connect import StoreError, first_line
from runner.store.db.postgres import SESSION_SETTINGS, Postgres, hang_up

_REPLY_SECONDS = 8.0


class Session:
    """An asyncio connection. After a `StoreError`, the next call tries a new one."""

    def __init__(
        self, postgres: Postgres, setup: str, on_loss: Callable[[], None] = lambda: None
    ) -> None:
        self._postgres = postgres
        self._setup = f"{SESSION_SETTINGS}; {setup}"
        self._on_loss = on_loss
        self._connection: psycopg.AsyncConnection[Any] | None = None
        self._turn = asyncio.Lock()

    @property
    def is_connected(self) -> bool:
        return self._connection is not None

    async def fetch(self, query: str, *arguments: object) -> list[dict[str, Any]]:
        """Run a statement with `$1` parameters. Cancelling the caller does not cut it short."""
        task = asyncio.create_task(self._fetch(query, arguments))
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(task)

    async def listen(self, hear: Callable[[str], None], seconds: float) -> None:
        """Pass on the notifications that arrive for so long. Call `fetch` first, which connects."""
        assert self._connection
        try:
            async with aclosing(self._connection.notifies(timeout=seconds)) as notifications:
                async for notification in notifications:
                    hear(notification.payload)
        except psycopg.Error as error:
            raise await self._lose(error) from None

    async def close(self) -> None:
        if connection := self._connection:
            self._connection = None
            if self._turn.locked():
                hang_up(connection)
            async with self._turn:
                await connection.close()

    async def _fetch(self, query: str, arguments: tuple[object, ...]) -> list[dict[str, Any]]:
        async with self._turn:
            try:
                if self._connection is None:
                    self._connection = await psycopg.AsyncConnection.connect(
                        **self._postgres.parameters,
                        cursor_factory=psycopg.AsyncRawCursor,
                        row_factory=dict_row,
                    )
                    await _execute(self._connection, self._setup, ())
                assert self._connection
                return await _execute(self._connection, query, arguments)
            except psycopg.Error as error:
                raise await self._lose(error) from None

    async def _lose(self, error: psycopg.Error) -> StoreError:
        if connection := self._connection:
            self._connection = None
            await connection.close()
            self._on_loss()
        return StoreError(f"the store cannot be used: {first_line(error)}")


async def _execute(
    connection: "psycopg.AsyncConnection[Any]", query: str, arguments: tuple[object, ...]
) -> list[dict[str, Any]]:
    # Cancelling would ask the server to stop, and so wait for it again.
    deadline = asyncio.get_running_loop().call_later(_REPLY_SECONDS, hang_up, connection)
    try:
        cursor = await connection.execute(query, arguments or None)
        return await cursor.fetchall() if cursor.rownumber is not None else []
    finally:
        deadline.cancel()
