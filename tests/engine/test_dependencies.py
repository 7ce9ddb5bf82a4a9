"""Which processes run, and in what order."""

from support import chain, process, shell


def say(id, **keys):
    return shell(id, f"echo {id} >> out.txt", **keys)


def once_there(name):
    return f"until [ -e {name} ]; do sleep 0.01; done"


def test_after_an_abort_nothing_starts_however_late_a_sibling_ends(on_any_store):
    """W11"""
    project = on_any_store
    project.write(
        chain(
            "MAIN",
            shell("BAD", "exit 3"),
            shell("SLOW", f"{once_there('go')}; echo SLOW >> out.txt"),
            say("AFTER_SLOW", depends_process="SLOW"),
            say("HANDLER", depends_process={"$fail": "BAD"}),
        )
    )
    one_shot = project.start("-f", "MAIN", "--end", until="exit code 3")
    project.write_file("go", "")
    assert one_shot.wait() == 1
    assert project.lines() == ["SLOW"]
    assert "this $fail never runs" in one_shot.log
    assert project.runs()[0]["reason"] == "BAD: exit code 3"


def test_a_boolean_beside_a_state_waits_for_the_process(sandbox):
    """W14"""
    shares = [{"key": "A", "name": "OK", "value": "true"}]
    sandbox.write(
        chain(
            "MAIN",
            say("A", output_share=shares),
            say("YES", depends_process={"$and": [{"$true": "@GV(A_OK)"}, {"$end": "A"}]}),
            say("NO", depends_process={"$and": [{"$false": "@GV(A_OK)"}, {"$end": "A"}]}),
        )
    )
    sandbox.force()
    assert sandbox.lines() == ["A", "YES"]


def test_comparisons_keep_decimals_and_match_numbers_in_lists(sandbox):
    """W17"""
    sandbox.write(
        chain(
            "MAIN",
            say("NO_EQ", depends_process={"1.5": {"$eq": "1.2"}}),
            say("GT", depends_process={"1.5": {"$gt": "1.2"}}),
            say("IN", depends_process={"2": {"$in": ["2"]}}),
        )
    )
    sandbox.force()
    assert sorted(sandbox.lines()) == ["GT", "IN"]


def test_running_is_seen_wherever_the_process_stands_in_the_file(sandbox):
    """W24"""
    sandbox.write(
        chain(
            "MAIN",
            shell("BEFORE", "touch before", depends_process={"$running": "LONG"}),
            shell("LONG", f"{once_there('before')}; {once_there('after')}", timeout="30s"),
            shell("AFTER", "touch after", depends_process={"$running": "LONG"}),
            say("NO", depends_process={"$stopped": "LONG"}),
        )
    )
    sandbox.force()
    assert sandbox.lines() == []


def test_the_object_form_of_an_action_and_the_config_default_are_honoured(sandbox):
    """W23"""
    plan = chain("MAIN", shell("BAD", "false", chain_action_on_fail={"action": "continue"}))
    sandbox.write(plan)
    sandbox.force(code=0)
    sandbox.write(plan, config={"defaults": {"process": {"ignore_in_final_chain_status": False}}})
    sandbox.force(code=1)


def test_a_chain_retry_counts_up_and_only_success_starts_dependents(on_any_store):
    """W10"""
    project = on_any_store
    command = "echo try @GV(CHAIN_RETRIES_COUNT) >> out.txt; [ @GV(CHAIN_RETRIES_COUNT) = 2 ]"
    events = {
        e: [{"id": "console", "message": f"{e} @GV(CHAIN_RETRIES_COUNT)"}]
        for e in ("on_end", "on_retry", "on_fail")
    }
    project.write(
        chain(
            "MAIN",
            shell("P", command, chain_action_on_fail="retry"),
            retries=5,
            retry_delay="10ms",
            notifications=events,
        ),
        chain("NEXT", say("NEXT"), depends_chains=["MAIN"]),
    )
    printed = project.force("MAIN", "-fd").stdout
    assert project.lines() == ["try 0", "try 1", "try 2", "NEXT"]
    assert [line.split("info: ")[1] for line in printed.splitlines() if "info: " in line] == [
        "on_retry 1",
        "on_retry 2",
        "on_end 2",
    ]


def test_retry_delays_grow_by_the_backoff(on_any_store):
    project = on_any_store
    project.write(
        chain("MAIN", shell("P", "false", retries=3, retry_delay="20ms", retry_backoff=2))
    )
    project.force(code=1)
    tried = project.query("SELECT * FROM attempts ORDER BY number")
    made_at = {step["number"]: step["at"] for step in project.query("SELECT * FROM steps")}
    assert [round(one["due_at"] - made_at[one["number"]], 3) for one in tried] == [
        0,
        0.02,
        0.04,
        0.08,
    ]
    assert all(one["started_at"] >= one["due_at"] for one in tried)


def test_processes_in_one_queue_run_one_at_a_time_by_priority(on_any_store):
    """W12"""
    project = on_any_store

    def queued(id, priority):
        return shell(
            id,
            f"mkdir busy && echo {id} >> out.txt && sleep 0.02 && rmdir busy",
            queue="disk",
            priority=priority,
        )

    project.write(
        chain("ONE", queued("LOW", 0), queued("HIGH", 9)),
        chain("TWO", queued("MID", 5), queued("LAST", -1)),
    )
    project.force("ONE,TWO")
    assert project.lines() == ["HIGH", "MID", "LOW", "LAST"]


def test_no_more_processes_run_at_once_than_allowed_and_waits_hold_no_slot(sandbox):
    exclusive = "mkdir busy && sleep 0.01 && rmdir busy"
    waits = process("WAIT", "wait", {"file": "done"})
    last = shell("DONE", "touch done", depends_process=[f"P{n}" for n in range(2, 10)])
    sandbox.write(chain("MAIN", waits, *[exclusive] * 8, last), max_parallel_processes=1)
    sandbox.force()
    assert sandbox.statuses() == ["success"]


def test_a_timeout_covers_each_attempt_and_honours_its_action(on_any_store):
    """W5"""
    project = on_any_store
    project.write(
        chain(
            "FAILS",
            shell("P", "sleep 60", timeout={"delay": "50ms"}, retries=1),
            say("NO", depends_process="P"),
        ),
        chain(
            "ENDS",
            shell("P", "sleep 60", timeout={"delay": "50ms", "action": "end"}),
            say("YES", depends_process="P"),
        ),
    )
    project.force("FAILS,ENDS", code=1)
    assert project.lines() == ["YES"]
    assert {run["chain"]: run["reason"] for run in project.runs()} == {
        "FAILS": "P: timed out after 50ms",
        "ENDS": None,
    }
    assert len(project.query("SELECT * FROM attempts WHERE status = 'timeout'")) == 3


def test_forcing_a_process_with_its_dependents(sandbox):
    sandbox.write(
        chain(
            "MAIN",
            say("A"),
            say("B", depends_process="A"),
            say("X"),
            say("C", depends_process=["B", "X"]),
            say("D", depends_process="C"),
        )
    )
    sandbox.force("MAIN", "-fp", "B", "-fpd")
    assert sandbox.lines() == ["B", "C", "D"]


def test_an_expression_that_fails_fails_its_process_with_the_reason(sandbox):
    """W2"""
    sandbox.write(
        chain("COMMAND", "echo @SECRET(NOT_SET)"),
        chain("CONDITION", say("P", depends_process={"$true": "@SECRET(NOT_SET)"})),
        chain(
            "SHARE", say("P", output_share=[{"key": "A", "name": "B", "value": "@SECRET(NOT_SET)"}])
        ),
    )
    sandbox.force("COMMAND,CONDITION,SHARE", code=1)
    assert all("secret NOT_SET is missing" in run["reason"] for run in sandbox.runs())
