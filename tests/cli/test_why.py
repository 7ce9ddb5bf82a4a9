"""`runner why`."""

import re

import pytest

from support import chain, process, shell
from support.api_client import TOKENS, ApiClient
from support.calendars import WallClock, ics, scheduled
from support.cluster import until_exists


@pytest.fixture
def clock(sandbox):
    return WallClock(sandbox)


def outline(explanation):
    """The state, then the reasons without their ids and times."""
    lines = ("  " * one["depth"] + one["what"] for one in explanation["reasons"])
    plain = (re.sub(r"\b[0-9a-f]{12}\b", "ID", line) for line in lines)
    return [explanation["state"], *(re.sub(r"\d{4}-\S+ \d\d:\S+\d", "T", line) for line in plain)]


def test_it_explains_a_date_from_the_plan_alone(sandbox, clock):
    sandbox.write_file("calendars/days.ics", ics("DTSTART;VALUE=DATE:20300101|SUMMARY:New Year"))
    sandbox.write(
        scheduled("LOAD", "0 2 * * 1-5", calendars={"disable": "days"}, timezone="Asia/Tokyo"),
        chain("REPORT", "true", depends_chains=["LOAD"], timezone="Asia/Tokyo"),
        chain("BY_HAND", "true"),
    )
    clock.set("2029-12-31T03:00Z")
    assert sandbox.run("why", "REPORT", "--for", "2030-01-02").stdout.splitlines() == [
        "REPORT for 2030-01-02: waiting",
        "  no daemon is running, so no trigger fires",
        "  it runs after chain LOAD",
        "    it waits for its schedule, until 2030-01-02 02:00:00+09:00",
    ]

    def why(*arguments):
        state, _, *reasons = outline(sandbox.json("why", *arguments))
        return state, *reasons

    holiday = "its run of T is skipped: blocked by calendar days (New Year)"
    after = "it runs after chain LOAD"
    assert why("REPORT", "--for", "tomorrow") == ("not_due", after, f"  {holiday}")
    assert why("LOAD") == ("waiting", "it waits for its schedule", f"  {holiday}")
    assert why("LOAD", "--for", "2030-01-05")[1] == "its schedule has no run on 2030-01-05"
    assert "the store has no such run" in why("LOAD", "--for", "today")[1]
    assert why("BY_HAND")[0] == "not_due"
    sandbox.run("pause", "LOAD", "--until", "2030-02-01")
    assert ", until 2030-02-01 00:00:00+09:00" in sandbox.run("why", "LOAD").stdout
    sandbox.run("start", "BY_HAND", "--at", "2030-03-01T09:00")
    assert "start time, until 2030-03-01 09:00:00+00:00" in sandbox.run("why", "BY_HAND").stdout
    sandbox.run("start", "LOAD", "--at", "2030-03-01T09:00")
    state, paused, schedule, *_, booked = why("LOAD")
    assert (state, paused) == ("waiting", "LOAD has been paused since T")
    assert (schedule, booked) == ("it waits for its schedule", "  it waits for its start time")
    assert "is not a date" in sandbox.run("why", "LOAD", "--for", "31/1", code=2).stderr
    assert "did you mean 'LOAD'" in sandbox.run("why", "LOAF", code=2).stderr


def test_it_follows_a_run_to_what_holds_it_up(on_any_store):
    sandbox, api = on_any_store, ApiClient(on_any_store)
    limited = {"token": "limited-0123456789abcdef", "chains": ["TOP", "CALLED"]}
    api.write(
        chain("HOG", shell("HOLD", until_exists("go"), pools=["db"])),
        chain(
            "TOP",
            {"id": "CALL", "call": "CALLED"},
            shell("FLAKY", "test -e go", retries=1, retry_delay="1h"),
        ),
        chain("CALLED", shell("COPY", "true", pools=["db"])),
        chain("NEXT", "true", depends_chains=["TOP"]),
        config={"pools": {"db": 1}},
        api={"tokens": [*TOKENS, limited]},
    )
    sandbox.start()
    api.post("chains/HOG/start")
    first, second = (api.post("chains/TOP/start")["id"] for _ in range(2))
    waiting = "SELECT 1 FROM attempts WHERE status = 'held' OR retry = 1"
    sandbox.wait(lambda: len(sandbox.query(waiting)) == 2)

    found = api.get("chains/NEXT/why?for=today")
    assert outline(found) == [
        "waiting",
        "it runs after chain TOP",
        "  run ID has been running since T",
        "    FLAKY waits for retry 1 of 1",
        "    CALL waits for its child runs",
        "      run ID of CALLED has been running since T",
        "        COPY waits for pool db",
        "          process HOLD in run ID of HOG holds it",
        "  run ID has been queued since T",
        "    it waits for its turn among the chain's runs (max_concurrent_runs)",
    ]
    assert [bool(one["until"]) for one in found["reasons"]].count(True) == 1
    scoped = api.get("chains/TOP/why", token=limited["token"])
    assert "HOG" not in str(scoped)
    assert "other runs hold it: 1" in str(scoped)

    api.post("chains/NEXT/pause")
    assert outline(api.get("chains/NEXT/why"))[1] == "NEXT has been paused since T"
    for run in (second, first):
        api.post(f"runs/{run}/kill")
        api.ended(run)
    ended = ["killed", "run ID was killed at T: killed by an operator"]
    assert outline(api.get("chains/TOP/why?for=today")) == ended
    sandbox.write_file("go", "")


def test_it_says_how_far_loops_and_rounds_are_and_who_borrowed_a_pool(sandbox):
    loop = shell(
        "EACH",
        f"test -e first && {{ {until_exists('go')}; }}; touch first",
        for_each=["a", "b", "c"],
        max_parallel=3,
        pools=["db"],
    )
    poll = shell("POLL", "test -e go", repeat={"every": "1h", "deadline": "5h"})
    nap = process("NAP", "wait", {"time": "1h"})
    api = ApiClient(sandbox).serve(
        chain("LOOP", loop, pools=["db"]),
        chain("POLL", poll),
        chain("NAP", nap),
        config={"pools": {"db": 1}},
    )
    for name in ("LOOP", "POLL", "NAP"):
        api.post(f"chains/{name}/start")

    def says(name, text):
        sandbox.wait(lambda: text in "\n".join(outline(api.get(f"chains/{name}/why"))))
        return api.get(f"chains/{name}/why")

    says("LOOP", "EACH waits for its child runs: 1 of 3 have ended")
    says("LOOP", "process EACH in run ID of LOOP/EACH holds it")
    *_, said, deadline = outline(says("POLL", "its next round"))
    assert said.startswith("    its last round said not yet: ")
    assert deadline == "    its deadline is T"
    assert says("NAP", "NAP waits")["reasons"][-1]["until"]
    sandbox.write_file("go", "")


def test_it_names_what_a_join_lacks_and_the_file_that_a_process_waits_for(sandbox):
    join = {"id": "all_of", "chains": ["SALES", "STOCK"], "files": ["in/bank-{date}.csv"]}
    sandbox.write(
        scheduled("SALES", "0 0 * * *"),
        scheduled("STOCK", "0 0 * * *") | {"processes": [process("W", "wait", {"file": "stock"})]},
        chain("CLOSE", "true", triggers=[join]),
    )
    sandbox.start()
    sandbox.run("start", "SALES", "--wait")
    sandbox.run("start", "STOCK")
    sandbox.wait(
        lambda: sandbox.query("SELECT 1 FROM attempts WHERE process = 'W' AND summary > ''")
    )
    for when in ([], ["--for", "today"]):
        text = sandbox.run("why", "CLOSE", *when).stdout
        assert re.search(r"it waits for the file in/bank-\d{8}\.csv", text)
        assert re.search(
            r"it waits for chain STOCK.*\n +run \w+ has been running.*\n +W.*stock", text
        )
        assert "SALES" not in text


def test_it_says_when_a_run_will_finish_and_when_it_has_to(sandbox):
    alerts = {
        "alerts": {"finish_by": "23:59"},
        "notifications": {"on_overdue": [{"id": "console"}]},
    }
    api = ApiClient(sandbox).serve(scheduled("A", "0 0 * * *", until_exists("go"), **alerts))
    go = sandbox.write_file("go", "")
    for _ in range(5):
        api.run("A")
    go.unlink()
    api.post("chains/A/start")
    *_, expected, deadline = outline(api.get("chains/A/why"))
    assert expected == "by its recent runs, it will finish at about T"
    assert re.fullmatch("its finish_by (is|was) T", deadline)
    sandbox.write_file("go", "")
