"""Pools, across chains, processes and calls."""

from support import chain, shell

HOLD = "echo @GV(CHAIN_ID) >> out.txt; until [ -e go-@GV(CHAIN_ID) ]; do sleep 0.01; done"


def test_pools_are_taken_whole_or_not_at_all_and_by_priority(on_any_store):
    project = on_any_store
    project.write(
        chain("FIRST", HOLD, pools={"db": 2}),
        chain("BOTH", shell("P", HOLD, pools=["gpu", "db"])),
        chain("GPU", HOLD, pools="gpu"),
        chain("URGENT", HOLD, pools={"db": 2}, priority=5),
        config={"pools": {"db": 2, "gpu": 1}},
    )
    project.start()
    for name in ("FIRST", "BOTH", "GPU", "URGENT"):
        project.run("start", name)
    project.wait(lambda: project.lines() == ["FIRST", "GPU"])  # BOTH holds nothing while it waits
    assert project.statuses("URGENT") == ["queued"]
    for name in ("GPU", "BOTH", "URGENT"):
        project.write_file(f"go-{name}", "")
    project.wait_for_runs(1)
    project.write_file("go-FIRST", "")
    project.wait_for_runs(4)
    assert project.lines() == ["FIRST", "GPU", "URGENT", "BOTH"]
    assert {row["running"] for row in project.query("SELECT * FROM queues")} == {0}


def test_a_name_with_an_expression_is_a_lock_for_each_value(on_any_store):
    project = on_any_store
    hold = "echo @GV(env) >> out.txt; until [ -e go ]; do sleep 0.01; done"
    project.write(chain("DEPLOY", hold, pools=["deploy-@GV(env)"], max_concurrent_runs=3))
    project.start()
    for env in ("live", "live", "live", "test"):
        project.run("start", "DEPLOY", "--set", f"env={env}")
    project.run("start", "DEPLOY", "--set", "other=1", code=None)
    project.wait(lambda: project.lines() == ["live", "test"])
    assert project.statuses() == ["running", "queued", "queued", "running", "failed"]
    assert project.runs()[-1]["reason"].startswith("pools: ")
    project.write_file("go", "")
    project.wait_for_runs(5)
    assert project.query("SELECT * FROM queues") == []


def test_a_caller_lends_what_it_holds_and_the_limit_still_stands(on_any_store):
    project = on_any_store
    alone = "mkdir busy && sleep 0.02 && rmdir busy"
    project.write(
        chain(
            "MAIN",
            {"id": "CALLS", "for_each": [1, 2, 3], "call": "INNER"},
            shell("OWN", alone, pools="db", for_each=[1, 2]),
            {"id": "HELD", "call": "INNER", "pools": "db", "depends_process": "CALLS"},
            pools="db",
            queue="serial",
        ),
        chain("INNER", shell("P", alone, pools="db"), pools="db", queue="serial"),
        config={"pools": {"db": 1}},
    )
    project.force("MAIN,INNER")
    assert project.statuses("INNER") == ["success"] * 5


def test_lower_priorities_do_not_take_turns_to_keep_out_one_that_needs_two_pools(on_any_store):
    project = on_any_store
    project.write(
        chain("CPU", HOLD, pools="cpu"),
        chain("BOTH", shell("P", HOLD, pools=["cpu", "gpu"]), priority=1),
        chain("GPU", HOLD, pools="gpu"),
        config={"pools": {"cpu": 1, "gpu": 1}},
    )
    project.start()
    for name in ("CPU", "BOTH", "GPU"):
        project.run("start", name)
    for name in ("CPU", "BOTH", "GPU"):
        project.write_file(f"go-{name}", "")
    project.wait_for_runs(3)
    assert project.lines() == ["CPU", "BOTH", "GPU"]
