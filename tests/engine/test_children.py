"""Dependent, child and iterable chains."""

import json

from support import chain, process, shell


def listing(items, **keys):
    return process(
        "LIST", "iterable", {"objects": items}, output_iterable="PROCESS_EXEC_DATA_OUTPUT", **keys
    )


def each(mode, *processes, **keys):
    parent = {"chain_id": "MAIN", "process_id": "LIST"}
    return chain("EACH", *processes, depends_chains=parent, iterable=mode, input="item", **keys)


def test_parallel_items_read_what_they_shared_themselves(on_any_store):
    """W13"""
    project = on_any_store
    shares = [{"key": "OWN", "name": "ITEM", "value": "@GV(item)"}]
    meet = "touch @GV(item); until [ -e a ] && [ -e b ] && [ -e c ]; do sleep 0.01; done"
    project.write(
        chain("MAIN", listing(["a", "b", "c"])),
        each(
            "parallel",
            shell("SHARE", "true", output_share=shares),
            shell("MEET", meet, depends_process="SHARE"),
            shell("READ", "echo @GV(item)=@GV(OWN_ITEM) >> out.txt", depends_process="MEET"),
        ),
    )
    project.force("MAIN", "-fd")
    assert sorted(project.lines()) == ["a=a", "b=b", "c=c"]


def test_a_failed_parallel_item_fails_the_parent_and_falsy_items_run(on_any_store):
    """W15"""
    project = on_any_store
    project.write(
        chain("MAIN", listing([0, "", False, "bad"], fail_on_child_fail=True)),
        each("parallel", "echo [@GV(item)] >> out.txt; test x@GV(item) != xbad"),
    )
    project.force("MAIN", "-fd", code=1)
    assert sorted(project.lines()) == ["[0]", "[]", "[bad]", "[false]"]
    assert "of EACH failed: P1: exit code 1" in project.runs("MAIN")[0]["reason"]


def test_items_that_are_not_json_fail_the_process(sandbox):
    """W15"""
    sandbox.write(
        chain("MAIN", shell("LIST", "echo nope", output_iterable="PROCESS_EXEC_MSG_OUTPUT")),
        each("serie", "true"),
    )
    sandbox.force("MAIN", "-fd", code=1)
    assert "PROCESS_EXEC_MSG_OUTPUT is not JSON" in sandbox.runs()[0]["reason"]


def test_a_forced_iterable_runs_every_item_before_the_exit(on_any_store):
    """W15"""
    project = on_any_store
    project.write(
        chain("MAIN", listing([])),
        each(
            "serie",
            "echo @GV(item) >> out.txt; test @GV(item) != 4",
            abort_iteration_serie_on_error=True,
        ),
    )
    project.force("EACH", "--input_values", "[1, 2, 3]")
    project.force("EACH", "--input_values", "[4, 5]", code=1)
    assert project.lines() == ["1", "2", "3", "4"]
    assert project.statuses()[-3:] == ["failed", "failed", "skipped"]


def test_dependents_do_not_wait_for_parallel_items_but_the_end_of_the_chain_does(on_any_store):
    project = on_any_store
    events = {
        e: [{"id": "console", "message": f"{e} @GV(PROCESS_EXEC_DATA_OUTPUT)"}]
        for e in ("on_start_childs", "on_end_childs")
    }
    project.write(
        chain(
            "MAIN",
            listing(["x"], notifications=events),
            shell("AFTER", "echo AFTER >> out.txt", depends_process="LIST"),
        ),
        each("parallel", "until [ -s out.txt ]; do sleep 0.01; done; echo ITEM >> out.txt"),
        chain("NEXT", "echo NEXT >> out.txt", depends_chains=["MAIN"]),
    )
    printed = project.force("MAIN", "-fd").stdout
    assert project.lines() == ["AFTER", "ITEM", "NEXT"]
    assert printed.index('on_start_childs ["x"]') < printed.index('on_end_childs ["x"]')


def test_a_serie_item_runs_its_processes_in_file_order_and_judges_each_in_turn(sandbox):
    shares = [{"key": "IS", "name": "BIG", "value": "@GT(@GV(item),1)"}]
    sandbox.write(
        chain("MAIN", listing([1, 2])),
        each(
            "serie",
            shell("FIRST", "sleep 0.05; echo first >> out.txt", output_share=shares),
            shell("BIG", "echo big >> out.txt", depends_process={"$true": "@GV(IS_BIG)"}),
            shell("LAST", "echo last >> out.txt"),
        ),
    )
    sandbox.force("MAIN", "-fd")
    assert sandbox.lines() == ["first", "last", "first", "big", "last"]


def test_a_long_series_of_items_that_run_nothing_ends(sandbox):
    sandbox.write_file("items.json", json.dumps(list(range(3000))))
    lister = process(
        "LIST", "iterable", {"jsonFile": "items.json"}, output_iterable="PROCESS_EXEC_DATA_OUTPUT"
    )
    sandbox.write(
        chain("MAIN", lister), each("serie", shell("NO", "false", depends_process={"a": "b"}))
    )
    sandbox.force("MAIN", "-fd")
    assert sandbox.statuses() == ["success"] * 3001


def test_resuming_a_parent_goes_on_from_the_failed_item(on_any_store):
    project = on_any_store
    project.write(
        chain(
            "MAIN",
            shell(
                "LIST",
                "echo LIST >> out.txt; echo '[1,2,3]'",
                output_iterable="PROCESS_EXEC_MSG_OUTPUT",
                fail_on_child_fail=True,
            ),
            shell("AFTER", "echo AFTER >> out.txt", depends_process="LIST"),
        ),
        each("serie", "echo @GV(item) >> out.txt; test @GV(item) != 2 -o -e mended"),
    )
    project.force("MAIN", "-fd", code=1)
    project.write_file("mended", "")
    project.start()
    project.run("resume", project.runs("MAIN")[0]["id"], "--wait")
    assert project.lines() == ["LIST", "1", "2", "2", "3", "AFTER"]
    assert set(project.statuses()) == {"success"}


def test_killing_a_parent_kills_its_items_and_skips_the_rest(on_any_store):
    project = on_any_store
    project.write(
        chain("MAIN", listing([1, 2])),
        each("serie", "echo @GV(item) >> out.txt; test -e mended || sleep 60"),
    )
    project.start()
    run_id = project.json("start", "MAIN")["id"]
    project.wait(project.lines)
    project.run("kill", run_id, "--wait")
    assert project.statuses() == ["killed", "killed", "skipped"]
    project.write_file("mended", "")
    project.run("resume", run_id, "--wait")
    assert project.lines() == ["1", "1", "2"]


def test_a_failed_dependent_fails_the_one_shot(sandbox):
    sandbox.write(chain("MAIN", "true"), chain("NEXT", "false", depends_chains=["MAIN"]))
    sandbox.force("MAIN", "-fd", code=1)
    first, second = sandbox.runs()
    assert (second["cause"], second["scheduled_at"]) == (first["id"], first["scheduled_at"])
