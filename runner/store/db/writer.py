"""The one writer. It commits all the work that is waiting together."""

import asyncio
import contextlib
import logging
import queue
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError

from runner.store.db.connect import BUSY_TIMEOUT, StoreError, first_line
from runner.store.db.contention import Contention
from runner.store.db.transaction import AttemptKey, Transaction

if TYPE_CHECKING:
    from runner.store.db.postgres import Postgres
    from runner.store.db.postgres_script import Script

log = logging.getLogger("runner.store")

_MAX_BATCH = 256
_MAX_TURNS_GATHERING = 6
_CONFLICT_STATES = ("40001", "40P01", "55P03")  # serialisation, deadlock, lock timeout
_CONFLICT_SECONDS = 10.0
_TRIES_TOGETHER = 3
_FIRST_LOCK_TIMEOUT = 0.05
_MAX_COMMIT_ON_LOOP = 0.002
"""While commits take longer on average, the event loop does not wait for them."""


@dataclass(slots=True)
class Write:
    """One caller's work, waiting for a transaction."""

    work: Callable[[Transaction], Any]
    future: "asyncio.Future[Any]"
    locks: tuple[str, ...]
    attempt: AttemptKey | None
    is_brief: bool


class Writer:
    """Owns the write connection, and the thread that uses it.

    Going to the thread and back costs more than a brief transaction on a fast local disk. So the
    event loop does such a transaction itself, if the thread is idle and the database is not locked.
    """

    def __init__(
        self,
        engine: Engine,
        postgres: "Postgres | None",
        loop: asyncio.AbstractEventLoop,
        on_doubt: Callable[[], None],
        check_files: Callable[[], None],
    ) -> None:
        self.is_failing = False
        self._engine = engine
        self._loop = loop
        self._postgres = postgres
        self._driver = engine.dialect.loaded_dbapi
        self._on_doubt = on_doubt
        self._check_files = check_files
        self._writes: queue.SimpleQueue[Write | None] = queue.SimpleQueue()
        self._gathered: list[Write] = []
        self._with_thread = 0
        """The writes that the thread has been given, and whose callers have no answer yet."""
        self._commit_seconds = 0.0
        """A moving average."""
        self._waits_for_lock = True
        self._connection: Connection | None = None
        self._cursor: Any = None
        self._script: Script
        self._contention = Contention()
        self._thread = threading.Thread(target=self._serve, name="store", daemon=True)
        self._thread.start()

    def submit(self, write: Write) -> None:
        self._gathered.append(write)
        if len(self._gathered) == 1:
            self._loop.call_soon(self._gather, 0, _MAX_TURNS_GATHERING)

    def _gather(self, before: int, turns: int) -> None:
        """Wait for a turn of the loop that adds no write: a transaction costs far more than one."""
        if turns and len(self._gathered) > before:
            self._loop.call_soon(self._gather, len(self._gathered), turns - 1)
            return
        batch, self._gathered = self._gathered, []
        if batch and self._suits_loop(batch):
            try:
                self._wait_for_lock(False)
                transaction, results = self._transact(batch, 1)
            except Exception:  # the thread meets it again, and knows what to do
                pass
            else:
                _deliver(transaction.after_commit, batch, results)
                return
        self._hand_over(batch)

    def _suits_loop(self, batch: list[Write]) -> bool:
        return (
            not (self._with_thread or self._postgres or self._connection is None)
            and self._commit_seconds < _MAX_COMMIT_ON_LOOP
            and len(batch) <= _MAX_BATCH
            and all(write.is_brief for write in batch)
        )

    def _wait_for_lock(self, waits: bool) -> None:
        """Set whether SQLite waits while another process writes, or fails at once."""
        if waits != self._waits_for_lock and self._connection is not None:
            self._cursor.execute(f"PRAGMA busy_timeout = {1000 * BUSY_TIMEOUT * waits}")
        self._waits_for_lock = waits

    def _hand_over(self, batch: list[Write]) -> None:
        self._with_thread += len(batch)
        for write in batch:
            self._writes.put(write)

    def _hand_back(self, answer: Callable[[], None], count: int) -> None:
        """Answer callers from the thread. Only then may the loop write, or effects would swap."""

        def on_loop() -> None:
            self._with_thread -= count
            answer()

        self._loop.call_soon_threadsafe(on_loop)

    def stop(self) -> None:
        """Finish what is waiting."""
        self._hand_over(self._gathered)
        self._gathered = []
        self._writes.put(None)
        self._thread.join()

    def _serve(self) -> None:
        while first := self._writes.get():
            waiting = [first]
            while waiting:
                waiting += self._waiting(_MAX_BATCH - len(waiting))
                batches, waiting = self._contention.split(waiting)
                for batch in batches:
                    self._commit(batch, time.monotonic() + _CONFLICT_SECONDS)
        self._disconnect()

    def _waiting(self, most: int) -> list[Write]:
        writes: list[Write] = []
        while len(writes) < most and not self._writes.empty():
            if (write := self._writes.get()) is None:
                self._writes.put(None)
                break
            writes.append(write)
        return writes

    def _commit(self, batch: list[Write], deadline: float, tries: int = 1) -> None:
        try:
            self._wait_for_lock(True)
            transaction, results = self._transact(batch, tries)
        except Exception as raised:
            error: Any = raised.orig if isinstance(raised, DBAPIError) else raised
            is_conflict = getattr(error, "sqlstate", None) in _CONFLICT_STATES
            may_retry = is_conflict and time.monotonic() < deadline
            is_outage = isinstance(
                error, self._driver.OperationalError | self._driver.InterfaceError
            )
            if may_retry and (len(batch) == 1 or tries < _TRIES_TOGETHER):
                time.sleep(random.uniform(0, 0.005 * tries))
                self._commit(batch, deadline, tries + 1)
            elif is_outage and not may_retry:
                if self._connection is None:  # each further batch would wait as long to connect
                    batch = batch + self._waiting(self._writes.qsize())
                self._disconnect()
                self._fail(batch, StoreError(f"the store cannot be written: {first_line(error)}"))
            elif len(batch) > 1:  # so that one caller's fault fails no other
                for write in batch:
                    self._commit([write], deadline)
            elif isinstance(error, self._driver.Error):
                self._disconnect()
                self._fail(batch, StoreError(f"the store refused a write: {first_line(error)}"))
            else:
                self._fail(batch, error)
        else:
            self._hand_back(partial(_deliver, transaction.after_commit, batch, results), len(batch))

    def _transact(self, batch: list[Write], tries: int) -> tuple[Transaction, list[Any]]:
        self._check_files()
        transaction, is_committing = self._begin(batch, tries), False
        changes_before = self._changes()
        try:
            results = [write.work(transaction) for write in batch]
            for finish in transaction.before_commit:
                finish()
            is_committing = True
            transaction.commit()
        except BaseException:
            self._roll_back()
            for undo in reversed(transaction.after_rollback):
                undo()
            if is_committing and self._postgres and self._cursor.connection.broken:
                self._loop.call_soon_threadsafe(self._on_doubt)
            raise
        # SQLite commits an empty transaction at once, even on a full disk.
        if self._postgres or self._changes() != changes_before:
            self.is_failing = False
            self._commit_seconds += (transaction.commit_seconds - self._commit_seconds) / 8
        return transaction, results

    def _changes(self) -> int:
        return 0 if self._postgres else int(self._cursor.connection.total_changes)

    def _begin(self, batch: list[Write], tries: int) -> Transaction:
        is_reused = self._connection is not None
        if self._connection is None:
            self._connection = self._engine.connect()
            self._cursor = self._connection.connection.cursor()
            if self._postgres:
                self._script = self._postgres.prepare_to_write(self._cursor)
        if self._postgres is None:
            self._cursor.execute("BEGIN IMMEDIATE")
            return Transaction(self._connection, self._cursor, time.time())
        from runner.store.db.postgres_transaction import PostgresTransaction

        chains = {chain for write in batch for chain in write.locks if chain}
        try:
            transaction = PostgresTransaction(
                self._connection,
                self._cursor,
                self._script,
                chains,
                [write.attempt for write in batch if write.attempt],
                lock_timeout=_FIRST_LOCK_TIMEOUT * tries,
                callers=len(batch),
            )
        except self._driver.Error:
            if is_reused and self._cursor.connection.broken:  # while idle, as by a restart
                self._disconnect()
                return self._begin(batch, tries)
            self._roll_back()
            raise
        self._postgres.set_clock(transaction.now)
        self._contention.note(chains, transaction.lock_wait)
        return transaction

    def _roll_back(self) -> None:
        with contextlib.suppress(self._driver.Error):
            if self._postgres:
                self._script.roll_back()
            else:
                self._cursor.execute("ROLLBACK")

    def _fail(self, batch: list[Write], error: BaseException) -> None:
        self.is_failing |= isinstance(error, StoreError)

        def fail() -> None:
            for write in batch:
                if not write.future.done():
                    write.future.set_exception(error)

        self._hand_back(fail, len(batch))

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.invalidate()
            self._connection.close()
            self._connection = None


def _deliver(effects: list[Callable[[], object]], batch: list[Write], results: list[Any]) -> None:
    for effect in effects:
        try:
            effect()
        except Exception:
            log.exception("a step after a commit failed")
    for write, result in zip(batch, results, strict=True):
        if not write.future.done():
            write.future.set_result(result)
