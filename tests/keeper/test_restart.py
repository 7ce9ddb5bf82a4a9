"""`runner restart`, and what the systemd unit relies on."""

import configparser
import contextlib
import itertools
import shutil
import signal
import socket
import threading
from pathlib import Path

import psutil

import runner
from support import chain, is_alive, process, shell
from support.attempts import attempts_of
from support.cluster import until_exists

UNIT = Path(__file__).parents[2] / "deploy/runner.service"
SLOW_PLUGIN = """
import asyncio, os
from runner.sdk import Executor, Result, hookimpl

class Slow(Executor):
    type, pool = "slow", "network"

    async def run(self, attempt):
        open("slow-began", "w").close()
        while not os.path.exists("slow-go"):
            await asyncio.sleep(0.02)
        return Result()

@hookimpl
def runner_executors():
    return [Slow]
"""


def install_build(project, version):
    """Put a copy of runner with another version where the project's nodes find it first."""
    target = project.path / "site/runner"
    shutil.copytree(Path(runner.__file__).parent, target, dirs_exist_ok=True)
    (target / "__init__.py").write_text(f"__version__ = {version!r}\n")


def test_an_upgrade_during_a_long_job_and_a_stream_of_posts_disturbs_nothing(on_any_store):
    project = on_any_store
    ticks = [{"id": "schedule", "schedule_interval": "* * * * * *", "catch_up": "none"}]
    project.write_served(
        chain("long", shell("LONG", f"echo before; {until_exists('go')}; echo after")),
        chain("post", "echo @GV(n) >> out.txt", max_concurrent_runs=4),
        chain("tick", "true", triggers=ticks, overlap="queue"),
    )
    (project.path / "site").mkdir()
    project.env["PYTHONPATH"] = str(project.path / "site")
    daemon = project.start()
    project.post("/long")
    project.wait_for_runs(1, "tick")
    answers, is_over = [], threading.Event()

    def post():
        while not is_over.wait(0.02):
            try:
                answers.append(project.post("/post", {"n": len(answers)}).status)
            except Exception as error:
                answers.append(error)

    (poster := threading.Thread(target=post, daemon=True)).start()
    try:
        install_build(project, "9.0")
        said = project.run("restart").stdout
        count, tick_count = len(answers), len(project.runs("tick"))
        project.wait(lambda: len(answers) > count + 5 and len(project.runs("tick")) > tick_count)
    finally:
        is_over.set()
        poster.join()
    assert f"daemon {daemon.process.pid} on " in said
    assert project.query("SELECT pid, version FROM nodes") == [
        {"pid": daemon.process.pid, "version": "9.0"}
    ]
    assert set(answers) == {200}
    project.write_file("go", "")
    project.wait_for_runs(len(answers), "post")
    project.wait_for_runs(1, "long")
    assert sorted(map(int, project.lines())) == list(range(len(answers)))
    assert attempts_of(project)["LONG"] == ("success", 0, None, "before\nafter\n", "")
    fired = project.runs("tick")
    assert {b["scheduled_at"] - a["scheduled_at"] for a, b in itertools.pairwise(fired)} == {1}
    assert "skipped" not in project.statuses()
    project.wait(lambda: len(psutil.Process(daemon.process.pid).children()) == 1)
    assert daemon.stop() == 0
    assert "Traceback" not in daemon.log
    assert project.keeper_files() == []


def test_it_waits_for_work_inside_the_daemon_and_refuses_what_would_not_start(sandbox):
    sandbox.install("executor_slow", SLOW_PLUGIN)
    chains = chain("slow", process("P", "slow")), chain("quick", "echo $WHO >> out.txt")
    sandbox.write_served(*chains)
    assert "no daemon is running" in sandbox.run("restart", code=1).stderr
    sandbox.write_file(".env", "WHO=old")
    daemon, standby = sandbox.start(), sandbox.start(until="standing by")

    sandbox.write_served(*chains, chain("broken", process("P", "nothing")))
    refused = sandbox.run("restart", code=1).stderr
    assert "goes on as it was" in refused
    assert "nothing" in refused.partition("cannot load the project")[2]

    sandbox.write_served(*chains)
    sandbox.write_file(".env", "WHO=new")
    sandbox.post("/slow")
    sandbox.wait((sandbox.path / "slow-began").exists)
    command = sandbox.start("restart", until="would cut short: slow/P")
    sandbox.post("/quick")
    sandbox.wait_for_runs(1)
    sandbox.write_file("slow-go", "")
    assert command.wait() == 0
    sandbox.post("/quick")
    assert [run["status"] for run in sandbox.wait_for_runs(3)] == ["success"] * 3
    assert sandbox.lines() == ["old", "new"]
    assert "taking over" not in standby.log
    daemon.stop()
    standby.wait_for_log("is ready")


def test_it_follows_a_symlink_to_a_new_release_but_not_to_another_store(sandbox):
    sandbox.write_served(chain("a", f"cat version >> {sandbox.path}/out.txt"))
    current, home = sandbox.path / "current", sandbox.path
    for version in "123":
        sandbox.write_file(f"{version}/version", version)
        sandbox.write_file(f"{version}/.env", f"RUNNER_STATE_DIR={home}/.runner" * (version < "3"))
        for name in ("config.json", "plan.json"):
            shutil.copy(home / name, home / version)
    current.symlink_to("1")
    sandbox.path = current
    sandbox.start(env={"PWD": str(current)})
    sandbox.path = home
    for version, code in (("2", 0), ("3", 1)):
        current.unlink()
        current.symlink_to(version)
        assert ("another store" in sandbox.run("restart", code=code).stderr) == bool(code)
        sandbox.post("/a")
    sandbox.wait_for_runs(2)
    assert sandbox.read() == "22"


def test_the_unit_is_told_of_readiness_and_its_restart_signal_waits_for_no_work(sandbox):
    unit = configparser.ConfigParser()
    unit.read(UNIT)
    service = unit["Service"]
    assert (service["Type"], service["KillMode"]) == ("notify", "process")
    assert unit["Unit"]["StartLimitIntervalSec"] == "0"
    sandbox.install("executor_slow", SLOW_PLUGIN)
    sandbox.write_served(
        chain("slow", process("INSIDE", "slow")),
        chain("long", shell("LONG", f"echo $$ $NOTIFY_SOCKET > pid; {until_exists('go')}")),
    )
    with contextlib.closing(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) as systemd:
        systemd.bind(path := str(sandbox.scratch / "n"))
        systemd.settimeout(60)
        daemon = sandbox.start(env={"NOTIFY_SOCKET": path}, until=None)
        assert b"READY=1" in systemd.recv(100)
    daemon.signal(signal.SIGHUP)
    assert sandbox.post("/slow").status == sandbox.post("/long").status == 200
    sandbox.wait(lambda: sandbox.read("pid") and (sandbox.path / "slow-began").exists())
    daemon.signal(getattr(signal, service["RestartKillSignal"]))
    assert daemon.wait() == 0
    assert is_alive(sandbox.read("pid"))

    with socket.create_server(("127.0.0.1", sandbox.port)):
        assert str(sandbox.run(code=1).returncode) != service["RestartPreventExitStatus"]
    sandbox.start()
    sandbox.write_file("go", "")
    sandbox.wait_for_runs(2)
    assert {id: one.status for id, one in attempts_of(sandbox).items()} == {
        "INSIDE": "lost",
        "LONG": "success",
    }
