"""Slow writers, bursts, crashes, and folders that misbehave."""

import os
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

from support import RUNNER, chain

LINUX_ONLY = pytest.mark.skipif(sys.platform != "linux", reason="it needs inotify and leases")


@pytest.fixture
def unprivileged(sandbox):
    """Under root, the daemon gives up reading and leasing the files of others."""
    if os.geteuid() == 0:
        setpriv = shutil.which("setpriv") or pytest.skip("setpriv is not installed")
        script = sandbox.scratch / "runner"
        dropped = "-dac_override,-dac_read_search,-lease"
        script.write_text(f'#!/bin/sh\nexec {setpriv} --bounding-set={dropped} {RUNNER} "$@"\n')
        script.chmod(0o755)
        sandbox.command = str(script)


@LINUX_ONLY
def test_a_50_mb_file_written_with_pauses_starts_one_run_after_its_last_byte(sandbox, drop):
    def watch(name, **keys):
        trigger = {"id": "file-watcher", "file_name": "in", "settle": "100ms", **keys}
        return chain(name, "wc -c < @GV(file_name) >> out.txt", triggers=[trigger])

    drop.plan(watch("EVENTS"), watch("POLLING", poll="50ms"))
    (drop.path / "in").mkdir()
    with (drop.path / "in/big.bin").open("wb", buffering=0) as file:
        sandbox.start()
        for _ in range(5):
            file.write(os.urandom(10**7))
            drop.let_settle()
        assert sandbox.runs("EVENTS") == sandbox.runs("POLLING") == []
    drop.expect(EVENTS=["in/big.bin"], POLLING=["in/big.bin"])
    sandbox.wait(lambda: len(sandbox.lines()) == 2)
    assert list(map(int, sandbox.lines())) == [5 * 10**7] * 2


@LINUX_ONLY
@pytest.mark.usefixtures("unprivileged")
def test_another_users_open_file_waits(sandbox, drop):
    drop.plan(MAIN={"file_name": "in"})
    (drop.path / "in").mkdir()
    sandbox.start()
    with (drop.path / "in/upload").open("wb", buffering=0) as file:
        if os.geteuid() == 0:
            os.fchown(file.fileno(), 12345, 12345)
        drop.expect(MAIN=[])
        file.write(b"half")
        (drop.path / "in/upload").read_bytes()
        drop.expect(MAIN=[])
    drop.expect(MAIN=["in/upload"])


@pytest.mark.timeout(600)
def test_20_000_files_with_a_kill_in_the_middle_give_one_run_each(sandbox, drop):
    def count():
        return sandbox.query("SELECT count(*) AS n FROM runs WHERE chain = 'MAIN'")[0]["n"]

    drop.plan(MAIN={"file_name": "in"})
    (drop.path / "in").mkdir()
    names = [f"in/{number:05}" for number in range(20_000)]
    daemon = sandbox.start()
    daemon.signal(signal.SIGSTOP)  # so they come at once, and overflow the kernel's queue
    for name in names:
        drop.write(name)
    daemon.signal(signal.SIGCONT)
    sandbox.wait(lambda: count() >= 2_000, 200)
    daemon.kill()
    assert count() < len(names)

    sandbox.start()
    sandbox.wait(lambda: count() >= len(names), 300)
    drop.let_settle()
    assert sorted(drop.fired("MAIN")) == names
    runs = sandbox.wait_for_runs(len(names), "MAIN", 300)
    assert {run["status"] for run in runs} == {"success"}


@LINUX_ONLY
def test_files_are_found_after_an_overflow(sandbox, drop):
    drop.plan(MAIN={"file_name": "in/**/*.csv"})
    noise = [drop.write("in/one"), drop.write("in/two")]
    daemon = sandbox.start()
    daemon.signal(signal.SIGSTOP)
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 10):
        os.utime(noise[number % 2])
    drop.write("in/new/lost.csv")
    daemon.signal(signal.SIGCONT)
    drop.wait("MAIN", 1)
    drop.write("in/new/later.csv")
    drop.expect(MAIN=["in/new/lost.csv", "in/new/later.csv"])


@pytest.mark.parametrize("poll", [False, "200ms"])
def test_a_first_start_misses_nothing_while_it_stores_the_old_files(sandbox, drop, poll):
    def stored():
        return sandbox.query("SELECT count(*) AS n FROM trigger_state WHERE chain = 'MAIN'")[0]["n"]

    watch = {"file_name": "in", "condition": ["add", "unlink"], "poll": poll, "settle": 0}
    drop.plan(MAIN=watch)
    names = [f"in/{number}" for number in range(6000)]
    for name in names:
        drop.write(name)
    sandbox.run("migrate")
    daemon = sandbox.start(until=None)
    sandbox.wait(lambda: stored() > 1)
    daemon.signal(signal.SIGSTOP)
    overwritten, deleted = names[:10], names[10:20]
    for name in [*overwritten, "in/new"]:
        drop.write(name, "y")
    for name in deleted:
        (drop.path / name).unlink()
    daemon.signal(signal.SIGCONT)

    daemon.wait_for_log("noted the files already at in")
    drop.expect(MAIN=[*overwritten, *deleted, "in/new"])
    assert stored() == 1 + len(names) - len(deleted) + 1


def test_what_happened_while_down_fires_once_in_order(sandbox, drop):
    def plan(folder):
        drop.plan(
            ADD={"file_name": folder},
            INITIAL={"file_name": folder, "initial": True},
            PER_NODE={"file_name": folder, "shared": False},
            OTHER={"file_name": folder, "condition": ["change", "unlink"]},
        )

    plan("in")
    drop.write("in/grows"), drop.write("in/goes"), drop.write("next/there")
    daemon = sandbox.start()
    drop.expect(ADD=[], INITIAL=["in/grows", "in/goes"])
    daemon.kill()

    arrivals = ["in/c", "in/a", "in/b"]
    for age, name in enumerate(arrivals):
        os.utime(drop.write(name), (time.time() - 100 + age,) * 2)
    drop.write("in/grows", "more", "a")
    (drop.path / "in/goes").unlink()
    daemon = sandbox.start()
    drop.expect(ADD=arrivals, PER_NODE=arrivals, OTHER=["in/goes", "in/grows"])
    assert drop.fired("ADD") == arrivals
    daemon.stop()

    plan("next")
    sandbox.start()
    initial = ["in/grows", "in/goes", *arrivals, "next/there"]
    drop.expect(ADD=arrivals, INITIAL=initial, OTHER=["in/goes", "in/grows"])


def test_a_folder_may_be_missing_deleted_or_swapped(sandbox, drop):
    drop.plan(FOLDER={"file_name": "a/in"}, PATTERN={"file_name": "a/in/*"})
    sandbox.start()
    names = []

    def deliver(name):
        names.append(f"a/in/{name}")
        drop.write(names[-1])
        drop.expect(FOLDER=names, PATTERN=names)

    deliver("first")
    shutil.rmtree(drop.path / "a/in")
    deliver("first")
    (drop.path / "a/in").rename(drop.path / "a/old")
    drop.write("a/old/stray")
    deliver("second")


def test_a_folder_that_comes_back_does_not_fire_its_files_again(sandbox, drop):
    drop.plan(MAIN={"file_name": "in", "condition": ["add", "unlink"], "poll": "50ms"})
    drop.write("in/old")
    sandbox.start()
    (drop.path / "in").rename(drop.path / "away")
    drop.let_settle()
    shutil.copytree(drop.path / "away", drop.path / "copy")  # as a remount, it renumbers inodes
    (drop.path / "copy").rename(drop.path / "in")
    drop.write("in/new")
    drop.expect(MAIN=["in/new"])


@pytest.mark.usefixtures("unprivileged")
def test_an_unreadable_folder_is_not_an_empty_one(sandbox, drop):
    watch = {"file_name": "in", "condition": ["add", "unlink"]}
    drop.plan(EVENTS=watch, POLLING={**watch, "poll": "50ms"})
    folder = drop.write("in/sub/old").parent
    folder.chmod(0)
    daemon = sandbox.start()
    daemon.wait_for_log("cannot read in/sub", 2)
    folder.chmod(0o755)
    drop.write("in/sub/new")
    drop.expect(EVENTS=["in/sub/new"], POLLING=["in/sub/new"])

    folder.chmod(0)
    daemon.wait_for_log("cannot read in/sub", 4)
    drop.let_settle()
    folder.chmod(0o755)
    drop.write("in/sub/newer")
    drop.expect(EVENTS=["in/sub/new", "in/sub/newer"], POLLING=["in/sub/new", "in/sub/newer"])


def test_a_refused_firing_is_offered_again_in_order(sandbox, drop):
    trigger = {"id": "file-watcher", "file_name": "in", "settle": "100ms"}
    command = "until [ -e go ]; do sleep 0.02; done"
    drop.plan(chain("MAIN", command, triggers=[trigger], max_queued_runs=1))
    (drop.path / "in").mkdir()
    sandbox.start()
    names = [f"in/{letter}" for letter in "dcba"]
    for name in names:
        drop.write(name)
    sandbox.wait(lambda: "skipped" in sandbox.statuses("MAIN"))
    drop.write("go")
    drop.expect(MAIN=names)
    assert drop.fired("MAIN") == names


def test_a_file_dropped_in_a_pause_waits_for_its_end(sandbox, drop):
    drop.plan(MAIN={"file_name": "in"})
    (drop.path / "in").mkdir()
    sandbox.start()
    sandbox.run("pause", "MAIN")
    drop.write("in/a")
    drop.expect(MAIN=["in/a"])
    assert sandbox.statuses("MAIN") == ["queued"]
    sandbox.run("unpause", "MAIN")
    assert [run["status"] for run in sandbox.wait_for_runs(1, "MAIN")] == ["success"]
