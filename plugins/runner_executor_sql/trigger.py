"""Starts a chain once for each row whose key is new."""

import asyncio
import os
import threading
from collections.abc import AsyncGenerator
from datetime import tzinfo
from typing import TypeAlias

from runner.sdk import Json, Parameters, Trigger, hookimpl, schema, show, to_json
from runner.sdk.polling import Item, PartialListingError, PollingTrigger
from runner_executor_sql.parameters import CONNECTION
from runner_executor_sql.session import Session
from runner_executor_sql.urls import check_url, database_url

Rows: TypeAlias = list[dict[str, Json]]

_BATCHES_AHEAD = 4


class SqlTrigger(PollingTrigger):
    """The `sql` trigger. See docs/reference/triggers/sources.md."""

    type = "sql"
    gives_way = True
    schema = schema.record(
        {
            "command": schema.text("A query. Each row's columns become the values of a run."),
            "key": {**schema.texts("The column or columns that tell rows apart."), "minItems": 1},
            **CONNECTION,
        },
        required=["url", "command", "key"],
    )

    def __init__(self, parameters: Parameters, zone: tzinfo) -> None:
        super().__init__(parameters, zone)
        check_url(parameters)
        key = parameters["key"]
        self._columns = [key] if isinstance(key, str) else key
        url = self._url = database_url(parameters)
        self.source = to_json([url.host, url.port, url.database, self._columns])

    def describe(self) -> str:
        return f"when a query gives a new {' and '.join(self._columns)}"

    async def items(self) -> AsyncGenerator[Item, None]:
        await asyncio.to_thread(self._check_file)
        keyless = 0
        batches = self._batches()
        try:
            async for rows in batches:
                self._check_columns(rows[0])
                for row in rows:
                    key = [row[column] for column in self._columns]
                    if any(part is not None for part in key):
                        yield Item(show(key[0]) if len(key) == 1 else to_json(key), row)
                    else:
                        keyless += 1
        finally:
            await batches.aclose()
        if keyless:
            raise PartialListingError(f"rows that start no run, as their key is null: {keyless}")

    def _check_file(self) -> None:
        """SQLite would make an empty database for a misspelt name."""
        url = self._url
        if url.get_backend_name() == "sqlite" and url.database and "uri" not in url.query:
            os.stat(url.database)

    def _check_columns(self, row: dict[str, Json]) -> None:
        for column in self._columns:
            if column not in row:
                raise ValueError(f"key: the query has no column {column}, only {', '.join(row)}")

    async def _batches(self) -> AsyncGenerator[Rows, None]:
        """Yield the rows as the session's thread reads them, which stays only a little ahead."""
        loop, room = asyncio.get_running_loop(), threading.Semaphore(_BATCHES_AHEAD)
        batches: asyncio.Queue[Rows | None] = asyncio.Queue()

        def take(rows: Rows) -> None:
            room.acquire()
            loop.call_soon_threadsafe(batches.put_nowait, rows)

        session = Session(self._url, self.parameters)
        query = asyncio.create_task(session.read(self.parameters["command"], take))
        query.add_done_callback(lambda _: batches.put_nowait(None))
        try:
            while rows := await batches.get():
                room.release()
                yield rows
            if error := query.result():
                raise ValueError(f"the query failed: {error.splitlines()[0]}")
        finally:
            query.cancel()
            room.release(2**16)
            await asyncio.wait([query])


@hookimpl
def runner_triggers() -> list[type[Trigger]]:
    return [SqlTrigger]
