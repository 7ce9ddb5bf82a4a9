"""Where a circuit's counters are kept."""

import threading
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

State: TypeAlias = dict[str, Any]


class Storage(Protocol):
    """Where the state of circuits is kept. `blocks` says whether a change may wait for I/O."""

    blocks: bool

    def change(self, name: str, change: Callable[[State], State]) -> tuple[State, State]:
        """Apply a pure function atomically, and return the state before and after."""

    def close(self) -> None: ...


class MemoryStorage:
    """Storage in this process's memory."""

    blocks = False

    def __init__(self) -> None:
        self._states: dict[str, State] = {}
        self._lock = threading.Lock()

    def change(self, name: str, change: Callable[[State], State]) -> tuple[State, State]:
        with self._lock:
            before = self._states.get(name, {})
            after = self._states[name] = change(before)
        return before, after

    def close(self) -> None:
        return


class DatabaseStorage:
    """Storage in the rows that a daemon on the same store uses for its circuits."""

    blocks = True

    def __init__(self, url: str) -> None:
        from runner.store.store import Store

        self._store = Store(url)

    def change(self, name: str, change: Callable[[State], State]) -> tuple[State, State]:
        from runner.store.queries.rule_state import swap

        return self._store.read_now(lambda connection: swap(connection, "circuit", name, change))

    def close(self) -> None:
        self._store.close()
