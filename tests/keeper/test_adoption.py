"""Commands run on after `kill -9`, and the next daemon records them as if nothing had happened."""

import json
import signal
import time

import psutil

from support import chain, is_alive, process, shell
from support.attempts import attempts_of
from support.cluster import until_exists

SECRET = "hunter2-Xk9"
JOBS = """
import os, time

def total(amounts, token):
    open("python-began", "w").close()
    while not os.path.exists("first"):
        time.sleep(0.02)
    return {"total": sum(amounts), "token": token}
"""


def exists(sandbox, *names):
    return lambda: all((sandbox.path / name).exists() for name in names)


def test_commands_run_on_and_are_recorded_with_their_own_code_and_whole_output(on_any_store):
    project = on_any_store
    share = [{"key": "OUT", "name": "TEXT", "value": "@GV(PROCESS_EXEC_MSG_OUTPUT)"}]
    project.write(
        chain(
            "ENDS_MEANWHILE",
            shell(
                "SHORT",
                f"seq 50000; touch short; {until_exists('first')}; echo last; touch short-ended",
                output_share=share,
            ),
            process(
                "NEXT",
                "shell",
                {"command": "cat > shared.txt", "stdin": "@GV(OUT_TEXT)"},
                depends_process="SHORT",
            ),
        ),
        chain(
            "RUNS_ON",
            shell(
                "LONG",
                f"echo one; {until_exists('first')}; echo two; {until_exists('second')};"
                " echo three; echo why >&2; exit 7",
            ),
        ),
        chain("TIMES_OUT", shell("SLOW", "echo $$ > slow; exec sleep 600", timeout="3s")),
        chain("IS_KILLED", shell("KILLED", "echo $$ > killed; exec sleep 600")),
    )
    daemon = project.start("-f", "ENDS_MEANWHILE,RUNS_ON,TIMES_OUT,IS_KILLED")
    project.wait(exists(project, "short", "slow", "killed"))
    project.wait(lambda: attempts_of(project)["LONG"].stdout == "one\n")
    daemon.kill()
    project.write_file("first", "")
    project.wait(exists(project, "short-ended"))
    project.wait(lambda: not is_alive(project.read("slow")))  # with no daemon
    back_at = time.time()

    # The second daemon dies too, so the third adopts from a keeper that neither has started.
    daemon = project.start()
    project.wait_for_runs(2)
    project.wait(lambda: attempts_of(project)["LONG"].stdout == "one\ntwo\n")
    daemon.kill()
    daemon = project.start()
    project.run("kill", project.runs("IS_KILLED")[0]["id"])
    project.write_file("second", "")
    project.wait_for_runs(4)

    ended, numbers = attempts_of(project), "".join(f"{n}\n" for n in range(1, 50001))
    assert (ended["SHORT"].status, ended["SHORT"].stdout) == ("success", numbers + "last\n")
    assert project.read("shared.txt") == numbers + "last\n"
    assert ended["LONG"] == ("failed", 7, "exit code 7: why", "one\ntwo\nthree\n", "why\n")
    assert ended["SLOW"][:3] == ("timeout", None, "timed out after 3s")
    assert ended["KILLED"].status == "killed"
    assert not is_alive(project.read("killed"))
    rows = {row["process"]: row for row in project.query("SELECT * FROM attempts")}
    assert len(rows) == len(project.query("SELECT * FROM attempts")) == 5
    assert rows["SHORT"]["ended_at"] < back_at
    assert rows["SHORT"]["cpu_time"] > 0
    assert daemon.stop() == 0
    project.wait(lambda: not project.keepers())
    assert project.keeper_files() == []


def test_a_keeper_with_nothing_to_run_exits_and_its_spool_is_collected(sandbox):
    sandbox.write(
        chain(
            "MAIN",
            process(
                "P",
                "shell",
                {"command": f"touch began; {until_exists('go')}; echo [5]", "outputJSON": True},
                output=[{"file_name": "out.txt", "write": ["@GV(PROCESS_EXEC_JSON_0)"]}],
            ),
        )
    )
    daemon = sandbox.start("-f", "MAIN")
    sandbox.wait(exists(sandbox, "began"))
    daemon.kill()
    sandbox.write_file("go", "")
    sandbox.wait(lambda: not sandbox.keepers())
    daemon = sandbox.start()
    assert sandbox.wait_for_runs(1)[0]["status"] == "success"
    assert sandbox.lines() == ["5"]
    sandbox.wait(lambda: not sandbox.keepers())
    assert daemon.stop() == 0
    assert sandbox.keeper_files() == []


def test_a_secret_in_output_stays_off_the_disk_but_whole_in_the_values(sandbox):
    def written(name, value):
        return [{"file_name": name, "write": [f"@GV(PROCESS_EXEC_{value})"]}]

    sandbox.write_file("jobs.py", JOBS)
    halves = "printf %.5s @SECRET(KEY); sleep 0.2; echo @SECRET(KEY) | cut -c6-"
    call = {"function": "jobs:total", "parameters": {"amounts": [1, 2], "token": "@SECRET(KEY)"}}
    sandbox.write(
        chain(
            "MAIN",
            shell(
                "SHELL",
                f"touch began; {until_exists('first')}; {halves}",
                output=written("shell.txt", "MSG_OUTPUT"),
            ),
            process("PYTHON", "python", call, output=written("python.txt", "DATA_OUTPUT")),
        )
    )
    sandbox.env["KEY"] = SECRET
    daemon = sandbox.start("-f", "MAIN")
    sandbox.wait(exists(sandbox, "began", "python-began"))
    keeper = daemon.keeper
    for one in (keeper, *keeper.children(recursive=True)):
        try:
            assert SECRET not in " ".join(one.cmdline())
        except psutil.NoSuchProcess:
            continue
    assert "KEY" not in keeper.environ()
    daemon.kill()
    sandbox.write_file("first", "")
    spooled = lambda: b"".join(f.read_bytes() for f in sandbox.keeper_files() if f.is_file())  # noqa: E731
    sandbox.wait(lambda: spooled().count(b'"code": 0') == 2)
    assert b"***" in spooled()
    assert SECRET[:5].encode() not in spooled()

    sandbox.start()
    assert sandbox.wait_for_runs(1)[0]["status"] == "success"
    assert attempts_of(sandbox)["SHELL"].stdout == "***\n"
    assert sandbox.read("shell.txt").strip() == SECRET
    assert json.loads(sandbox.read("python.txt")) == {"total": 3, "token": SECRET}


def test_a_keeper_that_dies_loses_only_what_it_held(sandbox):
    sandbox.write_served(
        chain("held", shell("HELD", "echo so far; echo $$ > pid; exec sleep 600")),
        chain("next", shell("NEXT", "echo ran >> out.txt")),
    )
    daemon = sandbox.start()
    sandbox.post("/held")
    sandbox.wait(lambda: sandbox.read("pid") and attempts_of(sandbox)["HELD"].stdout)
    (keeper := daemon.keeper).suspend()
    sandbox.post("/next")  # its request is sent, but never read
    keeper.kill()
    sandbox.wait_for_runs(2)
    ended = attempts_of(sandbox)
    assert (ended["HELD"].status, ended["HELD"].stdout) == ("lost", "so far\n")
    assert "the keeper that held it died" in ended["HELD"].error
    assert not is_alive(sandbox.read("pid"))
    assert (ended["NEXT"].status, sandbox.lines()) == ("success", ["ran"])


def test_an_attempt_that_never_reached_the_keeper_runs_unless_the_machine_has_rebooted(sandbox):
    sandbox.write_served(chain("a", "echo ran >> out.txt"))
    for has_rebooted in (False, True):
        daemon, before = sandbox.start(), len(sandbox.runs())
        sandbox.post("/a")
        sandbox.wait_for_runs(before + 1)
        daemon.keeper.suspend()
        sandbox.post("/a")
        daemon.kill_with_keeper()
        if has_rebooted:  # the end of the ledger may not have reached the disk
            (ledger,) = (one for one in sandbox.keeper_files() if one.name == "ledger")
            content = ledger.read_bytes()
            ledger.write_bytes(content[:17] + b"?" + content[18:])
        daemon = sandbox.start()
        sandbox.wait_for_runs(before + 2)
        daemon.stop()
    statuses = [row["status"] for row in sandbox.query("SELECT status FROM attempts ORDER BY run")]
    assert (statuses, len(sandbox.lines())) == (["success", "success", "success", "lost"], 3)


def test_an_adopted_command_keeps_its_slot_and_sigterm_still_waits_for_it(sandbox):
    held = f"echo began >> out.txt; {until_exists('go')}; echo ended >> out.txt"
    sandbox.write_served(
        chain("a", held), chain("b", "echo b >> out.txt"), max_parallel_processes=1
    )
    daemon = sandbox.start()
    sandbox.post("/a")
    sandbox.wait(sandbox.lines)
    daemon.signal(signal.SIGUSR1)
    assert daemon.wait() == 0
    daemon = sandbox.start()
    sandbox.post("/b")
    daemon.signal()
    daemon.wait_for_log("stopping once 1 running")
    sandbox.write_file("go", "")
    assert daemon.wait() == 0
    assert (sandbox.lines(), sandbox.statuses()) == (["began", "ended"], ["success", "running"])


def test_a_one_shot_finishes_a_dead_one_shots_run_but_leaves_a_dead_daemons(sandbox):
    first = shell("FIRST", f"echo began >> out.txt; {until_exists('go')}")
    sandbox.write(
        chain("SAME", first, shell("THEN", "echo ended >> out.txt", depends_process="FIRST")),
        chain("OTHER", "echo $$ > pid; exec sleep 600"),
    )
    daemon = sandbox.start("-f", "OTHER")
    sandbox.wait(lambda: sandbox.read("pid"))
    daemon.kill()
    doomed = sandbox.start("-f", "SAME", "--end", until="started")
    sandbox.wait(sandbox.lines)
    doomed.kill()
    heir = sandbox.start("-f", "SAME", "--end", until="adopting 2")
    sandbox.wait(lambda: len(sandbox.runs()) == 3)
    sandbox.write_file("go", "")
    assert heir.wait() == 0
    assert (sandbox.lines(), sandbox.statuses("SAME")) == (["began", "ended"] * 2, ["success"] * 2)
    assert is_alive(sandbox.read("pid"))
    sandbox.start()
    sandbox.run("kill", sandbox.runs("OTHER")[0]["id"])
    sandbox.wait(lambda: sandbox.statuses("OTHER") == ["killed"])


def test_a_chains_timeout_holds_with_no_daemon_and_a_config_edit_loses_no_result(sandbox):
    chains = (
        chain("LATE", "echo $$ > pid; exec sleep 600", timeout="2s"),
        chain("MAIN", process("P", "mine", {"command": f"touch began; {until_exists('go')}"})),
    )
    sandbox.write(*chains, config={"executors": [{"id": "mine", "type": "shell"}]})
    daemon = sandbox.start("-f", "LATE,MAIN")
    sandbox.wait(lambda: sandbox.read("pid") and exists(sandbox, "began")())
    daemon.kill()
    sandbox.write_file("go", "")
    sandbox.wait(lambda: not is_alive(sandbox.read("pid")))
    sandbox.write(chains[0])
    sandbox.start()
    late, main = sandbox.wait_for_runs(2)
    assert (late["status"], main["status"]) == ("failed", "success")
    assert "timed out after 2s" in late["reason"] or "deadline" in late["reason"]


def test_a_state_folder_with_a_long_path_has_a_keeper_too(sandbox):
    sandbox.env["RUNNER_STATE_DIR"] = str(sandbox.path / ("long" * 40))
    sandbox.write(chain("MAIN", f"touch began; {until_exists('go')}"))
    daemon = sandbox.start("-f", "MAIN")
    sandbox.wait(exists(sandbox, "began"))
    daemon.kill()
    daemon = sandbox.start()
    sandbox.write_file("go", "")
    daemon.wait_for_log("success")
