"""Shortages, stalls, floods and hung plugins stop nothing else."""

import contextlib
import resource
import shutil
import signal
import sqlite3
import subprocess
import threading

import psutil

from support import RUNNER, chain, free_port, is_alive, process, shell
from support.attempts import attempts_of
from support.cluster import until_exists

PLUGIN = """
import asyncio, os, tempfile, threading
from runner.sdk import Executor, Result, Trigger, hookimpl, run_process

class Hangs(Executor):
    type, pool = "hangs", "network"

    async def run(self, attempt):
        await asyncio.to_thread(threading.Event().wait)

class Connects(Executor):
    type, pool = "connects", "network"

    async def run(self, attempt):
        with open(os.devnull):
            await asyncio.sleep(0.2)
        return Result()

class Prints(Executor):
    type, pool = "prints", "network"

    async def run(self, attempt):
        while not os.path.exists("locked"):
            await asyncio.sleep(0.02)
        for number in range(100):
            if not attempt.output.write("stdout", b"%079999d\\n" % number):
                await attempt.output.drain()
        open("printed", "w").close()
        return Result()

class Passes(Executor):
    type = "passes"

    async def run(self, attempt):
        with tempfile.TemporaryFile() as file:
            script = f"echo $0; echo $0 >> /dev/fd/{file.fileno()}"
            for word in ("one", "two"):
                await run_process(attempt, ["sh", "-c", script, word], pass_fds=[file.fileno()])
            return Result(summary=file.read().decode())

class Crashes(Trigger):
    type = "crashes"

    async def run(self):
        if os.path.exists("broken"):
            raise asyncio.CancelledError
        await asyncio.Future()

@hookimpl
def runner_executors():
    return [Hangs, Connects, Prints, Passes]

@hookimpl
def runner_triggers():
    return [Crashes]
"""


def with_api(sandbox, *chains, **general):
    """Returns a function that asks `/health`."""
    port = free_port()
    sandbox.install("unruly", PLUGIN)
    sandbox.write_served(*chains, api={"port": port}, **general)
    return lambda: sandbox.request("GET", "/health", port=port)


def test_hung_plugin_threads_stop_neither_the_core_nor_the_exit_and_health_names_a_crash(sandbox):
    health = with_api(
        sandbox,
        chain("hang", *(process(f"P{n}", "hangs") for n in range(50))),
        chain("passes", process("PASSES", "passes", output=[{"file_name": "o", "write": ["x"]}])),
        chain("crash", "true", triggers=[{"id": "crashes"}]),
        shutdown_timeout="10ms",
    )
    sandbox.write_file("broken", "")
    daemon = sandbox.start()
    sandbox.post("/hang")
    sandbox.wait(lambda: psutil.Process(daemon.process.pid).num_threads() > 50)
    sandbox.post("/passes")
    assert sandbox.wait_for_runs(1)[0]["status"] == "success"
    assert attempts_of(sandbox)["PASSES"].stdout == "one\ntwo\n"
    assert {"summary": "one\ntwo\n"} in sandbox.query("SELECT summary FROM attempts")

    assert health()[:2] == (200, {"status": "degraded", "down": ["a trigger"]})
    (sandbox.path / "broken").unlink()
    sandbox.wait(lambda: health().body == {"status": "ok"})
    assert daemon.stop() == 0


def test_a_keeper_that_stops_answering_fails_health(sandbox):
    health = with_api(sandbox, chain("a", "true"))
    daemon = sandbox.start()
    sandbox.post("/a")
    sandbox.wait_for_runs(1)
    daemon.keeper.suspend()
    sandbox.post("/a")
    daemon.wait_for_log("keeper does not answer")
    assert health().status == 503
    daemon.keeper.resume()
    sandbox.wait(lambda: health().status == 200 and sandbox.statuses() == ["success"] * 2)


def test_work_waits_while_descriptors_are_short(sandbox):
    sandbox.install("unruly", PLUGIN)
    commands = (shell(f"P{n}", "sleep 0.2", timeout="1m") for n in range(80))
    connections = (process(f"C{n}", "connects") for n in range(100))
    sandbox.write(chain("MAIN", *commands, *connections))
    done = subprocess.run(
        [RUNNER, "-f", "MAIN", "--end"],
        cwd=sandbox.path,
        env=sandbox.environment(),
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100)),
    )
    assert done.returncode == 0, done.stdout


def test_all_that_an_attempt_started_is_ended_before_its_retry(sandbox):
    sandbox.write_file(
        "job.sh",
        'for pid in $(cat pids); do grep -qv ") Z" /proc/$pid/stat && touch overlap; done\n'
        "timeout 600 sh -c 'echo $$ >> pids; exec sleep 600' &\n"
        "(setsid sh -c 'echo $$ >> pids; exec sleep 600' &)\n"
        "setsid env -i sh -c 'echo $$ >> pids; exec sleep 600' & wait",
    )
    sandbox.write(chain("MAIN", shell("P", "sh job.sh", timeout="1500ms", retries=1)))
    sandbox.force(code=1)
    assert len(sandbox.lines("pids")) == 6
    assert not any(map(is_alive, sandbox.lines("pids")))
    assert not (sandbox.path / "overlap").exists()


def test_a_stalled_daemon_does_not_time_out_a_command_that_ended_in_time(sandbox):
    quick = f"touch began; {until_exists('go')}; echo paid >> out.txt"
    sandbox.write(
        chain("PAY", shell("P", quick, timeout="3s", retries=1)),
        chain("CLOCK", shell("Q", "echo $$ > pid; exec sleep 600", timeout="4s")),
    )
    daemon = sandbox.start("-f", "PAY,CLOCK")
    sandbox.wait(lambda: (sandbox.path / "began").exists() and sandbox.read("pid"))
    daemon.signal(signal.SIGSTOP)
    sandbox.write_file("go", "")
    sandbox.wait(lambda: not is_alive(sandbox.read("pid")))
    daemon.signal(signal.SIGCONT)
    assert [run["status"] for run in sandbox.wait_for_runs(2)] == ["success", "failed"]
    assert sandbox.lines() == ["paid"]


def test_a_locked_store_stalls_no_work_loses_no_output_and_fails_health(sandbox):
    flood = f"{until_exists('locked')}; seq 3000000; touch flooded"
    health = with_api(sandbox, chain("out", shell("COMMAND", flood), process("PLUGIN", "prints")))
    sandbox.start()
    sandbox.post("/out")
    with contextlib.closing(sqlite3.connect(sandbox.path / ".runner/runner.db", 60)) as other:
        other.execute("BEGIN IMMEDIATE")
        sandbox.write_file("locked", "")
        assert health().status == 503
        sandbox.wait(lambda: all((sandbox.path / n).exists() for n in ("flooded", "printed")))
    assert sandbox.wait_for_runs(1)[0]["status"] == "success"
    ended = attempts_of(sandbox)
    assert list(map(int, ended["COMMAND"].stdout.split())) == list(range(1, 3000001))
    assert [int(line[-3:]) for line in ended["PLUGIN"].stdout.split()] == list(range(100))
    sandbox.wait(lambda: health().status == 200)


def test_memory_does_not_follow_the_output_of_many_processes(sandbox):
    flood = "head -c 4000000 /dev/zero; head -c 4000000 /dev/zero >&2; echo >> done; "
    processes = (shell(f"P{n}", flood + until_exists("go")) for n in range(20))
    sandbox.write_served(chain("wide", *processes), chain("small", "true"))
    daemon = sandbox.start()
    sandbox.post("/small")
    sandbox.wait_for_runs(1)
    both = psutil.Process(daemon.process.pid), daemon.keeper
    sizes, is_over = [], threading.Event()

    def watch():
        while not (sizes and is_over.wait(0.02)):
            sizes.append(sum(one.memory_info().rss for one in both))

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    sandbox.post("/wide")
    sandbox.wait(lambda: len(sandbox.lines("done")) == 20)
    sandbox.write_file("go", "")
    sandbox.wait_for_runs(2)
    is_over.set()
    watcher.join()
    assert sandbox.query("SELECT sum(length(data)) AS n FROM logs") == [{"n": 160_000_000}]
    assert max(sizes) - sizes[0] < 70 * 2**20


def test_a_daemon_whose_pipe_and_keeper_folder_are_deleted_is_not_taken_for_dead(sandbox):
    long = f"touch began; {until_exists('go')}; seq 100000"
    sandbox.write_served(chain("long", shell("LONG", long)), chain("b", "true"))
    sandbox.start()
    sandbox.post("/long")
    sandbox.wait((sandbox.path / "began").exists)
    for name in ("nodes", "keepers"):
        shutil.rmtree(sandbox.path / f".runner/runner.db-{name}")
    sandbox.force("b")
    assert "no daemon" not in sandbox.run("start", "b").stderr
    sandbox.write_file("go", "")
    assert [run["status"] for run in sandbox.wait_for_runs(3)] == ["success"] * 3
    assert len(attempts_of(sandbox)["LONG"].stdout.split()) == 100000
