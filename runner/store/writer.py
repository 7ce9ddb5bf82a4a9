"""The one thread that writes. It commits all the work that is waiting together."""

import asyncio
import contextlib
import logging
import queue
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError

from runner.store.connecting import StoreError
from runner.store.transaction import Transaction

log = logging.getLogger("runner.store")

_LARGEST_BATCH = 256
_CONFLICT_STATES = ("40001", "40P01", "55P03")  # serialisation, deadlock, lock timeout
_CONFLICT_TRIES = 20


@dataclass(slots=True)
class Job:
    work: Callable[[Transaction], Any]
    future: "asyncio.Future[Any]"
    lock: str


class Writer:
    def __init__(self, engine: Engine, loop: asyncio.AbstractEventLoop) -> None:
        self._engine = engine
        self._loop = loop
        self._is_sqlite = engine.dialect.name == "sqlite"
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._connection: Connection | None = None
        self._cursor: Any = None
        self._thread = threading.Thread(target=self._serve, name="store", daemon=True)
        self._thread.start()

    def submit(self, job: Job) -> None:
        self._jobs.put(job)

    def stop(self) -> None:
        """Finish what is waiting."""
        self._jobs.put(None)
        self._thread.join()

    def _serve(self) -> None:
        while first := self._jobs.get():
            batch = [first]
            while len(batch) < _LARGEST_BATCH and not self._jobs.empty():
                if (job := self._jobs.get()) is None:
                    self._jobs.put(None)
                    break
                batch.append(job)
            if not self._is_sqlite:
                batch.sort(key=lambda job: job.lock)  # nodes that lock in one order cannot deadlock
            self._commit(batch)
        self._disconnect()

    def _commit(self, batch: list[Job], tries: int = 1) -> None:
        try:
            transaction, results = self._transact(batch)
        except Exception as raised:
            error: Any = raised.orig if isinstance(raised, DBAPIError) else raised
            driver = self._engine.dialect.loaded_dbapi
            is_conflict = getattr(error, "sqlstate", None) in _CONFLICT_STATES
            is_outage = isinstance(error, driver.OperationalError | driver.InterfaceError)
            if is_outage and not is_conflict:
                self._disconnect()
                self._fail(batch, StoreError(f"the store cannot be written: {_brief(error)}"))
            elif len(batch) > 1:  # so that one caller's fault fails no other
                for job in batch:
                    self._commit([job])
            elif is_conflict and tries < _CONFLICT_TRIES:
                time.sleep(random.uniform(0, 0.005 * tries))
                self._commit(batch, tries + 1)
            elif isinstance(error, driver.Error):
                self._disconnect()
                self._fail(batch, StoreError(f"the store refused a write: {_brief(error)}"))
            else:
                self._fail(batch, error)
        else:
            self._loop.call_soon_threadsafe(_deliver, transaction.after_commit, batch, results)

    def _transact(self, batch: list[Job]) -> tuple[Transaction, list[Any]]:
        if self._connection is None:
            self._connection = self._engine.connect()
            self._cursor = self._connection.connection.cursor()
        self._cursor.execute("BEGIN IMMEDIATE" if self._is_sqlite else "BEGIN")
        transaction = Transaction(self._connection, self._cursor)
        try:
            results = [job.work(transaction) for job in batch]
            for finish in transaction.before_commit:
                finish()
            transaction.flush()
            self._cursor.execute("COMMIT")
        except BaseException:
            with contextlib.suppress(self._engine.dialect.loaded_dbapi.Error):
                self._cursor.execute("ROLLBACK")
            for undo in reversed(transaction.after_rollback):
                undo()
            raise
        return transaction, results

    def _fail(self, batch: list[Job], error: BaseException) -> None:
        def fail() -> None:
            for job in batch:
                if not job.future.done():
                    job.future.set_exception(error)

        self._loop.call_soon_threadsafe(fail)

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.invalidate()
            self._connection.close()
            self._connection = None


def _deliver(effects: list[Callable[[], object]], batch: list[Job], results: list[Any]) -> None:
    for effect in effects:
        try:
            effect()
        except Exception:
            log.exception("a step after a commit failed")
    for job, result in zip(batch, results, strict=True):
        if not job.future.done():
            job.future.set_result(result)


def _brief(error: BaseException) -> str:
    return str(error).partition("\n")[0]
