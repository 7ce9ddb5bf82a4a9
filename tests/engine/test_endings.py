"""How runs end: `finally`, a chain's `timeout`, `on_resume`, and work that was left undone."""

import json
from itertools import pairwise

from support import chain, process, shell

LOCK = shell("LOCK", "sleep 0.1; mkdir lock && echo LOCK >> out.txt", on_resume="rerun")
UNLOCK = shell("UNLOCK", "rmdir lock && echo UNLOCK @GV(RUN_STATUS) >> out.txt")


def locked(*processes, **keys):
    return chain("MAIN", LOCK, *processes, **keys) | {"finally": [UNLOCK]}


def test_a_lock_is_released_after_each_ending_and_taken_again_first_on_each_resume(on_any_store):
    project = on_any_store
    work = "test -d lock && echo WORK >> out.txt && . ./next.sh"
    project.write(
        locked(
            shell("ONCE", "echo ONCE >> out.txt", depends_process="LOCK"),
            shell("WORK", work, depends_process="ONCE"),
        )
    )
    project.write_file("next.sh", "false")
    project.start()
    run_id = project.json("start", "MAIN", "--wait", code=1)["id"]
    project.write_file("next.sh", "sleep 60")
    project.run("resume", run_id)
    project.wait(lambda: project.lines().count("WORK") == 2)
    project.run("kill", run_id, "--wait")
    project.write_file("next.sh", "true")
    project.run("resume", run_id, "--wait")
    assert project.lines() == [
        *("LOCK", "ONCE", "WORK", "UNLOCK failed"),
        *("LOCK", "WORK", "UNLOCK killed"),
        *("LOCK", "WORK", "UNLOCK success"),
    ]


def test_a_lock_is_released_before_a_run_starts_over_and_after_one_process_by_itself(sandbox):
    second_time = "test -e seen || { touch seen; false; }"
    work = shell("WORK", second_time, depends_process="LOCK", chain_action_on_fail="retry")
    sandbox.write(locked(work, retries=2))
    sandbox.force()
    sandbox.force("MAIN", "-fp", "LOCK")
    assert sandbox.lines() == ["LOCK", "UNLOCK failed", *["LOCK", "UNLOCK success"] * 2]


def test_a_resumed_call_gets_what_its_caller_has_made_anew(on_any_store):
    project = on_any_store
    project.write(
        chain(
            "MAIN",
            shell("MAKE", "mktemp -d -p .", on_resume="rerun"),
            {"id": "USE", "call": "INNER", "with": {"folder": "@RESULT(MAKE)"}},
        )
        | {"finally": [shell("REMOVE", "rmdir @RESULT(MAKE)")]},
        chain("INNER", "test -d @GV(folder) -a -e mended", parameters={"folder": {}}),
    )
    project.start()
    run_id = project.json("start", "MAIN", "--wait", code=1)["id"]
    project.write_file("mended", "")
    refused = project.run("resume", project.runs("INNER")[0]["id"], code=None)
    assert f"resume run {run_id}" in refused.stderr
    project.run("resume", run_id, "--wait")


def test_the_first_kill_after_a_timeout_lets_finally_finish(sandbox):
    tidy = "echo started > out.txt; until [ -e go ]; do sleep 0.01; done"
    sandbox.write(chain("MAIN", "sleep 60", timeout="100ms") | {"finally": [shell("TIDY", tidy)]})
    sandbox.start()
    run_id = sandbox.json("start", "MAIN")["id"]
    sandbox.wait(sandbox.lines)
    sandbox.run("kill", run_id)
    sandbox.write_file("go", "")
    assert sandbox.wait_for_runs(1)[0]["reason"] == "timed out after 100ms"


def test_a_run_that_times_out_fails_and_then_cleans_up(on_any_store):
    project = on_any_store
    on_fail = {"on_fail": [{"id": "console", "message": "ALERT @GV(ERROR)"}]}
    project.write(
        chain("MAIN", "sleep 60", timeout="300ms", notifications=on_fail)
        | {"finally": [shell("TIDY", "sleep 0.2; echo @GV(RUN_STATUS) > out.txt")]},
        chain("QUICK", "true", timeout="1h"),
    )
    assert "ALERT timed out after" in project.force("MAIN,QUICK", code=1).stdout
    assert (project.statuses(), project.lines()) == (["failed", "success"], ["failed"])
    assert project.query("SELECT * FROM attempts WHERE ended_at IS NULL") == []


def test_a_failure_in_finally_fails_the_run_and_stops_no_other_cleanup(sandbox):
    finals = [
        shell("BAD", "exit 3"),
        shell("GOOD", "echo GOOD >> out.txt", depends_process={"$finalized": "BAD"}),
        shell("RESCUE", "echo RESCUE >> out.txt", depends_process={"$fail": "P1"}),
    ]
    sandbox.write(
        chain("MAIN", "true", defaults_processes={"chain_action_on_fail": "continue"})
        | {"finally": finals},
        chain("BOTH", "exit 2", shell("NEVER", "true", depends_process="P1"))
        | {"finally": [*finals, shell("AFTER", "false", depends_process="NEVER")]},
    )
    sandbox.force("MAIN,BOTH", code=1)
    assert [(run["status"], run["reason"]) for run in sandbox.runs()] == [
        ("failed", "BAD: exit code 3"),
        ("failed", "P1: exit code 2; then BAD: exit code 3"),
    ]
    assert sorted(sandbox.lines()) == ["GOOD", "GOOD", "RESCUE"]


def test_a_second_kill_stops_finally_even_that_of_a_called_chain(on_any_store):
    project = on_any_store
    hang = "echo @GV(CHAIN_ID) >> out.txt; sleep 60"
    project.write(
        chain("MAIN", {"id": "CALL", "call": "INNER"}) | {"finally": [shell("TIDY", hang)]},
        chain("INNER", hang) | {"finally": [shell("TIDY", hang)]},
    )
    project.start()
    run_id = project.json("start", "MAIN")["id"]
    for seen in (["INNER"], ["INNER", "INNER"], ["INNER", "INNER", "MAIN"]):
        project.wait(lambda seen=seen: project.lines() == seen)
        project.run("kill", run_id)
    assert [run["status"] for run in project.wait_for_runs(2)] == ["killed", "killed"]


def test_a_run_that_succeeds_with_work_undone_says_so(sandbox):
    items = {"objects": [1, 2, 3]}
    sandbox.write(
        chain("TOP", {"id": "CALL", "call": "MAIN"}),
        chain(
            "MAIN",
            process("LIST", "iterable", items, output_iterable="PROCESS_EXEC_DATA_OUTPUT"),
            shell("OPTIONAL", "false", chain_action_on_fail="continue"),
        ),
        chain(
            "EACH",
            "mkdir busy && rmdir busy && test @GV(n) != 2",
            depends_chains={"chain_id": "MAIN", "process_id": "LIST"},
            iterable="parallel",
            max_concurrent_runs=1,
            input="n",
        ),
    )
    sandbox.force("TOP", "-fd", code=1)
    top, main, *each = sandbox.runs()
    assert (main["status"], top["status"]) == ("success", "success")
    assert main["reason"] == "process OPTIONAL failed; 1 of 3 child runs failed"
    assert top["reason"] == f"in child run {main['id']} of MAIN: {main['reason']}"
    assert all(one["ended_at"] <= then["started_at"] for one, then in pairwise(each))


def test_a_run_whose_definition_no_longer_compiles_fails_alone(sandbox):
    def install(arguments):
        source = (
            "from runner.sdk import function, hookimpl\n"
            f"@function('GREET')\ndef greet({arguments}):\n    return 'hello'\n"
            "@hookimpl\ndef runner_functions():\n    return [greet]\n"
        )
        sandbox.install("greeting", source)

    install("who")
    waits = process("WAIT", "wait", {"file": "arrived"})
    sandbox.write(chain("MAIN", waits, "echo @GREET(a)", max_concurrent_runs=1))
    daemon = sandbox.start()
    ids = [sandbox.json("start", "MAIN")["id"] for _ in range(3)]
    daemon.stop()
    install("who, language")
    sandbox.write(chain("MAIN", "echo @GREET(a,en) >> out.txt"))
    assert json.loads(sandbox.run("show", ids[0], "--json").stdout)["status"] == "running"
    sandbox.run("kill", ids[2])
    sandbox.write_file("arrived", "x")
    sandbox.start()
    sandbox.run("start", "MAIN", "--wait")
    first, second, killed, new = sandbox.runs()
    for run in (first, second):
        assert run["status"] == "failed"
        assert run["reason"].startswith("the run's stored definition no longer loads: ")
        assert "GREET" in run["reason"]
    assert (killed["status"], new["status"], sandbox.lines()) == ("killed", "success", ["hello"])
    assert "no longer loads" in sandbox.run("resume", ids[0], code=None).stderr
    sandbox.run("resume", ids[0], "--latest", "--wait")
