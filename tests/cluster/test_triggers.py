"""Triggers and stored chains on several daemons."""

import json
import signal
import time

from support import chain


def watching(folder, **keys):
    return [{"id": "watch", "file_name": f"{folder}/*", "condition": "add", **keys}]


WATCHER = {"triggers": [{"id": "watch", "type": "filewatcher"}]}


def test_each_instant_starts_once_by_the_clusters_clock_and_zone(cluster):
    ticking = chain(
        "TICK",
        "echo @GV(SCHEDULED_AT) >> out.txt",
        triggers=[{"id": "schedule", "schedule_interval": "* * * * * *"}],
        overlap="queue",
    )
    cluster.write_served(ticking, server={"port": "@ENV(PORT)"})
    assert "Asia/Tokyo" in cluster.run("migrate", env={"TZ": "Asia/Tokyo"}).stdout
    assert "Asia/Tokyo" in cluster.run("migrate").stdout
    began = time.time()
    nodes = [
        cluster.daemon(name, env=cluster.machine(name, clock_ahead) | {"TZ": "Europe/Madrid"})
        for name, clock_ahead in (("ahead", 3600), ("behind", -3600), ("right", 0))
    ]
    cluster.wait_for_runs(len(cluster.runs()) + 3)
    assert [node.stop() for node in nodes] == [0, 0, 0]
    instants = [run["scheduled_at"] for run in cluster.runs()]
    assert instants == sorted(set(instants))
    ends = [attempt["ended_at"] for attempt in cluster.attempts("TICK") if attempt["ended_at"]]
    assert all(began < at < time.time() for at in instants + ends)
    assert len(set(cluster.lines())) == len(cluster.lines())
    assert {line[-6:] for line in cluster.lines()} == {"+09:00"}


def test_a_shared_folder_has_one_watcher_and_another_takes_over(cluster):
    (cluster.path / "in").mkdir()
    cluster.prepare(
        chain("FILE", "true", triggers=watching("in")), config=WATCHER, node_timeout="3s"
    )
    first = cluster.daemon("first")
    cluster.wait(lambda: cluster.query("SELECT key FROM trigger_state"))
    second = cluster.daemon("second")
    cluster.write_file("in/a", "a")
    cluster.wait_for_runs(1)

    first.signal(signal.SIGSTOP)
    cluster.write_file("in/b", "b")
    cluster.wait_for_runs(2)
    first.signal(signal.SIGCONT)
    first.wait_for_log("lost the store")
    second.kill()
    cluster.write_file("in/c", "c")
    cluster.wait(lambda: any("in/c" in run["inputs"] for run in cluster.runs()))
    assert len(cluster.runs()) == 3


def test_a_file_in_a_local_folder_is_processed_where_it_is(cluster):
    triggers = watching("@ENV(NODE)", shared=False)
    say = 'echo $NODE "$(cat @GV(file_name))" >> out.txt'
    cluster.env["NODE"] = "none"
    cluster.prepare(chain("FILE", say, triggers=triggers), config=WATCHER)
    cluster.worker("w")
    for count, name in enumerate("ab", 1):
        (cluster.path / name).mkdir()
        cluster.daemon(name, env=cluster.machine(name))
        cluster.wait(lambda n=count: len(cluster.query("SELECT key FROM trigger_state")) >= n)
    for number in range(6):
        name = "ab"[number % 2]
        cluster.write_file(f"{name}/{number}", name)
    cluster.wait_for_runs(6)
    assert sorted(cluster.lines()) == ["a a"] * 3 + ["b b"] * 3


def test_stored_chains_and_pauses_reach_every_daemon(cluster):
    cluster.prepare()
    ports = [cluster.daemon(name).port for name in "ab"]
    added = chain("NEW", "true", triggers=[{"id": "server", "server": {"id": "web", "path": "n"}}])
    cluster.run("add", "--file", str(cluster.write_file("new.json", json.dumps(added))))
    for port in ports:
        cluster.wait(lambda port=port: cluster.post("/n", port=port).status == 200)
    cluster.run("pause", "NEW")
    assert [cluster.post("/n", port=port).status for port in ports] == [409, 409]
