"""Paths that may have changed, each waiting for its next look."""

import heapq
import itertools
import math
from dataclasses import dataclass

from runner.sdk.helpers.files import Stamp


@dataclass(slots=True)
class Candidate:
    path: str
    stamp: Stamp | None = None
    quiet_at: float | None = None
    """When it will have settled if its stamp holds. None before the first look."""
    is_placed: bool = False
    was_replaced: bool = False
    was_written: bool = False
    """False only if events tell all that was done to it, and none was a write."""
    marker: tuple[Stamp, float] | None = None
    """Its marker's stamp, and when that will have settled."""
    occasion: int = 0
    """Keeps apart two events that left the file's stamp as it was."""
    patience: float = 0.005
    """How long to wait before asking again whether its writer is done."""
    turn: tuple[float, int] | None = None


class Candidates:
    """Those due at the same time come out in the order in which they were put in."""

    def __init__(self) -> None:
        self._by_path: dict[str, Candidate] = {}
        self._turns: list[tuple[tuple[float, int], str]] = []
        self._count = itertools.count()

    def paths(self) -> list[str]:
        return list(self._by_path)

    def find(self, path: str) -> Candidate | None:
        return self._by_path.get(path)

    def look_at(self, path: str, when: float) -> Candidate:
        """Have it looked at then, unless its turn comes sooner."""
        candidate = self._by_path.get(path) or self._by_path.setdefault(path, Candidate(path))
        if candidate.turn is None or when < candidate.turn[0]:
            candidate.turn = when, next(self._count)
            heapq.heappush(self._turns, (candidate.turn, path))
        return candidate

    def drop(self, path: str) -> None:
        del self._by_path[path]

    def next_turn(self) -> float:
        while self._turns:
            turn, path = self._turns[0]
            if (candidate := self._by_path.get(path)) and candidate.turn == turn:
                return turn[0]
            heapq.heappop(self._turns)
        return math.inf

    def take_due(self, now: float, most: int) -> list[Candidate]:
        due: list[Candidate] = []
        while len(due) < most and self.next_turn() <= now:
            due.append(self._by_path[heapq.heappop(self._turns)[1]])
            due[-1].turn = None
        return due
