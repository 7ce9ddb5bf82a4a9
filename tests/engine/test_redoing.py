"""`rerun`, and `resume` with `--done` and `--latest`."""

from support import chain, shell


def say(id, text, **keys):
    return shell(id, f"echo {text} >> out.txt", **keys)


def test_a_rerun_has_the_same_values_and_date_on_todays_plan(on_any_store):
    project = on_any_store
    values = "@GV(env) @GV(stamp) @GV(sent) @GV(SCHEDULED_AT)"
    parameters = {"env": {"enum": ["live", "test"]}, "stamp": {"default": "@GV(RUN_ID)"}}
    project.write_served(chain("MAIN", say("P", f"old {values}"), parameters=parameters))
    daemon = project.start()
    first = project.post("/MAIN", {"env": "live", "sent": "$(id)"}).body["run_id"]
    project.wait_for_runs(1)
    daemon.stop()

    def edit(**more):
        process = say("P", f"new {values} @GV(added)")
        project.write_served(chain("MAIN", process, parameters=parameters | more))

    edit(added={})
    assert "parameter added: it is missing" in project.run("rerun", first, code=2).stderr
    edit(added={"default": "yes"})
    project.start()
    project.run("pause", "MAIN")
    second = project.json("rerun", first, "--wait")
    old, new = project.lines()
    assert old.startswith(f"old live {first} $(id) ")
    assert new == f"new {old.removeprefix('old ')} yes"
    assert (second["status"], second["cause"]) == ("success", first)


def test_a_process_that_is_done_by_hand_lets_the_rest_run_and_the_run_says_so(on_any_store):
    project = on_any_store
    project.write(
        chain(
            "MAIN",
            say("LOCK", "LOCK", on_resume="rerun"),
            shell("LOAD", "false", for_each=[1, 2], depends_process="LOCK"),
            say("SEND", "SEND", depends_process="LOAD"),
        )
        | {"finally": [say("UNLOCK", "UNLOCK")]}
    )
    project.start()
    run_id = project.json("start", "MAIN", "--wait", code=1)["id"]
    mistyped = project.run("resume", run_id, "--done", "LOCK", "--done", "LAOD", code=None)
    assert "did you mean 'LOAD'?" in mistyped.stderr
    assert project.statuses("MAIN") == ["failed"]
    resumed = project.json("resume", run_id, "--done", "LOAD", "--note", "from the mail", "--wait")
    assert project.lines() == ["LOCK", "UNLOCK", "LOCK", "SEND", "UNLOCK"]
    assert resumed["status"] == "success"
    assert resumed["reason"].startswith("LOAD was marked done by os:")
    assert resumed["reason"].endswith(": from the mail")
    audited = project.query("SELECT action, note FROM audit WHERE action LIKE 'resume%'")
    assert audited == [{"action": "resume-done", "note": "LOAD: from the mail"}]


def test_the_latest_plan_reaches_items_and_called_chains_and_repeats_nothing(on_any_store):
    project = on_any_store

    def write(age, check, *more):
        each = f"echo {age} item @GV(item) >> out.txt; test @GV(item) = 1 || {check}"
        project.write(
            chain(
                "MAIN",
                say("FIRST", f"{age} first"),
                shell("EACH", each, for_each=[1, 2], depends_process="FIRST"),
                {"id": "CALL", "call": "INNER", "depends_process": "FIRST"},
                *more,
            ),
            chain("INNER", say("A", f"{age} inner"), shell("B", check, depends_process="A")),
        )

    write("old", "false", shell("GONE", "false", depends_process="FIRST"))
    daemon = project.start()
    run_id = project.json("start", "MAIN", "--wait", code=1)["id"]
    project.write_file("out.txt", "")
    write("new", "true", say("ADDED", "added"))
    daemon.wait_for_log("reloaded")
    project.run("resume", run_id, "--wait", code=1)
    assert project.lines() == ["old item 2"]
    project.run("resume", run_id, "--latest", "--wait")
    assert sorted(project.lines()[1:]) == ["added", "new item 2"]
    shown = project.json("show", run_id)["processes"]
    assert {one["id"]: one["status"] for one in shown} == dict.fromkeys(
        ("FIRST", "EACH", "CALL", "ADDED"), "success"
    )


def test_a_run_that_was_cancelled_before_its_start_time_waits_for_it_again(sandbox):
    sandbox.write(chain("MAIN", "true"))
    run_id = sandbox.json("start", "MAIN", "--at", "1h")["id"]
    sandbox.run("kill", run_id)
    assert sandbox.json("resume", run_id)["reason"] == "waiting for its start time"


def test_the_latest_plan_brings_its_corrected_lists_defaults_and_trigger_values(sandbox):
    def write(age, untouched, half_done):
        values = "@GV(item) @GV(p) @GV(sent) @GV(c)"
        route = {"id": "server", "server": {"id": "web", "path": "MAIN"}}
        sandbox.write_served(
            chain(
                "MAIN",
                shell("NONE", f"echo {values} >> out.txt; test @GV(item) != typo")
                | {"for_each": untouched},
                shell("HALF", "test @GV(item) != typo", for_each=half_done),
                parameters={"p": {"default": age}, "sent": {"default": age}},
                triggers=[route | {"custom_values": {"c": age}}],
            )
        )

    write("old", ["typo"], ["a", "typo"])
    daemon = sandbox.start()
    run_id = sandbox.post("/MAIN", {"sent": "old"}).body["run_id"]
    sandbox.wait_for_runs(1, "MAIN")
    write("new", ["b"], ["a", "b"])
    daemon.wait_for_log("reloaded")
    resumed = sandbox.json("resume", run_id, "--latest", "--wait", code=1)
    assert "list has changed, but 1 of its old items" in resumed["reason"]
    assert sandbox.lines()[1:] == ["b new old new"]
    sandbox.run("rerun", run_id, "--wait")
    assert sandbox.lines()[2:] == ["b new old new"]
