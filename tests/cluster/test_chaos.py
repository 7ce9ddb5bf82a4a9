"""Three daemons and two workers under load, while everything that can go wrong does."""

import contextlib
import http.client
import itertools
import random
import signal
import threading
import time
from collections import Counter

import pytest

from support import chain


class Load:
    """Clients that keep posting, each request with a key of its own, and never try one again."""

    def __init__(self, cluster, daemons):
        self.acknowledged = {}
        self.statuses = Counter()
        self._cluster, self._daemons = cluster, daemons
        self._keys = itertools.count()
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._post, args=(n,)) for n in range(3)]
        for thread in self._threads:
            thread.start()

    def close(self):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def _post(self, seed):
        choose = random.Random(seed)
        while not self._stop.wait(0.1):
            key, port = str(next(self._keys)), choose.choice(self._daemons).port
            with contextlib.suppress(ConnectionError, http.client.HTTPException):
                answer = self._cluster.post("/HOOK", headers={"idempotency-key": key}, port=port)
                self.statuses[answer.status] += 1
                if answer.status == 200:
                    self.acknowledged[key] = answer.body["run_id"]


@pytest.mark.timeout(600)
def test_nothing_acknowledged_is_lost_and_no_instant_runs_twice(fragile_cluster, own_postgres):
    cluster = fragile_cluster

    def prepare(version):
        note = f"echo @GV(RUN_ID) {version} >> out.txt; sleep 0.2"
        every_second = {"id": "schedule", "schedule_interval": "* * * * * *"}
        cluster.prepare(
            chain("HOOK", note, max_concurrent_runs=50),
            chain("TICK", note, triggers=[every_second], overlap="queue", max_concurrent_runs=50),
            node_timeout="4s",
        )
        for name in ("config.json", "plan.json"):  # a copy, which running nodes do not see change
            cluster.write_file(f"{version}/{name}", cluster.read(name))
        return "--config", f"{version}/config.json"

    def carry_on():
        for name, more in (("HOOK", 20), ("TICK", 2)):
            wanted = cluster.statuses(name).count("success") + more
            cluster.wait(lambda n=name, w=wanted: cluster.statuses(n).count("success") >= w)

    def is_listed(node):
        return bool(cluster.query("SELECT id FROM nodes WHERE pid = :pid", pid=node.process.pid))

    old = prepare("old")
    daemons = [cluster.daemon(name, *old, env=cluster.machine(name)) for name in ("d1", "d2", "d3")]
    workers = [cluster.worker(name, *old, env=cluster.machine(name)) for name in ("w1", "w2")]
    with contextlib.closing(Load(cluster, daemons)) as load:
        carry_on()
        for nodes, start in ((daemons, cluster.daemon), (workers, cluster.worker)):
            nodes[0].kill()
            carry_on()
            nodes[0] = start("again", *old)

        workers[1].signal(signal.SIGSTOP)
        cluster.wait(lambda: not is_listed(workers[1]))
        carry_on()
        workers[1].signal(signal.SIGCONT)
        cluster.wait(lambda: is_listed(workers[1]))
        carry_on()

        own_postgres.stop("immediate")
        cluster.wait(lambda: load.statuses[503] >= 60)
        own_postgres.start()
        carry_on()

        new, rollout_began = prepare("new"), time.time()
        for nodes, start in ((daemons, cluster.daemon), (workers, cluster.worker)):
            for position, outgoing in enumerate(nodes):
                nodes[position] = start("new", *new)
                assert outgoing.stop() == 0
        carry_on()

    assert [daemon.stop() for daemon in daemons] == [0, 0, 0]
    cluster.wait(lambda: not cluster.query("SELECT id FROM runs WHERE ended_at IS NULL"))
    assert set(load.statuses) == {200, 503}

    hooks, ticks = cluster.runs("HOOK"), cluster.runs("TICK")
    by_key = {run["key"]: run["id"] for run in hooks}
    assert len(by_key) == len(hooks)
    assert load.acknowledged.items() <= by_key.items()

    instants = [run["scheduled_at"] for run in ticks]
    assert len(set(instants)) == len(instants)
    assert sum(run["count"] for run in ticks) == max(instants) - min(instants) + 1
    assert all("missed" in run["reason"] for run in ticks if run["status"] == "skipped")

    started = Counter(line.split()[0] for line in cluster.lines())
    assert set(started.values()) == {1}
    assert {line.split()[1] for line in cluster.lines()} == {"old", "new"}
    for run in hooks + ticks:
        if run["status"] == "success":
            assert run["id"] in started
        elif run["status"] != "skipped":
            assert "lost" in run["reason"]
            assert run["started_at"] < rollout_began
    assert not cluster.query("SELECT id FROM chains WHERE running != 0 OR queued != 0")
