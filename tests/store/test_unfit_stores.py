"""A store that could not keep what it is given is refused."""

import contextlib
import shutil
import uuid

import pytest

from runner.store.store import Store
from support import chain, free_port
from support.pgbouncer import PgBouncer


@pytest.mark.parametrize("loss", ["folder", "journal", "replaced"])
def test_nothing_is_acknowledged_into_deleted_files(sandbox, loss):
    api_port, state = free_port(), sandbox.path / ".runner"
    sandbox.write_served(chain("MAIN", "true"), api={"port": api_port})
    daemon = sandbox.start()
    if loss == "folder":
        shutil.rmtree(state)
    elif loss == "journal":
        (state / "runner.db-wal").unlink()
    else:
        shutil.copy(state / "runner.db", state / "copy")
        (state / "copy").replace(state / "runner.db")
    assert [sandbox.post("/MAIN").status for _ in range(3)] == [503] * 3
    assert sandbox.request("GET", "/health", port=api_port).status == 503
    daemon.wait_for_log("was deleted, moved or replaced")
    daemon.stop()
    assert "Traceback" not in daemon.log


def test_a_folder_that_is_put_back_is_used_again(sandbox):
    sandbox.write_served(chain("MAIN", "true"))
    sandbox.start()
    away = (sandbox.path / ".runner").rename(sandbox.path / "away")
    assert sandbox.post("/MAIN").status == 503
    away.rename(sandbox.path / ".runner")
    assert sandbox.post("/MAIN").status == 200
    assert [run["status"] for run in sandbox.wait_for_runs(1)] == ["success"]


def test_commits_ask_for_the_disk_itself(tmp_path):
    with contextlib.closing(Store(f"sqlite:///{tmp_path}/runner.db")) as store:
        assert store.read_now(lambda c: c.exec_driver_sql("PRAGMA fullfsync").scalar()) == 1


def test_a_database_that_cannot_hold_all_text_is_refused(sandbox, postgres):
    name = f"latin_{uuid.uuid4().hex}"
    postgres.execute(f"CREATE DATABASE {name} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    sandbox.write(chain("MAIN", "true"))
    refusal = sandbox.run("migrate", env={"RUNNER_STORE": postgres.url(name)}, code=1).stderr
    assert "the encoding LATIN1" in refusal


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_a_pooler_must_keep_sessions(sandbox, postgres, mode):
    database = postgres.new_database().rpartition("/")[2]
    sandbox.write(chain("MAIN", "true"))
    with contextlib.closing(PgBouncer(postgres, pool_mode=mode)) as pooler:
        sandbox.env["RUNNER_STORE"] = pooler.url(database)
        if mode == "transaction":
            assert "use session mode" in sandbox.run("migrate", code=1).stderr
        else:
            sandbox.run("migrate")
            sandbox.force()
