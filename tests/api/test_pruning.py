import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from runner.store import tables
from runner.store.queries.runs import RunRow
from runner.store.store import Store
from support import RUNNER, chain

DAY = 86400


class History:
    """Writes runs straight into a store, since days cannot be waited for."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.rows = {table: [] for table in tables.metadata.sorted_tables}

    def add(self, chain_id, days_ago, count=1, status="success", log=b"x", **more):
        """Returns the `seq` of each."""
        at, made = time.time() - days_ago * DAY, self.rows[tables.runs]
        for _ in range(count):
            seq = len(made) + 1
            row = RunRow(chain_id, status, "manual", at, at, chain_id, seq, ended_at=at)
            made.append(vars(row) | more)
            self.insert(tables.journal, run=seq, number=1, kind="end", at=at)
            self.insert(tables.attempts, run=seq, number=1, status="success", ended_at=at)
            for start in range(0, len(log), 2**16):
                self.insert(tables.logs, run=seq, data=log[start : start + 2**16])
        return list(range(len(made) - count + 1, len(made) + 1))

    def insert(self, table, **values):
        required = (c for c in table.c if not c.nullable and c.name != "seq")
        self.rows[table].append({c.key: c.type.python_type() for c in required} | values)

    def save(self):
        default = f"sqlite:///{self.sandbox.path}/.runner/runner.db"
        store = Store(self.sandbox.env.get("RUNNER_STORE", default))
        with store.engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            for table, rows in self.rows.items():
                if rows:
                    connection.execute(table.insert(), rows)
            connection.exec_driver_sql("COMMIT")
        store.close()


def left(sandbox, table="runs", column="seq"):
    return {row[column] for row in sandbox.query(f"SELECT {column} FROM {table}")}


def test_what_pruning_keeps(on_any_store):
    sandbox, history = on_any_store, History(on_any_store)
    sandbox.write(chain("PLAIN", "true"), chain("BRIEF", "true", retention="1d"), retention="10d")
    add, gone = history.add, []

    gone += add("PLAIN", 11, 1500)
    add("PLAIN", 11, status="running", ended_at=None)
    add("PLAIN", 11, ended_at=time.time())  # resumed lately
    history.insert(tables.notifications, node="elsewhere", run=add("PLAIN", 11)[0])
    history.insert(tables.chains, id="PLAIN", last_run=add("PLAIN", 11)[0])
    young = add("PLAIN", 9, 30)
    gone += add("BRIEF", 2, 25)[:-20]
    add("FEW", 400, 19)

    gone += add("SKIPPING", 50, 23)[:-20]
    gone += add("SKIPPING", 40, 100, "skipped")[:-20]

    history.insert(tables.definitions, version="v1", document=json.dumps({"retention": "1y"}))
    gone += add("DISABLED", 400, 3, definition="v1")
    add("DISABLED", 300, 30, definition="v1")

    done, with_busy_grandchild, with_notifying_child = add("Z_PARENT", 20, 3)
    (child,) = add("CHILD", 20, parent=done)
    gone += [done, child, *add("A_GRANDCHILD", 20, 5, parent=child)]
    (child,) = add("CHILD", 20, parent=with_busy_grandchild)
    add("A_GRANDCHILD", 20, status="running", ended_at=None, parent=child)
    (child,) = add("CHILD", 20, parent=with_notifying_child)
    history.insert(tables.notifications, node="elsewhere", run=child)
    add("CHILD", 20, 5, parent=add("Z_PARENT", 20, 20)[0])
    add("CHILD", 0, 20)
    add("A_GRANDCHILD", 0, 20)

    add("WRONG_CLOCK", -1000)
    gone += add("WRONG_CLOCK", 20, 22)[:-20]
    history.save()

    kept = left(sandbox) - set(gone)
    pruned = sandbox.json("prune")
    assert left(sandbox) == kept
    assert pruned["runs"] == pruned["attempts"] == pruned["log_bytes"] == len(gone)
    for table in ("steps", "attempts", "logs"):
        assert left(sandbox, table, "run") == kept
    assert left(sandbox, "definitions", "version") == {"v1"}
    until = sandbox.query("SELECT state FROM memories WHERE name = 'SKIPPING'")[0]["state"]
    assert json.loads(until)["until"] == pytest.approx(time.time() - 40 * DAY, abs=600)
    assert sandbox.json("prune")["runs"] == 0
    sandbox.json("prune", "--older-than", "8d")
    assert left(sandbox) & set(young) == set(young[-20:])


def test_pruning_gives_the_disk_back_beside_a_daemon(api):
    history = History(api.sandbox)
    history.add("JOB", 5, 2, log=os.urandom(20 * 2**20))
    history.add("JOB", 4, 20)
    history.save()
    api.serve(chain("JOB", "true"))
    assert api.post("prune")["runs"] == 0
    pruned = api.post("prune", {"older_than": "1d"})
    assert (pruned["runs"], pruned["log_bytes"]) == (2, 40 * 2**20)
    assert pruned["freed_bytes"] > 39 * 2**20
    assert (api.sandbox.path / ".runner/runner.db").stat().st_size < 2**20
    assert api.sandbox.query("PRAGMA integrity_check") == [{"integrity_check": "ok"}]
    assert api.run("JOB")["status"] == "success"


def test_the_daemon_prunes_by_itself_and_follows_a_reload(api):
    history = History(api.sandbox)
    history.add("JOB", 31, 10)
    history.add("JOB", 1, 30)
    history.save()
    api.serve(chain("JOB", "true"))
    api.sandbox.wait(lambda: len(left(api.sandbox)) == 30)
    api.write(chain("JOB", "true", retention="1s"))
    api.sandbox.wait(lambda: len(left(api.sandbox)) == 20)


@pytest.mark.parametrize("filled_by", ["the store", "another program"])
def test_pruning_frees_a_full_disk(api, filled_by):
    sandbox, unshare = api.sandbox, ["unshare", "--user", "--map-root-user", "--mount"]
    mount = "mkdir -p .runner && mount -t tmpfs -o size=48m tmpfs .runner"
    if not shutil.which("unshare") or subprocess.call(
        [*unshare, "sh", "-c", mount], cwd=sandbox.path
    ):
        pytest.skip("a small disk of its own needs user namespaces")
    api.write(chain("JOB", "head -c @GV(size) /dev/urandom"))
    log = sandbox.scratch / "log"
    with log.open("w") as output:
        command = [*unshare, "sh", "-c", f'{mount} && exec "$0"', RUNNER]
        daemon = subprocess.Popen(
            command, cwd=sandbox.path, env=sandbox.environment(), stdout=output, stderr=output
        )
    disk = Path(f"/proc/{daemon.pid}/root{sandbox.path}/.runner")

    def start(size):
        return api.request("POST", "chains/JOB/start", {"custom_values": {"size": size}})

    try:
        sandbox.wait((disk / "runner.db-reserve").exists)
        for size in [2**21] * 10 + [0] * 20:
            api.ended(start(size).body["id"])
        if filled_by == "another program":
            subprocess.run(["dd", "if=/dev/zero", f"of={disk}/junk", "bs=64k"], capture_output=True)
        sandbox.wait(lambda: start(2**21).status == 503)
        assert shutil.disk_usage(disk).free < 2**20

        assert api.post("prune", {"older_than": "0s"})["log_bytes"] >= 20 * 2**20
        assert api.ended(start(0).body["id"])["status"] == "success"
        assert api.get("/health")
    finally:
        daemon.kill()
        daemon.wait()
    assert "Traceback" not in log.read_text()
