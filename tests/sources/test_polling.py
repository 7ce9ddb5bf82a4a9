"""What every polling trigger gets from the SDK, on a source that the test holds in its hand."""

import asyncio
import json
import re
import time
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.sdk import Outcome
from runner.sdk.helpers import sources
from runner.sdk.polling import Item, PartialListingError, Poller, PollingTrigger
from runner.sdk.testing import TriggerBench
from support import chain
from support.web_server import WebServer


class Shelf(PollingTrigger):
    type = "shelf"
    listing = ()

    async def items(self):
        for item in self.listing:
            if isinstance(item, Exception):
                raise item
            yield Item(item, {"name": item}) if isinstance(item, str) else item


class Bench(TriggerBench):
    """It polls when the test says so, and counts the keys that are written."""

    def __init__(self, state=None, plugin=Shelf, attributes=(), **parameters):
        super().__init__(plugin, parameters, state=state)
        vars(self.trigger).update(attributes)
        self.poller = Poller(self.trigger, asyncio.Event())
        self.written = 0

    async def save(self, state):
        self.written += len(state)
        await super().save(state)

    def poll(self, *listing):
        """The names that fire."""
        self.trigger.listing, before = listing, len(self.firings)
        asyncio.run(self.poller.poll())
        return [firing.values["name"] for firing in self.firings[before:]]


def item(name, version="", at=None):
    return Item(name, {"name": name}, version, at)


@pytest.fixture
def later(monkeypatch):
    """Move both clocks on."""

    moved = []
    for name in ("time", "monotonic"):
        monkeypatch.setattr(time, name, partial(lambda real: real() + sum(moved), vars(time)[name]))
    return moved.append


def test_what_is_there_at_first_fires_only_with_initial_even_if_that_is_set_later():
    bench = Bench()
    assert bench.poll("a") == []
    assert bench.poll("a", "b") == ["b"]
    assert Bench(bench.state).poll("a", "b") == []
    assert Bench(bench.state, initial=True).poll("a", "b") == ["a"]
    assert Bench(initial=True).poll("a", "b", "a") == ["a", "b"]


def test_what_arrives_while_the_source_is_down_at_the_first_start_is_not_lost():
    bench = Bench()
    with pytest.raises(OSError, match="down"):
        bench.poll(OSError("down"))
    now = time.time()
    listing = item("last", at=now + 2), item("old", at=now - 60), item("new", at=now + 1)
    assert Bench(bench.state).poll(*listing) == ["new", "last"]


def test_an_item_fires_for_each_version_and_once_it_has_settled(later):
    bench = Bench(attributes={"settle": 10}, initial=True)
    for version in ("1", "2", "1"):
        assert bench.poll(item("a", version)) == []
        later(9)
        assert bench.poll(item("a", version)) == []
        later(2)
        assert bench.poll(item("a", version)) == ["a"]
    for growing in "345":
        later(11)
        assert bench.poll(item("a", growing)) == []


def test_an_item_is_forgotten_only_after_it_has_been_gone_for_long(later):
    bench = Bench(initial=True, forget_after="1h")
    name = "é/" * 2000
    assert bench.poll(name) == [name]
    for _ in range(2):
        bench.poll()
        later(3000)
        bench.poll()
        assert bench.poll(name) == []
    bench.poll()
    later(3601)
    bench.poll()
    assert list(bench.state) == ["origin"]
    assert bench.poll(name) == [name]
    bench.poll()
    later(3601)
    assert bench.poll(name) == [name]


def test_a_broken_listing_forgets_nothing_and_a_partial_one_still_fires():
    bench = Bench(initial=True, forget_after=0)
    assert bench.poll("a", "b") == ["a", "b"]
    with pytest.raises(OSError, match="cut"):
        bench.poll("a", OSError("cut"))
    assert bench.poll("c", PartialListingError("one folder is locked")) == ["c"]
    assert bench.problem == "one folder is locked"
    assert bench.poll("a", "b", "c") == []
    assert bench.problem is None


def test_another_source_is_a_first_start_but_another_address_loses_nothing():
    bench = Bench(attributes={"source": "one"})
    bench.poll()
    assert bench.poll("a", "b") == ["a", "b"]
    assert Bench(bench.state, attributes={"source": "renamed"}).poll("b", "c") == ["c"]
    other = Bench(bench.state, attributes={"source": "two"})
    assert other.poll("x") == []
    assert other.poll("x", "a") == ["a"]


def test_a_typo_in_the_source_that_is_taken_back_loses_and_repeats_nothing(later):
    def poll(source, *listing):
        bench = Bench(state, attributes={"source": source}, forget_after=0)
        fired = bench.poll(*listing)
        state.clear()
        state.update(bench.state)
        return fired

    state, old = {}, item("old", "1", time.time() - 5)
    assert poll("right") == []
    later(10)
    fired, meanwhile = (item(name, "1", time.time()) for name in ("fired", "meanwhile"))
    assert poll("right", fired) == ["fired"]
    later(10)
    assert poll("typo") + poll("typo") == []
    assert poll("right", old, meanwhile) == ["meanwhile"]
    assert poll("right", old, meanwhile, fired) == []


def test_a_source_that_is_suddenly_empty_is_given_a_day_to_come_back(later):
    bench, names = Bench(initial=True, forget_after=0), list("abcdefghij")
    assert bench.poll(*names) == names
    bench.poll()
    later(80_000)
    bench.poll()
    assert bench.poll(*names) == []
    bench.poll("a")
    assert bench.poll("a", "b") == ["b"]


def test_a_poll_that_finds_nothing_new_writes_nothing():
    names = list(map(str, range(5000)))
    bench = Bench()
    bench.poll(*names, "gone")
    bench.poll(*names)
    again = Bench(bench.state)
    assert (again.poll(*names), again.poll(*names), again.written) == ([], [], 0)


def test_an_item_that_cannot_be_fetched_holds_back_no_other():
    class Fetching(Shelf):
        broken = ("b", "d")

        async def fetch(self, item):
            await asyncio.sleep(0.01 if item.key == "a" else 0)
            if item.key in self.broken:
                raise OSError(f"{item.key} is locked")
            return item.values

    bench = Bench(plugin=Fetching, initial=True)
    assert bench.poll(*"abcd") == ["a", "c"]
    assert bench.problem == "b is locked (and 1 more)"
    bench.trigger.broken = ()
    assert (bench.poll(*"abcd"), bench.problem) == (["b", "d"], None)


@settings(max_examples=60)
@given(
    st.lists(st.dictionaries(st.sampled_from("abc"), st.sampled_from("12")), max_size=8),
    st.lists(st.sampled_from(["", "", "refuse", "lose the answer"])),
)
def test_each_arrival_fires_once_whatever_is_refused_or_lost(listings, mishaps):
    class Unreliable(Bench):
        async def fire(self, values, *, state, **keys):
            mishap = mishaps.pop() if mishaps else ""
            if mishap == "lose the answer":
                await super().fire(values, **keys)
            return Outcome("refused") if mishap else await super().fire(values, state=state, **keys)

    bench, before = Unreliable(initial=True, forget_after=0), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "_REFIRE_SECONDS", 0)
        for listing in listings:
            fired = bench.poll(*(item(*one) for one in listing.items()))
            assert sorted(fired) == sorted(name for name, _ in listing.items() - before.items())
            before = listing


def test_the_polling_trigger_in_the_manual_works_as_an_outside_plugin(sandbox):
    page = (Path(__file__).parents[2] / "docs/reference/extending/plugins.md").read_text()
    source = re.search(r"```python\n(import aiohttp.*?)```", page, re.DOTALL)[1]
    assert len(source.splitlines()) <= 20
    hook = "\n@hookimpl\ndef runner_triggers():\n    return [Tickets]\n"
    sandbox.install("trigger_tickets", f"from runner.sdk import hookimpl, schema\n{source}{hook}")
    with WebServer() as web:
        web.routes["/1"] = 200, {"tickets": [{"id": 1, "title": "old"}], "next": f"{web.url}/2"}
        web.routes["/2"] = 200, {"tickets": []}
        trigger = {"id": "tickets", "url": f"{web.url}/1", "poll": "50ms"}
        sandbox.write(chain("MAIN", "echo @GV(title) >> out.txt", triggers=[trigger]))
        daemon = sandbox.start()
        web.routes["/2"] = 503, "busy"
        daemon.wait_for_log("503")
        assert "503" in json.dumps(sandbox.json("chains"))
        web.routes["/2"] = 200, {"tickets": [{"id": 2, "title": "$(new)"}]}
        sandbox.wait_for_runs(1)
    assert sandbox.lines() == ["$(new)"]
