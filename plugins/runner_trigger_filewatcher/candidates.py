"""The queue of paths that may have changed, each waiting for its next check."""

import heapq
import itertools
import math
from dataclasses import dataclass

from runner.sdk.helpers.files import Stamp


@dataclass(slots=True)
class Candidate:
    """A path that may have changed, with what events and earlier checks told of it."""

    path: str
    stamp: Stamp | None = None
    quiet_at: float | None = None
    """When it will have settled if its stamp holds. None before the first check."""
    is_placed: bool = False
    was_replaced: bool = False
    was_written: bool = False
    """False only if events tell all that was done to it, and none was a write."""
    marker: tuple[Stamp, float] | None = None
    """Its marker's stamp, and when that will have settled."""
    nonce: int = 0
    """Keeps apart two events that left the file's stamp as it was."""
    backoff: float = 0.005
    """How long to wait before asking again whether its writer is done."""
    heap_key: tuple[float, int] | None = None


class Candidates:
    """A queue of candidates by due time. Those due together keep the order that they came in."""

    def __init__(self) -> None:
        self._by_path: dict[str, Candidate] = {}
        self._heap: list[tuple[tuple[float, int], str]] = []
        self._count = itertools.count()

    def paths(self) -> list[str]:
        return list(self._by_path)

    def find(self, path: str) -> Candidate | None:
        return self._by_path.get(path)

    def schedule(self, path: str, when: float) -> Candidate:
        """Have a path checked at `when`, unless it is due sooner. Returns its candidate."""
        candidate = self._by_path.get(path) or self._by_path.setdefault(path, Candidate(path))
        if candidate.heap_key is None or when < candidate.heap_key[0]:
            candidate.heap_key = when, next(self._count)
            heapq.heappush(self._heap, (candidate.heap_key, path))
        return candidate

    def drop(self, path: str) -> None:
        del self._by_path[path]

    def next_due_at(self) -> float:
        while self._heap:
            key, path = self._heap[0]
            if (candidate := self._by_path.get(path)) and candidate.heap_key == key:
                return key[0]
            heapq.heappop(self._heap)
        return math.inf

    def take_due(self, now: float, limit: int) -> list[Candidate]:
        due: list[Candidate] = []
        while len(due) < limit and self.next_due_at() <= now:
            due.append(self._by_path[heapq.heappop(self._heap)[1]])
            due[-1].heap_key = None
        return due
