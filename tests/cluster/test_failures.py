"""Nodes that die or freeze, and a database that goes away."""

import contextlib
import signal
import time

import psutil
import psycopg

from support import chain, is_alive, process, shell
from support.cluster import until_exists
from support.wire import Wire

HOLD = f"echo $NODE $$ >> out.txt; {until_exists('go')}"


def test_a_dead_workers_attempts_are_lost_and_follow_the_plan(cluster):
    cluster.prepare(
        chain("FAILS", HOLD),
        chain("RERUNS", shell("P", HOLD, on_lost="rerun")),
        chain("WAITS", process("P", "wait", {"file": "go", "settle": "10ms"})),
        worker_groups=[],
    )
    cluster.daemon("d")
    doomed = cluster.worker("doomed")
    for name in ("FAILS", "RERUNS", "WAITS"):
        cluster.post(f"/{name}")
    cluster.wait(lambda: len(cluster.lines()) == 2 and cluster.attempts("WAITS")[0]["node"])
    cluster.worker("heir")
    doomed.kill_with_keeper()
    cluster.wait(lambda: len(cluster.lines()) == 3)
    cluster.wait_for_runs(1)
    assert not any(is_alive(line.split()[1]) for line in cluster.lines()[:2])
    cluster.write_file("go", "")
    cluster.wait_for_runs(3)
    assert cluster.attempt_statuses("FAILS") == ["lost"]
    assert cluster.attempt_statuses("RERUNS") == ["lost", "success"]
    assert cluster.attempt_statuses("WAITS") == ["success"]


def test_a_frozen_worker_is_given_up_and_comes_back_with_nothing(cluster):
    # Without its marker, as on another machine, only the worker's keeper can end the command.
    hidden = "exec env -i sh -c 'echo $$ > pid; exec sleep 600'"
    cluster.prepare(
        chain("LATE", f"touch began; exec env -i sh -c '{until_exists('go')}; touch ended'"),
        chain("LONG", hidden),
        chain("MEANWHILE", "echo $NODE >> out.txt"),
        worker_groups=[],
        node_timeout="3s",
    )
    cluster.daemon("d")
    frozen = cluster.worker("frozen")
    cluster.post("/LATE")
    cluster.post("/LONG")
    cluster.wait(lambda: cluster.read("pid") and (cluster.path / "began").exists())
    frozen.signal(signal.SIGSTOP)
    cluster.write_file("go", "")
    cluster.post("/MEANWHILE")
    cluster.wait_for_runs(2)
    cluster.wait(lambda: len(cluster.query("SELECT id FROM nodes")) == 1)
    assert (cluster.path / "ended").exists()
    assert is_alive(cluster.read("pid"))

    frozen.signal(signal.SIGCONT)
    cluster.wait(lambda: not is_alive(cluster.read("pid")))
    cluster.wait_for_runs(3)
    assert cluster.lines() == ["frozen"]
    assert frozen.stop() == 0
    assert cluster.attempt_statuses("LATE") == cluster.attempt_statuses("LONG") == ["lost"]
    assert cluster.statuses() == ["failed", "failed", "success"]


def test_a_second_signal_ends_a_workers_commands(cluster):
    cluster.prepare(chain("MAIN", HOLD))
    worker = cluster.worker("w")
    cluster.query("SELECT pg_notify('runner', 'not from a node')")  # it listens on all the same
    cluster.run("start", "MAIN")
    (line,) = cluster.wait(cluster.lines)
    worker.signal()
    worker.wait_for_log("signal again")
    assert worker.stop() == 0
    assert not is_alive(line.split()[1])
    assert cluster.attempt_statuses("MAIN") == ["lost"]
    assert not cluster.query("SELECT id FROM nodes")


def test_a_node_frozen_in_a_transaction_does_not_block_the_others(cluster):
    cluster.prepare(chain("MAIN", "true"), node_timeout="3s")
    frozen, other = cluster.daemon("frozen"), cluster.daemon("other")
    cluster.post("/MAIN")
    cluster.wait_for_runs(1)
    with psycopg.connect(cluster.env["RUNNER_STORE"]) as blocker:
        blocker.execute("SELECT FROM chains FOR UPDATE")
        with contextlib.closing(cluster.send("/MAIN", frozen.port)):
            cluster.wait(lambda: cluster.query("SELECT pid FROM pg_locks WHERE NOT granted"))
            frozen.signal(signal.SIGSTOP)
    # The lock has passed to the frozen node.
    cluster.wait(lambda: cluster.post("/MAIN", port=other.port).status == 200)
    assert cluster.wait_for_runs(2)[-1]["status"] == "success"


def test_nodes_ride_out_an_outage_longer_than_their_timeout(fragile_cluster, own_postgres):
    cluster = fragile_cluster
    cluster.prepare(
        chain("ACROSS", HOLD),
        chain("DURING", f"touch began; {until_exists('down')}"),
        chain("AFTER", "true"),
        worker_groups=[],
        node_timeout="3s",
    )
    cluster.daemon("d")
    cluster.worker("w")
    idle = cluster.worker("idle", "--group", "none")
    cluster.post("/ACROSS")
    cluster.post("/DURING")
    cluster.wait(lambda: cluster.lines() and (cluster.path / "began").exists())

    own_postgres.stop("immediate")
    cluster.write_file("down", "")
    until = time.monotonic() + 4
    assert idle.stop() == 0
    while time.monotonic() < until:
        assert cluster.post("/AFTER").status == 503
    own_postgres.start()

    assert cluster.post("/AFTER").status == 200
    cluster.wait_for_runs(2)
    cluster.wait(lambda: len(cluster.query("SELECT id FROM nodes")) == 2)  # the idle one is judged
    cluster.write_file("go", "")
    assert [run["status"] for run in cluster.wait_for_runs(3)] == ["success"] * 3
    assert len(cluster.lines()) == 1


def test_a_database_that_stops_answering_gives_503(fragile_cluster, own_postgres):
    cluster = fragile_cluster
    cluster.prepare(chain("MAIN", "true"), node_timeout="3s")
    cluster.daemon("d")
    server = psutil.Process(own_postgres.pid)
    server.suspend()
    processes = [server, *server.children()]
    try:
        for one in processes:
            one.suspend()
        assert cluster.post("/MAIN").status == 503
    finally:
        for one in processes:
            one.resume()
    cluster.wait(lambda: cluster.post("/MAIN").status == 200)
    assert cluster.wait_for_runs(1)[0]["status"] == "success"


def test_a_commit_whose_reply_is_lost_neither_loses_nor_repeats_a_process(cluster, postgres):
    note = {"on_end": [{"id": "console", "message": "it is done"}]}
    cluster.prepare(
        chain("MAIN", "echo ran >> out.txt", notifications=note),
        worker_groups=[],
        node_timeout="5s",
    )
    cluster.daemon("d")
    with contextlib.closing(Wire(postgres.port)) as wire:
        url = cluster.env["RUNNER_STORE"].replace(f":{postgres.port}/", f":{wire.port}/")
        worker = cluster.start("worker", env={"RUNNER_STORE": f"{url}?sslmode=disable"})
        wire.lose_replies_to_commits_after(b'"attempt","MAIN"', times=2)  # the claim, the result
        cluster.post("/MAIN")
        assert cluster.wait_for_runs(1)[0]["status"] == "success"
        worker.wait_for_log("it is done")
        assert wire.lost == 2
        assert worker.stop() == 0
    assert cluster.lines() == ["ran"]
