"""A node that ends an attempt claims the next in the same commit, where that harms nothing."""

import contextlib

from support import chain, shell
from support.cluster import until_exists
from support.wire import Wire

SAY = "echo @GV(PROCESS_ID) $NODE >> out.txt"


def series(*commands, **keys):
    """A command may come with the keys of its process."""
    processes = []
    for number, one in enumerate(commands):
        command, own = (one, {}) if isinstance(one, str) else one
        after = [f"S{number - 1}"] if number else []
        processes.append(shell(f"S{number}", command, depends_process=after, **own))
    return chain("MAIN", *processes, **keys)


def test_a_series_needs_no_deliveries_but_keeps_to_its_groups(cluster):
    steps = [SAY] * 20
    cluster.prepare(series(*steps, (SAY, {"worker_group": "gpu"}), *steps), worker_groups=[])
    cluster.daemon("d")
    cluster.worker("w", "--parallel", "2")
    cluster.worker("g", "--group", "gpu")
    cluster.post("/MAIN")
    assert cluster.wait_for_runs(1)[0]["status"] == "success"
    assert cluster.lines() == [f"S{n} {'g' if n == 20 else 'w'}" for n in range(41)]
    # The first step, the one for the other group, and the one after it.
    assert cluster.query("SELECT last_value FROM pgqueuer_id_seq") == [{"last_value": 3}]


def test_a_worker_with_one_slot_also_hands_it_on(cluster):
    cluster.prepare(series(*["true"] * 100), worker_groups=[])
    cluster.daemon("d")
    cluster.worker("w", "--parallel", "1")
    cluster.post("/MAIN")
    assert cluster.wait_for_runs(1)[0]["status"] == "success"
    assert cluster.query("SELECT last_value FROM pgqueuer_id_seq")[0]["last_value"] < 50


def test_a_node_that_drains_leaves_the_next_step_to_another(cluster):
    cluster.prepare(series(SAY, f"{SAY}; {until_exists('go')}", SAY), worker_groups=[])
    cluster.daemon("d")
    old = cluster.worker("old")
    cluster.post("/MAIN")
    cluster.wait(lambda: len(cluster.lines()) == 2)
    old.signal()
    old.wait_for_log("stopping once")
    cluster.write_file("go", "")
    assert old.wait() == 0
    cluster.worker("new")
    cluster.wait_for_runs(1)
    assert cluster.lines() == ["S0 old", "S1 old", "S2 new"]


def test_a_step_that_had_no_job_is_recovered_when_its_node_dies(cluster):
    holds = f"{SAY}; {until_exists('go')}", {"on_lost": "rerun"}
    cluster.prepare(series(SAY, holds, SAY), worker_groups=[])
    cluster.daemon("d")
    doomed = cluster.worker("doomed")
    cluster.post("/MAIN")
    cluster.wait(lambda: len(cluster.lines()) == 2)
    cluster.worker("heir")
    doomed.kill_with_keeper()
    cluster.wait(lambda: len(cluster.lines()) == 3)
    cluster.write_file("go", "")
    cluster.wait_for_runs(1)
    assert cluster.lines() == ["S0 doomed", "S1 doomed", "S1 heir", "S2 heir"]
    assert cluster.attempt_statuses("MAIN") == ["success", "lost", "success", "success"]


def test_a_worker_that_joins_gets_a_part_of_a_loop_that_is_under_way(cluster):
    each = shell("EACH", f"{SAY}; sleep 0.02", for_each=list(range(5000)), max_parallel=4)
    cluster.prepare(chain("MAIN", each), worker_groups=[])
    cluster.daemon("d")
    cluster.worker("first")
    cluster.post("/MAIN")
    cluster.wait(cluster.lines)
    cluster.worker("second")
    cluster.wait(lambda: "EACH second" in cluster.lines())


def test_a_claim_whose_reply_is_lost_is_started_once(cluster, postgres):
    cluster.prepare(series(f"{SAY}; {until_exists('go')}", SAY, SAY), worker_groups=[])
    cluster.daemon("d")
    with contextlib.closing(Wire(postgres.port)) as wire:
        url = cluster.env["RUNNER_STORE"].replace(f":{postgres.port}/", f":{wire.port}/")
        worker = cluster.worker("w", env={"RUNNER_STORE": f"{url}?sslmode=disable"})
        cluster.post("/MAIN")
        cluster.wait(cluster.lines)
        wire.lose_replies_to_commits_after(b'"attempt","MAIN"', times=2)
        cluster.write_file("go", "")
        assert cluster.wait_for_runs(1)[0]["status"] == "success"
        assert wire.lost == 2
        assert worker.stop() == 0
    assert cluster.lines() == ["S0 w", "S1 w", "S2 w"]
