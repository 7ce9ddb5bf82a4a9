"""Sharing slots between chains, so that a wide one makes no other wait for its whole backlog."""

import heapq
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

T = TypeVar("T", bound=tuple[Any, ...])

LAST_TURN = 2**31 - 1


class Backlogs(Generic[T]):
    """What waits for a slot, by chain. Within a chain, the least item is first."""

    def __init__(self) -> None:
        self._heaps: OrderedDict[str, list[T]] = OrderedDict()
        """The chain that has waited longest for a slot is first."""
        self._size = 0

    def __bool__(self) -> bool:
        return self._size > 0

    def clear(self) -> None:
        """Drop the items. Each chain keeps its turn, for when its items are added again."""
        self._heaps, self._size = OrderedDict((chain, []) for chain in self._heaps), 0

    def add(self, chain: str, item: T) -> None:
        heapq.heappush(self._heaps.setdefault(chain, []), item)
        self._size += 1

    def take(self, held: Mapping[str, int]) -> tuple[str, T]:
        """The next item of the chain that has `held` the fewest slots. Equals take turns."""
        while not self._heaps[chain := self._next_chain(held)]:
            del self._heaps[chain]
        item = heapq.heappop(self._heaps[chain])
        self._size -= 1
        if self._heaps[chain]:
            self._heaps.move_to_end(chain)
        else:
            del self._heaps[chain]
        return chain, item

    def _next_chain(self, held: Mapping[str, int]) -> str:
        chain = next((one for one in self._heaps if not held.get(one)), None)
        return min(self._heaps, key=held.__getitem__) if chain is None else chain


def next_turn(first: int | None, own_last: int | None) -> int:
    """The turn of a new item in a shared queue, which is served by turn and then by arrival.

    `first` is the earliest turn that waits, and `own_last` the latest of the item's chain. A
    backlog takes every second turn, so a newcomer follows one item of each. No item joins the turn
    that is being served, so every turn comes.
    """
    if first is None:
        return 0
    return min(first + 1 if own_last is None else own_last + 2, LAST_TURN)


def may_keep_slot(chain: str, held: Mapping[str, int]) -> bool:
    """Whether a chain may take a slot that others wait for: it would still not hold the most."""
    return held.get(chain, 0) + 1 < max(held.values(), default=0)
