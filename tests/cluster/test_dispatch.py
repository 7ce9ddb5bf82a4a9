"""Which node runs what, and how much at once."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

from support import chain, is_alive, process, shell
from support.cluster import until_exists

SAY = "echo @GV(PROCESS_ID) $NODE >> out.txt"


def test_groups_pick_the_worker_and_a_group_without_one_waits(cluster):
    cluster.prepare(
        chain("MAIN", shell("PLAIN", SAY), shell("HEAVY", SAY, worker_group="gpu")),
        chain("LATER", shell("REMOTE", SAY), worker_group="edge"),
        worker_groups=[],
    )
    cluster.daemon("d")
    cluster.worker("w")
    cluster.worker("g", "--group", "gpu")
    cluster.post("/MAIN")
    cluster.post("/LATER")
    cluster.wait_for_runs(1, "MAIN")
    assert sorted(cluster.lines()) == ["HEAVY g", "PLAIN w"]
    assert cluster.attempt_statuses("LATER") == ["queued"]
    listed = cluster.run("nodes")
    assert "edge" in listed.stdout + listed.stderr

    cluster.worker("e", "--group", "other,edge")
    cluster.wait_for_runs(1, "LATER")
    assert cluster.lines()[-1] == "REMOTE e"

    # A one-shot runs the default group's processes itself, and sends the others to their group.
    done = cluster.force("MAIN", env={"NODE": "once"})
    assert sorted(cluster.lines()[-2:]) == ["HEAVY g", "PLAIN once"]
    assert "success" in done.stdout


def test_a_full_worker_leaves_processes_to_others_and_still_takes_waits(cluster):
    cluster.prepare(
        chain("BUSY", f"{SAY}; {until_exists('go')}", max_concurrent_runs=9),
        chain("PAUSE", process("NAP", "wait", {"time": "10ms"})),
        chain("RETRY", shell("P", "false", retries=1, retry_delay="300ms")),
        worker_groups=[],
    )
    cluster.daemon("d")
    cluster.worker("one", "--parallel", "1")
    for _ in range(4):
        cluster.post("/BUSY")
    cluster.wait(cluster.lines)
    cluster.post("/PAUSE")
    cluster.wait_for_runs(1, "PAUSE")
    assert cluster.attempt_statuses("BUSY") == ["running", "queued", "queued", "queued"]

    cluster.worker("two", "--parallel", "2")
    cluster.wait(lambda: len(cluster.lines()) == 3)
    assert cluster.lines() == ["P1 one", "P1 two", "P1 two"]
    cluster.write_file("go", "")
    cluster.wait_for_runs(4, "BUSY")

    cluster.post("/RETRY")
    cluster.wait_for_runs(1, "RETRY")
    first, second = cluster.attempts("RETRY")
    assert second["started_at"] >= second["due_at"] >= first["started_at"] + 0.3
    cluster.wait(lambda: not cluster.query("SELECT id FROM pgqueuer"))


def test_same_node_keeps_a_run_together_also_through_a_drain(cluster):
    say = "echo @GV(RUN_ID) $NODE >> out.txt"
    fan = [shell(f"P{n}", say) for n in range(4)]
    cluster.prepare(
        chain(
            "STAY",
            *fan,
            shell("LAST", say, depends_process=[one["id"] for one in fan]),
            same_node=True,
            max_concurrent_runs=10,
        ),
        chain(
            "SLOW",
            f"echo $NODE >> slow.txt; {until_exists('go')}",
            shell("THEN", "echo $NODE >> slow.txt", depends_process=["P1"]),
            same_node=True,
        ),
        worker_groups=[],
    )
    cluster.daemon("d")
    workers = {name: cluster.worker(name, "--parallel", "1") for name in "ab"}
    for _ in range(10):
        cluster.post("/STAY")
    cluster.wait_for_runs(10)
    assert len(cluster.lines()) == 50
    assert len(set(cluster.lines())) == 10

    cluster.post("/SLOW")
    (home,) = cluster.wait(lambda: cluster.lines("slow.txt"))
    workers[home].signal()
    workers[home].wait_for_log("stopping once")
    cluster.write_file("go", "")
    assert workers[home].wait() == 0
    assert cluster.lines("slow.txt") == [home, home]
    assert cluster.statuses("SLOW") == ["success"]


def test_queues_and_limits_hold_across_nodes(cluster):
    def alone(name):
        return f"mkdir {name} && sleep 0.01 && rmdir {name}"

    cluster.prepare(
        *(chain(name, alone("queue"), queue="q") for name in ("Q1", "Q2")),
        *(
            chain(name, shell("P", alone("process"), queue="p"), max_concurrent_runs=5)
            for name in ("P1", "P2")
        ),
        chain("SERIAL", alone("serial")),
        chain("AFTER", "true", depends_chains=["SERIAL", "Q2"], triggers=[]),
        chain("ONCE", "true"),
    )
    ports = [cluster.daemon(name).port for name in "abc"]
    asks = list(itertools.product(range(5), ("Q1", "Q2", "P1", "P2", "SERIAL", "ONCE"), ports))

    def ask(one):
        headers = {"idempotency-key": "same"} if one[1] == "ONCE" else {}
        return cluster.post(f"/{one[1]}", headers=headers, port=one[2]).status

    with ThreadPoolExecutor(9) as pool:
        assert set(pool.map(ask, asks)) == {200}
    assert {run["status"] for run in cluster.wait_for_runs(5 * 15 + 30 + 1)} == {"success"}
    assert len(cluster.runs("ONCE")) == 1
    assert not cluster.query("SELECT id FROM chains WHERE running != 0 OR queued != 0")


def test_circuits_and_alerts_count_the_failures_of_all_nodes(cluster):
    alerting = {
        "alerts": {"after_failures": 2},
        "notifications": {"on_alert": [{"id": "console", "message": "twice in a row"}]},
    }
    fails = f"{SAY}; false"
    cluster.prepare(
        chain("MAIN", shell("P", fails, circuit="service"), **alerting),
        config={"circuits": [{"id": "service", "max_failure_count": 1}]},
    )
    said = [cluster.force(env={"NODE": name}, code=1).stdout for name in "abc"]
    assert ["twice in a row" in one for one in said] == [False, True, False]
    assert cluster.lines() == ["P a", "P b"]
    assert "circuit service is open" in cluster.runs()[-1]["reason"]


def test_any_node_waits_kills_and_shows_live_output(cluster):
    waiting = {"id": "server", "server": {"id": "web", "path": "WAIT", "wait": True}}
    cluster.prepare(
        chain("WAIT", "true", triggers=[waiting]),
        chain("LONG", "echo early; echo $$ > pid; exec sleep 600"),
        worker_groups=[],
    )
    daemon = cluster.daemon("d")
    cluster.worker("w")
    assert cluster.post("/WAIT").body["status"] == "success"
    assert "success" not in daemon.log  # each node prints what it did itself

    run_id = cluster.post("/LONG").body["run_id"]
    follower = cluster.start("logs", run_id, "-f", until="early")
    pid = cluster.wait(lambda: cluster.read("pid"))
    cluster.run("kill", run_id)
    assert cluster.wait_for_runs(1, "LONG")[0]["status"] == "killed"
    assert not is_alive(pid)
    follower.wait()


def test_a_node_with_an_older_config_leaves_what_it_cannot_run(cluster):
    cluster.prepare(chain("MAIN", "true"), worker_groups=[])
    for name in ("config.json", "plan.json"):
        cluster.write_file(f"old/{name}", cluster.read(name))
    cluster.worker("old", "--config", "old/config.json")
    config = json.loads(cluster.read("config.json"))
    cluster.write(
        chain("MAIN", process("NEW", "fresh", {"command": SAY})),
        chain("ADDED", shell("ADDED", SAY)),
        config=config | {"executors": [{"id": "fresh", "type": "shell"}]},
    )
    cluster.run("start", "MAIN")
    cluster.run("start", "ADDED")
    cluster.wait_for_runs(1, "ADDED")
    cluster.worker("new")
    assert cluster.wait_for_runs(1, "MAIN")[0]["status"] == "success"
    assert cluster.lines() == ["ADDED old", "NEW new"]


def test_lone_processes_are_spread_over_the_workers(cluster):
    cluster.prepare(chain("MAIN", SAY), worker_groups=[])
    cluster.worker("one")
    cluster.worker("two")
    cluster.daemon("d")
    for count in range(1, 31):
        cluster.post("/MAIN")
        cluster.wait_for_runs(count)
    assert set(cluster.lines()) == {"P1 one", "P1 two"}


def test_a_run_too_wide_for_one_statement_runs_each_item_once(cluster):
    items = process(
        "LIST",
        "iterable",
        {"objects": list(range(2500))},
        output_iterable="PROCESS_EXEC_DATA_OUTPUT",
    )
    parent = {"chain_id": "MAIN", "process_id": "LIST"}
    say = "echo @GV(item) >> out.txt"
    cluster.prepare(
        chain("MAIN", items),
        chain("EACH", say, depends_chains=parent, iterable="parallel", input="item", triggers=[]),
        worker_groups=[],
    )
    cluster.daemon("d")
    cluster.worker("one")
    cluster.worker("two")
    cluster.post("/MAIN")
    assert {run["status"] for run in cluster.wait_for_runs(2501)} == {"success"}
    assert sorted(map(int, cluster.lines())) == list(range(2500))
