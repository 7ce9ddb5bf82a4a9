"""What an executor knows of its attempt, and work that outlasts a call, a slot or the daemon."""

import asyncio
import json
import signal
from pathlib import Path

import pytest

from runner.sdk.testing import try_executor
from runner_executor_wait import WaitExecutor
from support import chain, process, shell

PLUGIN = Path(__file__).with_name("remote_jobs.py").read_text()
PARKED = "SELECT * FROM attempts WHERE status = 'queued' AND started_at IS NOT NULL"


def with_plugin(sandbox, *chains, **general):
    sandbox.install("remote_jobs", PLUGIN)
    sandbox.write(*chains, **general)
    return sandbox


def only_attempt(sandbox, run_id):
    (attempt,) = sandbox.json("show", run_id)["processes"][0]["attempts"]
    return attempt


def start(sandbox, chain_id="MAIN"):
    return sandbox.run("start", chain_id).stdout.strip()


@pytest.mark.parametrize(
    ("reason", "status"), [("kill", "killed"), ("timeout", "timeout"), ("shutdown", "lost")]
)
def test_an_executor_knows_its_attempt_and_why_it_is_stopped(sandbox, reason, status):
    keys = {"timeout": "500ms"} if reason == "timeout" else {}
    with_plugin(sandbox, chain("MAIN", process("P", "follow", **keys)), shutdown_timeout=0)
    daemon, run_id = sandbox.start(), start(sandbox)
    daemon.wait_for_log(f"MAIN/P {run_id} the job is on its way")
    if reason == "kill":
        sandbox.run("kill", run_id)
    elif reason == "shutdown":
        daemon.stop()
    sandbox.wait_for_runs(1)
    assert sandbox.lines() == [f"submitted MAIN P {run_id}", f"cancelled: {reason}"]
    assert only_attempt(sandbox, run_id)["status"] == status


@pytest.mark.parametrize(
    ("answer", "status", "summary"),
    [
        ("result", "success", "found"),
        ("parked", "success", "followed"),
        ("none", "lost", None),
        ("raise", "lost", None),
        ("nonsense", "failed", None),
    ],
)
def test_after_a_crash_the_executor_says_what_became_of_its_work(
    on_any_store, answer, status, summary
):
    sandbox = with_plugin(
        on_any_store, chain("MAIN", process("P", "recovering", {"answer": answer}))
    )
    daemon, run_id = sandbox.start(), start(sandbox)
    sandbox.wait(sandbox.lines)
    daemon.kill()
    sandbox.write_file("done", "")
    successor = sandbox.start()
    sandbox.wait_for_runs(1)
    attempt = only_attempt(sandbox, run_id)
    assert (attempt["status"], attempt["summary"]) == (status, summary and f"{summary} {run_id}.1")
    assert sandbox.lines()[1:] == ["recovering"]
    assert sandbox.run("logs", run_id).stdout == "looked it up\n"
    assert ("recover failed: the cluster is down" in successor.log) == (answer == "raise")


@pytest.mark.parametrize(("answer", "status"), [("parked", "success"), ("none", "failed")])
def test_only_a_node_of_its_worker_group_recovers_an_attempt(sandbox, postgres, answer, status):
    sandbox.env["RUNNER_STORE"] = postgres.new_database()
    recovering = process("P", "recovering", {"answer": answer}, worker_group="gpu")
    with_plugin(sandbox, chain("MAIN", recovering)).run("migrate")
    sandbox.start(env={"PLACE": "daemon"})
    worker = sandbox.start("worker", "--group", "gpu")
    start(sandbox)
    sandbox.wait(sandbox.lines)
    worker.kill()
    sandbox.wait(lambda: sandbox.query(PARKED))
    sandbox.write_file("done", "")
    sandbox.start("worker", "--group", "gpu", env={"PLACE": "gpu"})
    assert sandbox.wait_for_runs(1)[0]["status"] == status
    assert sandbox.lines()[1:] == ["recovering gpu"]


def test_work_that_is_killed_while_its_node_is_down_is_still_stopped(sandbox):
    with_plugin(sandbox, chain("MAIN", process("P", "recovering", {"answer": "none"})))
    daemon, run_id = sandbox.start(), start(sandbox)
    sandbox.wait(sandbox.lines)
    daemon.kill()
    sandbox.run("kill", run_id)
    sandbox.start()
    assert sandbox.wait_for_runs(1)[0]["status"] == "killed"
    assert sandbox.lines()[-1] == f"stopped: kill {run_id}.1"


def test_a_forced_shutdown_leaves_recoverable_work_to_the_next_daemon(on_any_store):
    recovering = process("P", "recovering", {"answer": "parked"})
    sandbox = with_plugin(on_any_store, chain("MAIN", recovering), shutdown_timeout=0)
    daemon = sandbox.start()
    start(sandbox)
    sandbox.wait(sandbox.lines)
    assert daemon.stop() == 0
    assert sandbox.statuses() == ["running"]
    sandbox.write_file("done", "")
    sandbox.start()
    assert sandbox.wait_for_runs(1)[0]["status"] == "success"
    assert sandbox.lines()[1:] == ["cancelled: shutdown", "recovering"]


def test_a_parked_attempt_is_one_attempt_however_often_it_wakes(on_any_store):
    told = {"on_start": [{"id": "console", "message": "it has begun"}]}
    polls = process("P", "poll", {"looks": 3, "every": 0.05}, notifications=told)
    sandbox = with_plugin(on_any_store, chain("MAIN", polls))
    assert sandbox.force().stdout.count("it has begun") == 1
    (run,) = sandbox.runs()
    attempt = only_attempt(sandbox, run["id"])
    assert (attempt["status"], attempt["summary"]) == ("success", None)
    assert sandbox.run("logs", run["id"]).stdout == "look 1\nlook 2\nlook 3\n"


def test_parked_attempts_hold_no_slot_and_outlast_their_daemon(on_any_store):
    parked = chain("MAIN", process("P", "poll"), process("Q", "poll"))
    sandbox = with_plugin(on_any_store, parked, chain("OTHER", "true"), max_parallel_processes=1)
    daemon, run_id = sandbox.start(), start(sandbox)
    sandbox.wait(lambda: len(sandbox.query(PARKED)) == 2)
    sandbox.run("start", "OTHER", "--wait")
    daemon.kill()
    assert sandbox.start().stop() == 0
    shown = sandbox.json("show", run_id)["processes"][0]
    assert (shown["status"], shown["attempts"][0]["summary"]) == ("running", "waits for the job")
    assert "P: waits for the job" in sandbox.run("show", run_id).stdout

    sandbox.run("kill", run_id)
    sandbox.start()
    assert sandbox.wait_for_runs(1, "MAIN")[0]["status"] == "killed"
    assert sandbox.lines() == ["stopped: kill after 1"] * 2


def test_a_parked_attempt_ends_without_a_free_slot(on_any_store):
    polls = chain("MAIN", process("KILLED", "poll"), process("LATE", "poll", timeout="3s"))
    holds = chain("HOLDS", "touch held; until [ -e go ]; do sleep 0.05; done")
    sandbox = with_plugin(on_any_store, polls, holds, max_parallel_processes=1)
    sandbox.start("-f", "MAIN")
    sandbox.wait(lambda: len(sandbox.query(PARKED)) == 2)
    sandbox.run("start", "HOLDS")
    sandbox.wait((sandbox.path / "held").exists)
    sandbox.run("kill", sandbox.runs("MAIN")[0]["id"], "--process", "KILLED", "--wait")
    assert sorted(sandbox.lines()) == ["stopped: kill after 1", "stopped: timeout after 1"]
    assert sandbox.statuses("HOLDS") == ["running"]


def test_a_timeout_counts_the_time_that_is_spent_parked(on_any_store):
    sandbox = with_plugin(on_any_store, chain("MAIN", process("P", "poll", timeout="300ms")))
    assert "timed out after 300ms" in sandbox.force(code=1).stdout
    assert sandbox.lines() == ["stopped: timeout after 1"]


def test_a_wait_parks_and_keeps_its_process_queue(sandbox):
    waits = process("W", "wait", {"time": "1h"}, queue="db")
    sandbox.write(chain("MAIN", waits), chain("OTHER", shell("P", "true", queue="db")))
    daemon, run_id = sandbox.start(), start(sandbox)
    (parked,) = sandbox.wait(lambda: sandbox.query(PARKED))
    assert parked["due_at"] == pytest.approx(parked["started_at"] + 3600, abs=0.001)
    assert only_attempt(sandbox, run_id)["summary"].startswith("waits until 20")
    start(sandbox, "OTHER")
    sandbox.wait(lambda: sandbox.query("SELECT * FROM attempts WHERE status = 'held'"))
    sandbox.run("kill", run_id)
    daemon.wait_for_log(f"{run_id} killed")
    assert sandbox.wait_for_runs(1, "OTHER")[0]["status"] == "success"


def test_a_killed_wait_ends_like_any_other_process(sandbox):
    files = [{"file_name": "out.txt", "write": ["@GV(PROCESS_EXEC_ERR_OUTPUT)"]}]
    told = {"on_fail": [{"id": "console", "message": "cut short"}]}
    waits = process("W", "wait", {"seconds": 10**12}, output=files, notifications=told)
    sandbox.write(chain("MAIN", waits))
    daemon, run_id = sandbox.start(), start(sandbox)
    sandbox.wait(lambda: sandbox.query(PARKED))
    sandbox.run("kill", run_id, "--process", "W", "--wait")
    daemon.wait_for_log("cut short")
    assert sandbox.read() == "killed"


@pytest.mark.parametrize(
    ("does", "error"),
    [
        ("cancel", "CancelledError"),
        ("keep an object", "it cannot be parked: an attempt's state must be JSON"),
        ("park until a date", "it cannot be parked: `until` must be in epoch seconds"),
        ("park for a delay", "it cannot be parked: `until` must be in epoch seconds"),
        ("give a text code", "a result's code is a whole number or None, not 'E42'"),
        ("keep too much", "an attempt's state may be at most 1 MB"),
        ("nothing", "the unruly executor returned neither a Result nor Parked"),
    ],
)
def test_an_executors_mistake_fails_its_attempt(sandbox, does, error):
    with_plugin(sandbox, chain("MAIN", process("P", "unruly", {"does": does})))
    assert f"P: {error}" in sandbox.force(code=1).stdout


def test_an_observer_hears_of_runs_and_attempts_in_order(on_any_store):
    sandbox = with_plugin(on_any_store, chain("MAIN", shell("P", "exit 3", retries=1)))
    sandbox.force(code=1)
    heard = [json.loads(line) for line in sandbox.lines("events.txt")]
    tried = [["MAIN", "P", "running", None], ["MAIN", "P", "failed", "exit code 3"]]
    ended = ["MAIN", None, "failed", "P: exit code 3"]
    assert heard == [["MAIN", None, "running", None], *tried, *tried, ended, "closed"]


def test_an_observer_hears_what_a_command_commits(sandbox):
    with_plugin(sandbox, chain("MAIN", "true"))
    sandbox.run("kill", start(sandbox))
    heard = [json.loads(line) for line in sandbox.lines("events.txt")]
    assert [one[2] for one in heard if one != "closed"] == ["queued", "killed"]


@pytest.mark.parametrize("fault", ["fails", "hangs"])
def test_a_broken_observer_holds_up_no_run(sandbox, fault):
    with_plugin(sandbox, chain("MAIN", "true"))
    sandbox.write_file(f"observer {fault}", "")
    daemon = sandbox.start("-f", "MAIN")
    daemon.wait_for_log("success")
    if fault == "fails":
        daemon.wait_for_log("the observer Trace failed: RuntimeError('no collector')")
    daemon.signal(signal.SIGINT)
    assert daemon.wait() == 0


def test_the_kit_shows_an_attempt_that_parks():
    tried = asyncio.run(try_executor(WaitExecutor, {"time": "1h"}))
    assert (tried.parked.until, tried.state) == (tried.started_at + 3600, {"seconds": 3600})
    woken = asyncio.run(try_executor(WaitExecutor, {"output": "up"}, state={"seconds": 1e-9}))
    assert (woken.parked, woken.text()) == (None, "up")
