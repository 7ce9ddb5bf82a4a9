"""Loops, calls, pools and timeouts, shared between nodes."""

import json

from support import chain, shell

TWO_AT_MOST = (
    "if mkdir one; then place=one; else mkdir two; place=two; fi; sleep 0.02; rmdir $place"
)


def test_two_loops_on_three_nodes_keep_to_a_pool_and_outlive_the_node_that_began_them(cluster):
    def loop(name):
        each = {"id": "EACH", "for_each": list(range(1, 21)), "call": "WORK"}
        total = shell("SUM", "echo @RESULT(EACH) >> out.txt", on_lost="rerun")
        return chain(name, each | {"with": {"n": "@GV(item)"}}, total, timeout="1h")

    script = f"until [ -e go ]; do sleep 0.02; done; {TWO_AT_MOST}; echo @GV(n)"
    work = chain(
        "WORK",
        {"id": "P", "run": script, "pools": "db", "worker_group": "heavy"},
        parameters={"n": {"type": "integer"}},
        result="@RESULT(P)",
    )
    cluster.prepare(loop("A"), loop("B"), work, config={"pools": {"db": 2}}, node_timeout="2s")
    first = cluster.daemon("d")
    for name in ("v", "w"):
        cluster.worker(name, "--group", "default,heavy")
    cluster.post("/A")
    cluster.post("/B")
    cluster.wait(lambda: cluster.attempt_statuses("WORK").count("running") == 2)
    first.kill()
    cluster.write_file("go", "")
    assert {run["status"] for run in cluster.wait_for_runs(42)} == {"success"}
    assert list(map(json.loads, cluster.lines())) == [[str(n) for n in range(1, 21)]] * 2
    assert cluster.query("SELECT * FROM attempts WHERE ended_at IS NULL") == []
