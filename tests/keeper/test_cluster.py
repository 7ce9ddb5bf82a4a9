"""In a cluster, commands and files stay with their machine."""

import psycopg

from support import chain, is_alive, shell
from support.cluster import until_exists

HOLD = f"echo $$ >> pids; {until_exists('go')}"


def test_a_node_that_returns_in_time_keeps_its_attempts_and_a_late_one_ends_them(cluster):
    cluster.prepare(chain("A", HOLD), chain("B", "echo $$ > b; exec sleep 600"), worker_groups=[])
    # On the same host, but with no sight of the worker's keeper, so it must not give up early.
    cluster.daemon("d", env={"RUNNER_STATE_DIR": str(cluster.scratch / "elsewhere")})
    worker = cluster.worker("w", "--parallel", "1")
    cluster.post("/A")
    cluster.wait(lambda: cluster.lines("pids"))
    worker.kill()
    worker = cluster.worker("w", "--parallel", "1", until="adopting 1")
    cluster.post("/B")
    said = cluster.run("restart", cluster.attempts("A")[0]["node"]).stdout
    assert f"worker {worker.process.pid} " in said
    assert cluster.attempt_statuses("B") == ["queued"]  # the adopted one has the slot
    cluster.write_file("go", "")
    cluster.wait(lambda: cluster.read("b"))
    assert (cluster.attempt_statuses("A"), len(cluster.lines("pids"))) == (["success"], 1)

    worker.kill()
    # As `node_timeout` would have it, on a machine from which the command is out of reach.
    with psycopg.connect(cluster.env["RUNNER_STORE"]) as store:
        store.execute("UPDATE attempts SET status = 'lost', ended_at = 1 WHERE ended_at IS NULL")
        store.execute("DELETE FROM nodes WHERE role = 'worker'")
    assert is_alive(cluster.read("b"))
    assert cluster.worker("w").stop() == 0
    assert not is_alive(cluster.read("b"))
    assert cluster.keeper_files() == []


def test_a_run_whose_files_are_on_one_machine_waits_for_it_or_fails_and_says_why(cluster):
    say = "echo $NODE >> @GV(CHAIN_ID).txt"
    watch = [{"id": "filewatcher", "file_name": "in", "shared": False, "settle": "10ms"}]
    fails_once = f"{say}; test -e again"
    (cluster.path / "in").mkdir()
    cluster.prepare(
        chain("SAME", shell("P", fails_once, retries=1, retry_delay="1h"), same_node=True),
        chain("LOCAL", shell("P", fails_once, retries=1, retry_delay="1h"), triggers=watch),
        chain("GIVES_UP", shell("P", fails_once, retries=1, retry_delay="1h"), same_node=True),
    )
    home = cluster.daemon("home", env=cluster.machine("alpha"))
    cluster.write_file("in/a", "")
    cluster.post("/SAME")
    cluster.post("/GIVES_UP")
    queued = "SELECT summary FROM attempts WHERE status = 'queued' AND retry = 1"
    cluster.wait(lambda: len(cluster.query(queued)) == 3)
    cluster.write_file("again", "")
    assert home.stop() == 0
    with psycopg.connect(cluster.env["RUNNER_STORE"]) as store:  # the delays end, one long ago
        late = "(chain = 'GIVES_UP')::int * 400"
        store.execute(
            f"UPDATE attempts SET due_at = extract(epoch FROM now()) - {late}"
            " FROM runs WHERE seq = run AND retry = 1"
        )
        store.execute("UPDATE pgqueuer SET execute_after = now()")
    cluster.worker("other", env=cluster.machine("beta"))

    (failed,) = cluster.wait_for_runs(1)
    assert "files are on alpha, where no runner has served for 5m" in failed["reason"]
    waiting = {"summary": "waits for the machine alpha, which has the run's files"}
    cluster.wait(lambda: cluster.query(queued) == [waiting] * 2)
    cluster.worker("back", env=cluster.machine("alpha"))
    cluster.wait_for_runs(3)
    assert cluster.lines("SAME.txt") == cluster.lines("LOCAL.txt") == ["home", "back"]
    assert cluster.lines("GIVES_UP.txt") == ["home"]
