"""The latest shared value of each name, from any run. A value is loaded only when it is used."""

import json
import threading
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, TypeAlias

from runner.engine.run_state import RunState
from runner.expressions.values import Json
from runner.plan.model import Process
from runner.plan.values.reads import after_attempt, values_read, with_starts
from runner.store.db.transaction import Transaction
from runner.store.queries import shared_values
from runner.store.queries.shared_values import SharedRow

ReadNow: TypeAlias = Callable[[Callable[[Any], SharedRow | None]], SharedRow | None]
"""`Store.read_now`."""

_MAX_BYTES_KEPT = 32 * 2**20
_MIN_NAMES_TO_RELIST = 1000


class Latest(Protocol):
    """The latest shared values, in stored form."""

    def __contains__(self, name: str, /) -> bool: ...

    def get(self, name: str, /) -> Json: ...


class LatestInStore:
    """The latest shared values for a thread that may block, outside any transaction."""

    def __init__(self, read_now: ReadNow) -> None:
        self._read_now = read_now
        self._found: dict[str, Json] = {}

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def get(self, name: str) -> Json:
        if name not in self._found:
            row = self._read_now(partial(shared_values.read, name=name))
            self._found[name] = row and json.loads(row.value)
        return self._found[name]


class LatestCache:
    """The engine's copy: every name, and the values that were used last.

    Expressions are also evaluated after the commit, so `load` fetches ahead the values that they
    name. One that only a computed name or a template reads costs a blocking query by key.
    """

    def __init__(self, read_now: ReadNow | None = None) -> None:
        self.version = 0
        self._read_now = read_now
        self._versions: dict[str, int] = {}
        self._relist_at = _MIN_NAMES_TO_RELIST
        self._rows: OrderedDict[str, SharedRow] = OrderedDict()
        self._bytes = 0
        self._keeping = threading.Lock()
        self._thread = threading.local()

    def enter(self, tx: Transaction) -> None:
        """Read through this transaction, on this thread, until it commits."""
        if getattr(self._thread, "tx", None) is not tx:
            self._thread.tx = tx
            tx.after_commit.insert(0, partial(setattr, self._thread, "tx", None))

    def catch_up(self, tx: Transaction) -> None:
        """Learn which names have been set since the last time."""
        if len(self._versions) > self._relist_at:  # to forget those that have been pruned
            self._versions = changed = shared_values.versions_after(tx, 0)
            self._relist_at = 2 * len(changed) + _MIN_NAMES_TO_RELIST
        else:
            changed = shared_values.versions_after(tx, self.version)
            self._versions |= changed
        self.version = max(self.version, *changed.values(), 0)

    def __contains__(self, name: str) -> bool:
        return name in self._versions

    def load(self, run: RunState, process: Process) -> None:
        """Fetch the values that a process names, and that its run has not shared itself."""
        if self._versions:
            read = values_read(
                [process.parameters, after_attempt(process), run.chain.custom_values]
            )
            for name in with_starts(read) - run.shared.keys():
                self._row(name)

    def get(self, name: str) -> Json:
        row = self._row(name)
        return row and json.loads(row.value)

    def _row(self, name: str) -> SharedRow | None:
        if (version := self._versions.get(name)) is None:
            return None
        row = self._rows.get(name)
        if row is None or row.version < version:
            row = self._read(name)
        if row:
            self._keep(name, row)
        return row

    def _read(self, name: str) -> SharedRow | None:
        if tx := getattr(self._thread, "tx", None):
            return shared_values.by_name(tx, name)
        return self._read_now(partial(shared_values.read, name=name)) if self._read_now else None

    def _keep(self, name: str, row: SharedRow) -> None:
        with self._keeping:
            before = self._rows.pop(name, None)
            self._rows[name] = row
            self._bytes += len(row.value) - (len(before.value) if before else 0)
            while self._bytes > _MAX_BYTES_KEPT and len(self._rows) > 1:
                self._bytes -= len(self._rows.popitem(last=False)[1].value)
