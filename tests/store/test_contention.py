"""The order of work while another node holds a chain's lock."""

from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from runner.store.db.contention import Contention


@given(st.lists(st.lists(st.sampled_from(["WIDE", "A", "B"]), max_size=2), min_size=1))
def test_work_is_all_done_and_keeps_its_order_within_each_chain(locks):
    asked = [SimpleNamespace(number=n, locks=tuple(one)) for n, one in enumerate(locks)]
    contention, waiting, done = Contention(), asked, []
    while waiting:
        contention.note({"WIDE"}, 1)
        batches, waiting = contention.split(waiting)
        done += [work for batch in batches for work in batch]
    assert sorted(work.number for work in done) == list(range(len(asked)))
    for chain in ("WIDE", "A", "B"):
        own = [work for work in asked if chain in work.locks or not work.locks]
        assert [work for work in done if work in own] == own


def test_another_chain_goes_first_only_after_a_wait():
    waiting = [SimpleNamespace(locks=(chain,)) for chain in [*["WIDE"] * 100, "OTHER"]]
    contention = Contention()
    contention.note({"WIDE"}, 0)
    assert contention.split(waiting) == ([waiting], [])
    contention.note({"WIDE"}, 1)
    assert contention.split(waiting)[0][0] == waiting[-1:]
