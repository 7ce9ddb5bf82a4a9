"""`run`, `@RESULT`, `call`, `for_each` and `repeat`."""

import json

from support import chain, process


def run(id, script, **keys):
    return {"id": id, "run": script, **keys}


def until_exists(name):
    return f"until [ -e {name} ]; do sleep 0.01; done"


SQUARE = chain(
    "SQUARE",
    run("MULTIPLY", "echo @GV(n) >> calls.txt\ntest ! -e broken-@GV(n)\nexpr @GV(n) '*' @GV(n)"),
    parameters={"n": {"type": "integer", "maximum": 10}},
    result={"n": "@GV(n)", "square": "@RESULT(MULTIPLY)"},
)


def test_run_stops_at_the_first_line_that_fails(sandbox):
    sandbox.write(chain("MAIN", run("P", "echo one >> out.txt\nfalse\necho two >> out.txt")))
    sandbox.force(code=1)
    assert sandbox.lines() == ["one"]


def test_results_come_back_in_the_order_of_the_items_and_readers_wait(on_any_store):
    project = on_any_store
    last_first = f"test @GV(item_index) = 2 || {{ {until_exists('c')}; }}; touch @GV(item)"
    project.write(
        chain(
            "MAIN",
            run("SAY", "printf '%s\\n' @RESULT(WORDS) @RESULT(SQUARES) @RESULT(NONE) > out.txt"),
            run("ONE_MORE", "echo @RESULT(SINGLE.square) > single.txt"),
            run("WORDS", f"{last_first}; echo @GV(item)@RESULT(END)", for_each=["a", "b", "c"]),
            run("END", "echo '!'"),
            run("LIST", "echo '[3, 1, 2]'"),
            {"id": "SQUARES", "for_each": "@RESULT(LIST)", "call": "SQUARE"}
            | {"with": {"n": "@GV(item)"}},
            {"id": "SINGLE", "call": "SQUARE", "with": {"n": "@RESULT(SQUARES.0.square)"}},
            run("NONE", "false", for_each=[]),
        ),
        SQUARE,
    )
    project.force()
    assert list(map(json.loads, project.lines())) == [
        ["a!", "b!", "c!"],
        [{"n": 3, "square": "9"}, {"n": 1, "square": "1"}, {"n": 2, "square": "4"}],
        [],
    ]
    assert project.lines("single.txt") == ["81"]
    assert project.statuses("MAIN") == ["success"]


def test_a_failed_item_lets_the_rest_finish_and_a_resume_redoes_only_that(on_any_store):
    project = on_any_store
    alone = "mkdir busy; echo @GV(item) >> out.txt; rmdir busy; test ! -e broken-@GV(item)"
    on_fail = {"on_fail": [{"id": "console", "message": "ALERT @GV(ERROR)"}]}
    project.write(
        chain(
            "MAIN",
            run("EACH", f"{alone}; echo @GV(item)", for_each=[1, 2, 3, 4], max_parallel=1)
            | {"notifications": on_fail},
            {"id": "CALL", "call": "SQUARE", "with": {"n": 2}},
            run("SUM", "echo @RESULT(EACH) @RESULT(CALL.square) > sum.txt"),
        ),
        SQUARE,
    )
    broken = [project.write_file(f"broken-{item}", "") for item in (2, 3)]
    printed = project.force(code=1).stdout
    assert printed.count("ALERT") == 1
    assert "ALERT 2 of 4 items failed: item 1 (2, run " in printed
    for file in broken:
        file.unlink()
    project.start()
    project.run("resume", project.runs("MAIN")[0]["id"], "--wait")
    assert project.lines() == ["1", "2", "3", "4", "2", "3"]
    assert project.lines("sum.txt") == ['["1","2","3","4"] 4']
    assert project.statuses("SQUARE") == ["success"]


def test_a_call_is_retried_and_timed_out_like_any_process(on_any_store):
    project = on_any_store
    second_time = "test -e seen-@GV(n) || { touch seen-@GV(n); false; }"
    project.write(
        chain(
            "MAIN",
            {"id": "AGAIN", "for_each": [1, 2], "call": "FLAKY", "retries": 1}
            | {"with": {"n": "@GV(item)"}},
            {"id": "LATE", "call": "SLOW", "timeout": "200ms", "depends_process": "AGAIN"},
        ),
        chain("FLAKY", second_time, parameters={"n": {}}),
        chain("SLOW", "sleep 60") | {"finally": [run("TIDY", "echo @GV(RUN_STATUS) > out.txt")]},
    )
    project.force(code=1)
    assert sorted(project.statuses("FLAKY")) == ["failed", "failed", "success", "success"]
    assert project.runs("MAIN")[0]["reason"].startswith("LATE: timed out after")
    assert project.lines() == ["killed"]


def test_what_cannot_be_evaluated_fails_its_process_with_the_cause(sandbox):
    goes_on = {"chain_action_on_fail": "continue"}
    sandbox.write(
        chain(
            "MAIN",
            run("WORD", "echo eleven"),
            run("NO_LIST", "true", for_each="@RESULT(WORD)", **goes_on),
            {"id": "UNFIT", "call": "SQUARE", "with": {"n": "@RESULT(WORD)"}, **goes_on},
            run("ENDLESS", "echo @RESULT(WORD.nope)", repeat={"every": "5ms"}, **goes_on),
            {"id": "NO_RESULT", "call": "EMPTY", **goes_on},
        ),
        chain("EMPTY", "true", result="@RESULT(P1.total)"),
        SQUARE,
    )
    sandbox.force()
    errors = {one["process"]: one["error"] for one in sandbox.query("SELECT * FROM attempts")}
    assert errors["NO_LIST"].startswith("for_each: it is not JSON")
    assert "of SQUARE failed: parameter n: " in errors["UNFIT"]
    assert "WORD.nope" in errors["ENDLESS"]
    assert "of EMPTY failed: result: " in errors["NO_RESULT"]
    assert sandbox.lines("calls.txt") == []


def test_repeat_goes_on_until_its_condition_holds_or_its_deadline_passes(on_any_store):
    project = on_any_store
    on_fail = {"on_fail": [{"id": "console", "message": "ALERT @GV(PROCESS_ID)"}]}
    count = "echo x >> @GV(PROCESS_ID); wc -l < @GV(PROCESS_ID)"
    project.write(
        chain(
            "MAIN",
            run("COUNT", count, repeat={"until": {"@RESULT(COUNT)": {"$gte": 3}}, "every": "5ms"}),
            run("TRY", f"test $({count}) = 2", repeat={"every": "5ms"}),
            run(
                "NEVER",
                "echo @RESULT(COUNT) > out.txt; exit 7",
                depends_process="TRY",
                repeat={"every": "1s", "deadline": "1500ms"},
            ),
            defaults_processes={"notifications": on_fail},
        )
    )
    printed = project.force(code=1).stdout
    assert (project.lines(), len(project.lines("TRY"))) == (["3"], 2)
    assert [line.split()[-1] for line in printed.splitlines() if "ALERT" in line] == ["NEVER"]
    reason = project.runs()[0]["reason"]
    assert reason.startswith("NEVER: not done by its deadline of 1")
    assert "exit code 7" in reason


def test_items_are_made_as_room_appears_and_a_kill_makes_no_more(on_any_store):
    project = on_any_store
    project.write_file("items.json", json.dumps(list(range(5000))))
    project.write(
        chain(
            "MAIN",
            process("LIST", "iterable", {"jsonFile": "items.json"}),
            process("EACH", "wait", {"seconds": 600}, for_each="@RESULT(LIST)", max_parallel=300),
        )
    )
    project.start()
    run_id = project.json("start", "MAIN")["id"]
    project.wait(lambda: project.statuses("MAIN/EACH").count("running") == 300)
    project.run("kill", run_id, "--wait")
    statuses = project.statuses("MAIN/EACH")
    assert (statuses.count("killed"), project.statuses("MAIN")) == (300, ["killed"])
    assert len(statuses) <= 400
    assert project.query("SELECT * FROM attempts WHERE ended_at IS NULL") == []
