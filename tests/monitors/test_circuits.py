import asyncio
import contextlib
import json
import re
import sqlite3

import pytest

from runner.sdk import Notice, UndeliverableError
from runner.sdk.testing import outside
from runner_notifier_pushgateway import PushgatewayNotifier
from support import chain, process, shell


def test_closed_half_open_open_and_closed_again_across_restarts(on_any_store, site):
    project = on_any_store
    notifiers = [
        "console",
        {"id": "mattermost", "url": site.url, "token": "hook"},
        {"id": "prometheus", "url": site.url},
    ]
    circuit = {
        "max_failure_count": 1,
        "check_delay": "1h",
        "statuses": [503],
        "notifiers": notifiers,
    }
    chains = [chain(name, process("P", "http", {"url": site.url}, circuit="api")) for name in "AB"]
    project.write(*chains, config={"circuits": {"api": circuit, "idle": {}}})

    def call(status, name="A"):
        site.status = status
        return re.findall(r"Circuit api is (\w+)", project.force(name, code=None).stdout)

    assert [call(503), call(404), call(503, "B"), call(200)] == [["half_open"], [], ["open"], []]
    assert len(site.gets) == 3
    assert "circuit api is open" in project.runs()[-1]["reason"]
    listed = project.json("circuits")[0]
    assert (listed["state"], listed["failure_count"], listed["used_by"]) == ("open", 2, ["A", "B"])

    project.write(*chains, config={"circuits": {"api": circuit | {"check_delay": 0}, "idle": {}}})
    assert [call(503), call(200)] == [[], ["closed"]]
    pushed = [body for path, body in site.posts if path == "/metrics/job/Sc4ry"]
    assert [re.search(r'circuit="api"} (\d)', body)[1] for body in pushed] == ["1", "0", "2"]
    assert 'cuircuit_state{circuit="idle"} 2' in pushed[0]
    assert (
        len([json.loads(body)["text"] for path, body in site.posts if path == "/hooks/hook"]) == 3
    )


def test_exactly_one_trial_goes_through(on_any_store):
    project = on_any_store
    command = "echo ran >> out.txt; test -e mended && until [ -e go ]; do sleep 0.01; done"
    circuits = [{"id": "c", "max_failure_count": 0, "check_delay": 0}]
    project.write_served(
        chain("a", shell("P", command, circuit="c"), max_concurrent_runs=9),
        config={"circuits": circuits},
    )
    project.start()
    project.post("/a")
    project.wait_for_runs(1)
    project.write_file("mended", "")
    for _ in range(5):
        project.post("/a")
    project.wait_for_runs(5)
    project.write_file("go", "")
    assert sorted(run["status"] for run in project.wait_for_runs(6)) == ["failed"] * 5 + ["success"]
    assert project.lines() == ["ran", "ran"]


def test_timeouts_and_slow_calls_open_it_and_a_reset_closes_it(sandbox):
    circuits = [
        {"id": "cut", "timeout": True, "timeout_value": 0.05, "max_timeout_count": 0},
        {"id": "slow", "max_time": "1ms", "max_overtime_count": 0},
    ]
    sandbox.write(
        chain("A", shell("P", "sleep 60", circuit="cut")),
        chain("B", shell("P", "sleep 0.01", circuit="slow")),
        config={"circuits": circuits},
    )
    sandbox.force("A,B", code=1)
    assert sandbox.statuses() == ["failed", "success"]
    assert [one["state"] for one in sandbox.json("circuits")] == ["open", "open"]
    sandbox.run("circuits", "reset", "slow")
    assert [one["state"] for one in sandbox.json("circuits")] == ["open", "closed"]


def test_a_long_job_is_no_fault_unless_max_time_is_written(sandbox):
    nap = process("P", "wait", {"time": "1h"}, circuit="c")
    sandbox.write_served(chain("A", nap), config={"circuits": {"c": {"max_overtime_count": 0}}})
    daemon = sandbox.start()
    sandbox.post("/A")
    parked = "SELECT 1 FROM attempts WHERE status = 'queued' AND started_at IS NOT NULL"
    sandbox.wait(lambda: sandbox.query(parked))
    daemon.stop()
    with contextlib.closing(sqlite3.connect(sandbox.path / ".runner/runner.db")) as store, store:
        store.execute("UPDATE attempts SET started_at = started_at - 3600, due_at = 0")
    sandbox.start()
    assert sandbox.wait_for_runs(1)[0]["status"] == "success"
    [circuit] = sandbox.json("circuits")
    assert (circuit["state"], circuit["settings"]["max_time"]) == ("closed", None)


def test_a_call_that_was_never_made_does_not_count(sandbox, site):
    call = process("P", "http", {"url": f"{site.url}/@GV(id)"}, circuit="c")
    sandbox.write_served(chain("A", call), config={"circuits": {"c": {"max_failure_count": 0}}})
    sandbox.start()
    for values in ({}, {"id": ".."}, {"id": 1}):
        sandbox.post("/A", values)
    assert [run["status"] for run in sandbox.wait_for_runs(3)] == ["failed", "failed", "success"]


def test_an_unknown_key_or_circuit_is_an_error(sandbox):
    sandbox.write(config={"circuits": [{"id": "c", "max_failures_count": 1}]})
    assert "did you mean 'max_failure_count'?" in sandbox.run("validate", code=2).stderr
    sandbox.write(chain("A", shell("P", "true", circuit="c")))
    assert "unknown circuit 'c'" in sandbox.run("validate", code=2).stderr


def test_the_example(example, site):
    site.status = 500
    daemon = example("circuits")
    daemon.wait_for_log("circuit site is open")
    site.status = 200
    daemon.wait_for_log("Circuit site is closed")


def test_outside_data_cannot_choose_the_pushgateway(site):
    notice = Notice("on_circuit", {"url": outside(f"{site.url}/")}, "", "", {}, lambda _: "{}")
    with pytest.raises(UndeliverableError, match="cannot choose a URL's scheme or host"):
        asyncio.run(PushgatewayNotifier().send(notice))
    assert site.posts == []
