"""What becomes of a firing while its chain is busy, full or paused."""

from support import chain, process, shell

HELD = "echo @GV(n) >> out.txt; until [ -e go ]; do sleep 0.01; done"


def test_requests_during_a_run_are_queued_in_order_with_their_own_values(on_any_store):
    """W6, W4"""
    project = on_any_store
    project.write_served(chain("a", f"echo [@IFNULL(@GV(only_first), none)] >> seen.txt; {HELD}"))
    project.start()
    answers = [
        project.post("/a", body) for body in ({"n": 1, "only_first": "x"}, {"n": 2}, {"n": 3})
    ]
    assert [(a.status, a.body["status"]) for a in answers] == [
        (200, "running"),
        (200, "queued"),
        (200, "queued"),
    ]
    project.write_file("go", "")
    project.wait_for_runs(3)
    assert project.lines() == ["1", "2", "3"]
    assert project.lines("seen.txt") == ["[x]", "[none]", "[none]"]


def test_skip_and_replace_say_what_they_dropped(on_any_store):
    project = on_any_store
    project.write_served(
        chain("skips", HELD, ignore_on_concurrence=True), chain("replaces", HELD, overlap="replace")
    )
    project.start()
    project.post("/skips", {"n": "kept"})
    turned_away = project.post("/skips", {"n": "dropped"})
    assert (turned_away.status, turned_away.body["status"]) == (409, "skipped")
    assert project.runs("skips")[1]["reason"] == turned_away.body["reason"]

    project.post("/replaces", {"n": "old"})
    project.wait(lambda: "old" in project.lines())
    project.post("/replaces", {"n": "new"})
    project.wait(lambda: "new" in project.lines())
    project.write_file("go", "")
    project.wait_for_runs(4)
    assert project.statuses("replaces") == ["killed", "success"]
    assert "dropped" not in project.lines()


def test_a_full_backlog_refuses_without_using_up_the_key(on_any_store):
    project = on_any_store
    project.write_served(
        chain("a", HELD, max_queued_runs=1), chain("none", HELD, max_queued_runs=0)
    )
    project.start()
    statuses = [project.post("/a", {"n": n}, {"Idempotency-Key": f"k{n}"}).status for n in range(5)]
    assert statuses == [200, 200, 429, 429, 429]
    assert [project.post("/none", {"n": "x"}).status for _ in range(2)] == [200, 429]
    refusal = project.runs("a")[-1]
    assert (refusal["status"], refusal["count"]) == ("skipped", 3)
    project.write_file("go", "")
    project.wait_for_runs(3, "a")
    assert project.post("/a", {"n": 4}, {"Idempotency-Key": "k4"}).status == 200


def test_a_key_gives_the_first_run_also_after_a_restart(on_any_store):
    project = on_any_store
    project.write_served(chain("a", "echo ran >> out.txt"), chain("b", "true"))
    daemon, key = project.start(), {"Idempotency-Key": "é" * 500}
    first = project.post("/a", headers=key).body["run_id"]
    project.wait_for_runs(1)
    daemon.stop()
    project.start()
    assert project.post("/a", headers=key).body == {"run_id": first, "status": "success"}
    assert project.post("/b", headers=key).body["run_id"] != first
    assert project.lines() == ["ran"]


def test_a_pause_turns_firings_away_holds_the_backlog_and_outlives_a_restart(on_any_store):
    project = on_any_store
    project.write_served(chain("a", HELD))
    daemon = project.start()
    project.post("/a", {"n": 1})
    project.post("/a", {"n": 2})
    project.run("pause", "a")
    project.write_file("go", "")
    project.wait_for_runs(1)
    daemon.stop()
    project.start()
    assert project.post("/a", {"n": 3}).body == {
        "status": "skipped",
        "reason": "the chain is paused",
    }
    project.run("start", "a", "--set", "n=by hand", "--wait")
    assert project.lines() == ["1", "by hand"]
    project.run("unpause", "a")
    project.wait_for_runs(4)
    assert project.lines() == ["1", "by hand", "2"]


def test_a_named_queue_is_shared_by_its_chains(on_any_store):
    project = on_any_store
    project.write_served(chain("low", HELD, queue="q"), chain("high", HELD, queue="q", priority=1))
    project.start()
    for name, n in (("low", "first"), ("low", "low"), ("high", "high 1"), ("high", "high 2")):
        project.post(f"/{name}", {"n": n})
    project.write_file("go", "")
    project.wait_for_runs(4)
    assert project.lines() == ["first", "high 1", "high 2", "low"]


def test_a_skip_uses_up_no_key(on_any_store):
    project = on_any_store
    project.write_served(chain("a", "true"))
    project.start()
    project.run("pause", "a")
    key = {"Idempotency-Key": "delivery"}
    assert [project.post("/a", {}, key).status for _ in range(2)] == [409, 409]
    project.run("unpause", "a")
    first, again = (project.post("/a", {}, key) for _ in range(2))
    assert (first.status, first.body["run_id"]) == (200, again.body["run_id"])
    project.wait_for_runs(3)
    assert project.statuses() == ["skipped", "skipped", "success"]


def test_the_backlog_of_a_paused_chain_that_is_gone_can_be_released_or_dropped(on_any_store):
    project = on_any_store
    project.write_served(chain("a", HELD), chain("b", HELD))
    daemon = project.start()
    for name in "ab":
        for n in range(3):
            project.post(f"/{name}", {"n": f"{name}{n}"})
        project.run("pause", name)
    project.write_served(chain("renamed", HELD))
    daemon.wait_for_log("chain b is not in the plan, but 2 of its runs are held")
    assert "`runner unpause a` runs them" in project.run("validate").stderr
    project.write_file("go", "")
    project.run("unpause", "a")
    assert "dropped 2" in project.run("unpause", "b", "--drop").stdout
    project.wait_for_runs(6)
    assert sorted(project.lines()) == ["a0", "a1", "a2", "b0"]
    assert project.statuses("b") == ["success", "killed", "killed"]
    assert "unknown chain" in project.run("unpause", "a", code=2).stderr


def test_an_operator_s_value_takes_effect_or_is_refused(sandbox):
    lists = process("P", "iterable", {"objects": [{"name": "x"}]})
    lists["output_iterable"] = "PROCESS_EXEC_DATA_OUTPUT"
    each = {"iterable": "serie", "input": [{"host": "name"}]}
    each["depends_chains"] = {"chain_id": "MAIN", "process_id": "P"}
    sandbox.write(chain("MAIN", lists), chain("EACH", "echo @GV(host)", **each))
    refused = sandbox.run("start", "MAIN", "--set", "SCHEDULED_AT=2030-01-31", code=2)
    assert "runner backfill" in refused.stderr
    assert "runs for an item" in sandbox.run("start", "EACH", code=2).stderr
    assert sandbox.runs() == []


def test_a_one_shot_fails_with_a_child_but_not_with_a_failure_that_it_continues_after(sandbox):
    child = chain("CHILD", "false", depends_chains={"chain_id": "PARENT", "process_id": "P1"})
    goes_on = chain("GOES_ON", shell("P", "false", chain_action_on_fail="continue"))
    sandbox.write(chain("PARENT", "true"), child, goes_on)
    sandbox.force("PARENT", "-fd", code=1)
    sandbox.force("GOES_ON")
    assert sandbox.statuses() == ["success", "failed", "success"]


def test_an_interrupted_one_shot_runs_its_finally_unless_it_is_interrupted_again(sandbox):
    cleanup = shell("CLEAN", "echo @GV(RUN_STATUS) >> out.txt; sleep @GV(seconds)")
    sandbox.write(chain("MAIN", "echo began >> out.txt; sleep 600", **{"finally": [cleanup]}))
    for count, seconds in ((1, 0), (3, 600)):
        values = f'{{"seconds": {seconds}}}'
        one_shot = sandbox.start("-f", "MAIN", "--end", "--custom_values", values, until=None)
        sandbox.wait(lambda: len(sandbox.lines()) == count)  # noqa: B023
        one_shot.signal()
        if seconds:
            sandbox.wait(lambda: len(sandbox.lines()) == 4)
            one_shot.signal()
        assert one_shot.wait() == 1
    assert sandbox.lines() == ["began", "killed"] * 2
    assert (sandbox.runs()[0]["status"], sandbox.runs()[0]["reason"]) == (
        "killed",
        "runner was interrupted",
    )
