"""What an operator does at 03:00."""

import json
import subprocess

from support import RUNNER, chain, is_alive, process, shell


def test_see_why_a_run_failed_and_resume_it(on_any_store):
    project = on_any_store
    shares = [{"key": "GOT", "name": "ROWS", "value": "7"}]
    project.write(
        chain(
            "LOAD",
            shell("FETCH", "echo fetch >> out.txt; echo fetched", output_share=shares),
            shell(
                "PARSE",
                "printf 'no\\033[2J such table' >&2; test -e mended",
                depends_process="FETCH",
            ),
            shell("SAVE", "echo save @GV(day) @GV(GOT_ROWS) >> out.txt", depends_process="PARSE"),
            description="Loads the day",
        )
    )
    daemon = project.start()
    run_id = project.run("start", "LOAD", "--set", "day=mon", "--wait", code=1).stdout.strip()
    daemon.stop()

    (listed,) = project.json("runs", "--status", "failed")
    assert {"id": run_id, "chain": "LOAD", "trigger": "manual"}.items() <= listed.items()
    shown = project.run("show", run_id[:5]).stdout
    for wanted in (
        "PARSE: exit code 1: no\\x1b[2J such table",
        "day = mon",
        "pending",
        f"runner resume {run_id}",
    ):
        assert wanted in shown
    assert project.run("logs", run_id).stdout == "FETCH | fetched\nPARSE | no\x1b[2J such table"
    assert project.run("logs", run_id, "--process", "FETCH").stdout == "fetched\n"
    assert project.run("chains").stdout.split("\n")[1].startswith("LOAD   failed  failed")
    assert project.json("chains")[0]["description"] == "Loads the day"

    project.write_file("mended", "")
    assert "no daemon is running" in project.run("resume", run_id).stderr
    project.start()
    project.wait(lambda: project.statuses() == ["success"])
    assert project.lines() == ["fetch", "save mon 7"]
    assert "only a failed or killed run" in project.run("resume", run_id, code=1).stderr


def test_follow_a_log_and_kill_the_run(on_any_store):
    """W5"""
    project = on_any_store
    project.write(
        chain(
            "A",
            shell("P", "sleep 60 & echo $! > pid; echo begun; wait", retries=3),
            shell("NO", "echo no > out.txt", depends_process="P"),
        )
    )
    project.start()
    running, queued = (project.json("start", "A")["id"] for _ in range(2))
    follow = [RUNNER, "logs", running, "-f"]
    with subprocess.Popen(
        follow, cwd=project.path, env=project.environment(), stdout=subprocess.PIPE, text=True
    ) as follower:
        assert follower.stdout.readline() == "P | begun\n"
        assert project.json("kill", queued)["status"] == "killed"
        assert project.json("kill", running, "--wait")["reason"] == "killed by an operator"
        assert follower.wait(60) == 0
    assert not is_alive(project.read("pid"))
    assert project.lines() == []
    assert "already ended" in project.run("kill", running, code=1).stderr
    assert "no run has an id" in project.run("kill", "zzz", code=2).stderr
    assert [node["role"] for node in project.json("nodes")] == ["daemon"]


def test_history_can_be_read_while_the_plan_is_broken(sandbox):
    sandbox.write(chain("MAIN", "true"))
    sandbox.force()
    sandbox.write_file("plan.json", "{")
    assert len(json.loads(sandbox.run("--config", "config.json", "runs", "--json").stdout)) == 1


def test_commands_do_without_the_daemons_secrets_but_not_without_its_store(sandbox):
    config = {
        "executors": [{"id": "db", "type": "sql", "url": "@SECRET(DB_URL)"}],
        "notifiers": [{"id": "hook", "type": "webhook", "url": "@ENV(HOOK)"}],
        "global_values": [{"api": {"key": "@SECRET(KEY)"}}],
    }
    told = {"on_fail": [{"id": "hook"}]}
    sandbox.write_served(
        chain("a", process("P", "db", {"command": "SELECT 1"}), notifications=told),
        server={"apikey": "@SECRET(KEY)"},
        config=config,
    )
    sandbox.start(env={"DB_URL": "sqlite://", "KEY": "sesame", "HOOK": "http://localhost:1/"})
    sandbox.run("start", "a", "--wait")
    sandbox.run("add", "b", "--command", "true")
    assert "secret DB_URL is missing" in sandbox.run("validate", code=2).stderr
    sandbox.write(store="@ENV(UNSET)")
    assert "the store must be" in sandbox.run("runs", code=2).stderr


def test_chains_are_kept_in_the_store_with_no_files_at_all(on_any_store):
    project = on_any_store
    project.run(
        "add",
        "--name",
        "Say it",
        "--command",
        "echo one >> out.txt",
        "--timeout",
        "5m",
        "--group",
        "default",
    )
    project.start()
    project.run("update", "Say-it", "--schedule", "* * * * * *", "--command", "echo two >> out.txt")
    project.wait(project.lines)
    assert set(project.lines()) == {"two"}

    exported = project.run("export").stdout
    assert "minute" in project.run("update", "Say-it", "--schedule", "61 * * * *", code=2).stderr
    assert "exists already" in project.run("add", "Say-it", "--command", "true", code=1).stderr
    assert (
        "needs a unit"
        in project.run("add", "x", "--command", "true", "--timeout", "30", code=2).stderr
    )
    assert project.run("export").stdout == exported
    project.run("remove", "Say-it")
    assert project.json("chains") == []
    assert project.json("runs", "Say-it")
    project.run("add", "--file", "-", stdin=exported)
    assert project.run("export").stdout == exported


def test_chains_from_files_are_read_only_and_a_clash_can_be_removed(sandbox):
    sandbox.write(chain("FILED", "true"))
    for arguments in (
        ["add", "FILED", "--command", "x"],
        ["update", "FILED", "--disable"],
        ["remove", "FILED"],
    ):
        assert "is written in plan.json" in sandbox.run(*arguments, code=1).stderr
    sandbox.run("add", "BOTH", "--command", "true")
    sandbox.write(chain("BOTH", "true"))
    assert "stored chain BOTH: error" in sandbox.run("validate", code=2).stderr
    sandbox.run("remove", "BOTH")
    sandbox.run("validate")


def test_the_console_can_be_json_and_keeps_outside_text_in_its_place(sandbox):
    told = {"on_end": [{"id": "console", "message": "@GV(v)"}]}
    sandbox.write(chain("MAIN", "true", notifications=told, custom_values={"v": ""}))
    values = "--custom_values", json.dumps({"v": "a\x1b[31m\nforged line"})
    assert sandbox.force("MAIN", *values).stdout.endswith("info: a\\x1b[31m\n    forged line\n")
    lines = [
        json.loads(line)
        for line in sandbox.force("MAIN", *values, "--log-format", "json").stdout.splitlines()
    ]
    assert [(line.get("chain"), line.get("status")) for line in lines] == [
        ("MAIN", "running"),
        ("MAIN", "success"),
        (None, None),
    ]


def test_a_console_that_nobody_reads_holds_nothing_up(sandbox):
    told = {"on_end": [{"id": "console", "message": "x" * 200_000}]}
    sandbox.write(
        chain(
            "MAIN",
            "true",
            notifications=told,
            triggers=[{"id": "immediate", "times": 9, "delay": 20}],
        )
    )
    with subprocess.Popen(
        [RUNNER], cwd=sandbox.path, env=sandbox.environment(), stdout=subprocess.PIPE
    ) as daemon:
        try:
            sandbox.wait_for_runs(9)
        finally:
            daemon.kill()


def test_help_lists_every_command_and_the_shell_completes_chains(sandbox):
    sandbox.write(chain("BACKUP", "true"), chain("OTHER", "true"))
    listed = sandbox.run("--help").stdout
    assert all(
        f"  {name} " in listed for name in ("validate", "forecast", "backfill", "worker", "import")
    )
    assert "_RUNNER_COMPLETE" in sandbox.run("completion", "zsh").stdout
    typed = {
        "_RUNNER_COMPLETE": "bash_complete",
        "COMP_WORDS": "runner start BA",
        "COMP_CWORD": "2",
    }
    assert sandbox.run(env=typed).stdout.split() == ["plain,BACKUP"]
