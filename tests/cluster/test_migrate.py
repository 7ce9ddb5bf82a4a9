"""`runner migrate`, rights and credentials."""

import json
import sys
import uuid
from subprocess import run

from runner.store.tables import metadata
from support import chain, free_port, process, shell
from support.cluster import until_exists


def test_a_sqlite_store_moves_up_whole(sandbox, postgres):
    sandbox.write_served(
        chain("DONE", r"printf 'bytes \377\n'"),
        chain("CUT", f"touch began; {until_exists('go')}"),
        chain("NAP", process("P", "wait", {"file": "go", "settle": "10ms"})),
        chain("DELAYED", shell("P", "[ -e go ]", retries=99, retry_delay="1s")),
        chain("YEARLY", "true", triggers=[{"id": "schedule", "schedule_interval": "0 0 1 1 *"}]),
    )
    sandbox.run(
        "add", "--file", str(sandbox.write_file("new.json", json.dumps(chain("KEPT", "true"))))
    )
    daemon = sandbox.start()
    first = sandbox.post("/DONE", headers={"idempotency-key": "k"}).body["run_id"]
    for name in ("CUT", "CUT", "NAP", "DELAYED"):
        sandbox.post(f"/{name}")
    sandbox.wait_for_runs(1, "DONE")
    sandbox.wait((sandbox.path / "began").exists)

    url = postgres.new_database()
    moved = {"RUNNER_STORE": url}
    assert "stop it first" in sandbox.run("migrate", "--from", ".runner", env=moved, code=1).stderr
    daemon.kill()
    assert "copied 5 run(s)" in sandbox.run("migrate", "--from", ".runner", env=moved).stdout
    assert "in use" in sandbox.run("migrate", "--from", ".runner", env=moved, code=1).stderr
    for arguments in ([], ["runs"], ["migrate"], ["-f", "DONE", "--end"]):
        assert "was moved to postgresql://" in sandbox.run(*arguments, code=1).stderr

    def in_postgres(sql):
        return postgres.execute(sql, url.rpartition("/")[2])

    for table in metadata.tables.keys() - {"nodes", "settings"}:
        before = {tuple(row.values()) for row in sandbox.query(f"SELECT * FROM {table}")}
        assert set(in_postgres(f"SELECT * FROM {table}")) == before, table

    sandbox.start(env=moved)
    sandbox.write_file("go", "")
    assert sandbox.post("/DONE", headers={"idempotency-key": "k"}).body["run_id"] == first
    sandbox.run("start", "KEPT", env=moved)
    sandbox.wait(lambda: not in_postgres("SELECT 1 FROM runs WHERE ended_at IS NULL"))
    assert in_postgres("SELECT chain, status FROM runs ORDER BY seq") == [
        ("DONE", "success"),
        ("CUT", "failed"),
        ("CUT", "success"),
        ("NAP", "success"),
        ("DELAYED", "success"),
        ("KEPT", "success"),
    ]


def test_a_node_needs_only_rights_on_its_tables(cluster, postgres):
    cluster.env |= {"CHANNEL": "not one", "QUEUE_TABLE": "other"}  # PGQueuer would read these
    cluster.prepare(chain("MAIN", shell("P", "false", retries=1, retry_delay="10ms")))
    database, role = cluster.env["RUNNER_STORE"].rpartition("/")[2], f"node_{uuid.uuid4().hex}"
    postgres.execute(
        f"CREATE ROLE {role} LOGIN;"
        f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role};"
        f"GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO {role}",
        database,
    )
    env = {"RUNNER_STORE": postgres.url(database, f"{role}:hunter-two")}
    doomed, daemon = cluster.start("worker", env=env), cluster.daemon("d", env=env)
    doomed.kill()
    cluster.wait(lambda: len(cluster.query("SELECT id FROM nodes")) == 1)
    cluster.post("/MAIN")
    cluster.wait_for_runs(1)
    assert daemon.stop() == 0
    assert cluster.attempt_statuses("MAIN") == ["failed", "failed"]
    assert "the store" not in daemon.log
    assert "hunter-two" not in daemon.log + doomed.log


def test_mistakes_are_explained_without_the_password(sandbox, postgres):
    sandbox.write(chain("MAIN", "true"))
    here = f"127.0.0.1:{postgres.port}"
    for arguments, url, code, expected in (
        (["worker"], postgres.new_database(), 1, "run `runner migrate`"),
        (["worker"], "", 2, "needs a PostgreSQL store"),
        (["migrate", "--from", "x"], "", 2, "needs a PostgreSQL store"),
        (["migrate", "--from", "plan.json"], postgres.url(), 2, "no readable SQLite store"),
        (["migrate"], f"postgresql://me:hunter-two@127.0.0.1:{free_port()}/x", 1, "refused"),
        (["migrate"], f"postgresql://me:a@hunter-two@{here}/x", 1, "%40"),
        (["runs"], f"postgresql://postgres@{here}/absent?password=hunter-two", 1, "absent"),
        (["runs"], f"postgresql://postgres:hunter-two@{here}/x?sslmode=require", 1, "SSL"),
    ):
        said = sandbox.run(*arguments, env={"RUNNER_STORE": url}, code=code).stderr
        assert expected in said
        assert "hunter-two" not in said
    assert not (sandbox.path / ".runner").exists()


def test_sqlite_migrates_too_and_imports_nothing_of_the_cluster(sandbox):
    sandbox.write(chain("MAIN", "true"))
    assert "is prepared" in sandbox.run("migrate").stdout
    assert "is up to date" in sandbox.run("migrate").stdout
    command = [sys.executable, "-X", "importtime", "-m", "runner", "-f", "MAIN", "--end"]
    done = run(command, cwd=sandbox.path, env=sandbox.environment(), capture_output=True, text=True)
    imported = set(done.stderr.split())
    assert "runner.engine.engine" in imported
    assert not imported & {"psycopg", "pgqueuer", "runner.node.backends.postgres"}
