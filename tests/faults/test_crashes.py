"""kill -9, shutdowns and takeovers."""

import itertools
import signal

from support import chain, is_alive, process, shell

HELD = """echo $$ > pid; echo started >> out.txt
until [ -e go ]; do sleep 0.01; done; echo ended >> out.txt"""


def test_queued_runs_go_on_after_a_crash_and_the_cut_one_is_lost(sandbox):
    """W21"""
    on_fail = {"on_fail": [{"id": "console"}]}
    first = shell("FIRST", "echo first @GV(n) >> out.txt")
    sandbox.write_served(
        chain("a", first, shell("CUT", HELD, depends_process="FIRST"), notifications=on_fail)
    )
    daemon = sandbox.start()
    sandbox.post("/a", {"n": 1})
    sandbox.post("/a", {"n": 2})
    sandbox.wait(lambda: "started" in sandbox.lines())
    orphan = sandbox.read("pid")
    daemon.kill_with_keeper()
    assert is_alive(orphan)

    successor = sandbox.start()
    sandbox.wait_for_runs(1)
    assert not is_alive(orphan)
    sandbox.write_file("go", "")
    cut, queued = sandbox.wait_for_runs(2)
    assert (cut["status"], queued["status"]) == ("failed", "success")
    assert cut["reason"].startswith("CUT: lost")
    assert sandbox.lines() == ["first 1", "started", "first 2", "started", "ended"]
    successor.wait_for_log("Chain a failed: CUT: lost")


def test_a_lost_process_runs_again_only_if_the_plan_says_so(sandbox):
    def held(name, **keys):
        return chain(name, shell("P", f"echo {name} >> out.txt; test -e go || sleep 60", **keys))

    sandbox.write(held("rerun", on_lost="rerun"), held("retry", retries=1), held("fail"))
    daemon = sandbox.start("-f", "rerun,retry,fail")
    sandbox.wait(lambda: len(sandbox.lines()) == 3)
    daemon.kill_with_keeper()
    sandbox.write_file("go", "")
    sandbox.start()
    assert [run["status"] for run in sandbox.wait_for_runs(3)] == ["success", "success", "failed"]
    assert sorted(sandbox.lines()) == ["fail", "rerun", "rerun", "retry", "retry"]


def test_a_leftover_that_dropped_its_environment_is_ended_by_its_pid(sandbox):
    sandbox.write(chain("MAIN", "echo $$ > pid; exec env -i sleep 60"))
    daemon = sandbox.start("-f", "MAIN")
    pid = sandbox.wait(lambda: sandbox.read("pid").strip())
    (ledger,) = sandbox.path.glob(".runner/*-keepers/*/ledger")
    sandbox.wait(lambda: ledger.read_bytes().endswith(pid.encode()))
    daemon.kill_with_keeper()
    sandbox.start()
    sandbox.wait_for_runs(1)
    assert not is_alive(pid)


def test_a_wait_and_a_retry_delay_survive_a_crash_and_a_shutdown(sandbox):
    sandbox.write(
        chain("WAITS", process("W", "wait", {"time": "1h"})),
        chain("RETRIES", shell("P", "false", retries=1, retry_delay="1h")),
    )
    daemon = sandbox.start("-f", "WAITS,RETRIES")
    is_open = "SELECT status, started_at, due_at FROM attempts WHERE ended_at IS NULL ORDER BY run"
    before = sandbox.wait(
        lambda: (rows := sandbox.query(is_open))[1]["status"] == "queued" and rows
    )
    daemon.kill()
    assert sandbox.start().stop() == 0
    sandbox.start()
    assert sandbox.query(is_open) == before


def test_a_shutdown_lets_the_process_finish_and_leaves_the_rest(sandbox):
    """W21"""
    sandbox.write_served(
        chain("a", shell("ONE", HELD), shell("TWO", "echo two >> out.txt", depends_process="ONE"))
    )
    daemon = sandbox.start()
    sandbox.post("/a")
    sandbox.wait(sandbox.lines)
    daemon.signal(signal.SIGINT)
    daemon.wait_for_log("stopping once 1 running")
    sandbox.write_file("go", "")
    assert daemon.wait() == 0
    assert sandbox.lines() == ["started", "ended"]
    sandbox.start()
    sandbox.wait_for_runs(1)
    assert sandbox.lines() == ["started", "ended", "two"]


def test_a_second_signal_or_the_timeout_ends_processes_as_lost(sandbox):
    for general, signals in (({}, 2), ({"shutdown_timeout": "50ms"}, 1)):
        sandbox.write_file("out.txt", "")
        sandbox.write(chain("MAIN", HELD), **general)
        daemon = sandbox.start("-f", "MAIN")
        sandbox.wait(sandbox.lines)
        for _ in range(signals):
            daemon.signal()
            daemon.wait_for_log("stopping once")
        daemon.wait()
        assert not is_alive(sandbox.read("pid"))
    assert [one["status"] for one in sandbox.query("SELECT status FROM attempts")] == [
        "lost",
        "lost",
    ]


def test_a_new_daemon_replaces_a_draining_one_and_the_schedule_misses_nothing(sandbox):
    every_second = [{"id": "schedule", "schedule_interval": "* * * * * *"}]
    sandbox.write_served(
        chain(
            "long", shell("ONE", HELD), shell("TWO", "echo two >> out.txt", depends_process="ONE")
        ),
        chain("tick", "true", triggers=every_second, overlap="queue"),
    )
    old = sandbox.start()
    sandbox.post("/long")
    new = sandbox.start(until="standing by")
    sandbox.wait_for_runs(1, "tick")
    old.signal()
    new.wait_for_log("is ready")
    assert sandbox.post("/long").body["status"] == "queued"
    ticks = len(sandbox.runs("tick"))
    sandbox.wait_for_runs(ticks + 2, "tick")
    assert old.process.poll() is None
    sandbox.write_file("go", "")
    assert old.wait() == 0
    sandbox.wait_for_runs(2, "long")
    assert sandbox.lines() == ["started", "ended", "two"] * 2
    fired = [run for run in sandbox.runs("tick") if run["status"] != "skipped"]
    assert {b["scheduled_at"] - a["scheduled_at"] for a, b in itertools.pairwise(fired)} == {1}


def test_a_standby_takes_over_from_a_dead_daemon_with_the_plan_as_it_is_now(sandbox):
    sandbox.write_served(chain("a", "true"))
    first, standby = sandbox.start(), sandbox.start(until="standing by")
    assert sandbox.start(until="standing by").stop() == 0
    sandbox.write_served(chain("b", "true"))
    standby.signal(signal.SIGHUP)
    first.kill()
    standby.wait_for_log("is ready")
    assert sandbox.post("/b").status == 200


def test_a_one_shot_takes_its_turn_beside_a_daemon_and_runs_in_its_own_environment(on_any_store):
    project = on_any_store
    project.write_served(chain("a", f"echo @ENV(WHO) $WHO >> who.txt; {HELD}"))
    project.start(env={"WHO": "daemon"})
    project.post("/a")
    one_shot = project.start("-f", "a", "--end", env={"WHO": "one-shot"}, until=None)
    project.wait(lambda: len(project.runs()) == 2)
    project.post("/a")
    project.write_file("go", "")
    assert one_shot.wait() == 0
    project.wait_for_runs(3)
    assert project.lines("who.txt") == ["daemon daemon", "one-shot one-shot", "daemon daemon"]
    assert project.lines() == ["started", "ended"] * 3


def test_a_one_shot_neither_runs_nor_waits_for_what_a_dead_daemon_left(sandbox):
    sandbox.write_served(chain("a", "echo @GV(n) >> out.txt; test @GV(n) = forced || sleep 60"))
    daemon = sandbox.start()
    sandbox.post("/a", {"n": "cut"})
    sandbox.post("/a", {"n": "queued"})
    sandbox.wait(sandbox.lines)
    daemon.kill_with_keeper()
    sandbox.force("a", "--custom_values", '{"n": "forced"}')
    assert sandbox.lines() == ["cut", "forced"]
    assert sandbox.statuses() == ["failed", "queued", "success"]


def test_a_daemon_recovers_a_one_shot_that_dies_beside_it(sandbox):
    sandbox.write(chain("MAIN", shell("P", HELD, on_lost="rerun")))
    sandbox.start()
    one_shot = sandbox.start("-f", "MAIN", "--end", until="started")
    sandbox.wait(sandbox.lines)
    one_shot.kill_with_keeper()
    sandbox.wait(lambda: sandbox.lines() == ["started", "started"])
    sandbox.write_file("go", "")
    assert sandbox.wait_for_runs(1)[0]["status"] == "success"
    assert sandbox.lines() == ["started", "started", "ended"]
