"""The rules by which chains share slots."""

import heapq
import itertools
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from runner.rules.turns import Backlogs, may_keep_slot, next_turn

CHAINS = st.sampled_from("ABCD")
SCRIPTS = st.lists(st.none() | st.tuples(CHAINS, st.integers(1, 20)), max_size=60)
"""None serves one item. Any other step adds so many items to a chain."""


@given(st.lists(st.tuples(CHAINS, st.integers()), min_size=1), st.lists(CHAINS).map(Counter))
def test_a_slot_goes_to_the_least_item_of_a_chain_that_holds_fewest(items, held):
    backlogs = Backlogs()
    for chain, item in items:
        backlogs.add(chain, (item,))
    while backlogs:
        chain, (item,) = backlogs.take(held)
        assert held[chain] == min(held[other] for other, _ in items)
        assert item == min(one for other, one in items if other == chain)
        items.remove((chain, item))
        held[chain] += 1
    assert not items


class SharedQueue:
    """Serves as PGQueuer does, with the calls of `Backlogs`."""

    def __init__(self):
        self.heap = []

    def add(self, chain, item):
        turns = [turn for turn, _, owner in self.heap if owner == chain]
        first = self.heap[0][0] if self.heap else None
        heapq.heappush(self.heap, (next_turn(first, max(turns, default=None)), item, chain))

    def take(self, held):
        _, item, chain = heapq.heappop(self.heap)
        return chain, item


@given(st.sampled_from([Backlogs, SharedQueue]), SCRIPTS)
def test_a_waiting_chain_is_hardly_passed_and_keeps_its_order(kind, script):
    queue, arrivals = kind(), itertools.count()
    waiting, passed_by = {chain: [] for chain in "ABCD"}, {chain: Counter() for chain in "ABCD"}
    for step in script:
        if step:
            for _ in range(step[1]):
                waiting[step[0]].append(item := (next(arrivals),))
                queue.add(step[0], item)
        elif any(waiting.values()):
            chain, item = queue.take({})
            assert item == waiting[chain].pop(0)
            passed_by[chain].clear()
            for other in (one for one in waiting if waiting[one] and one != chain):
                passed_by[other][chain] += 1
                # A chain whose backlog ran out comes back as a newcomer, half a round later.
                assert passed_by[other][chain] <= (1 if kind is Backlogs else 2)


@given(st.lists(CHAINS, min_size=1).map(Counter))
def test_a_chain_that_holds_most_gives_up_the_slot_that_it_frees(held):
    chain = max(held, key=held.get)
    assert not may_keep_slot(chain, held - Counter(chain))
    assert may_keep_slot("NEW", held) == (held[chain] > 1)
