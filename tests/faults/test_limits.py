"""A full disk, and being PID 1."""

import resource
import shutil
import subprocess
import sys

import psutil
import pytest

from support import RUNNER, chain

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit and namespaces")


def test_a_full_disk_refuses_firings_loses_no_result_and_recovers(sandbox):
    sandbox.write_served(
        chain("held", "touch started; until [ -e go ]; do sleep 0.01; done; touch ended"),
        chain("quick", "true"),
    )
    daemon = sandbox.start()
    sandbox.post("/held")
    sandbox.wait((sandbox.path / "started").exists)

    # No file can be written past this size, and the write-ahead log is larger already.
    unlimited = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (8192, unlimited[1]))
    refused = sandbox.post("/quick", headers={"Idempotency-Key": "k"})
    assert refused.status == 503
    assert "the store cannot be written" in refused.body["error"]
    sandbox.write_file("go", "")
    daemon.wait_for_log("error: the store cannot be written")

    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, unlimited)
    assert sandbox.post("/quick", headers={"Idempotency-Key": "k"}).status == 200
    assert [run["status"] for run in sandbox.wait_for_runs(2)] == ["success", "success"]
    assert sandbox.query("PRAGMA integrity_check") == [{"integrity_check": "ok"}]


def test_as_pid_1_it_reaps_orphans_and_passes_signals_on(sandbox):
    unshare = ["unshare", "--user", "--map-root-user", "--pid", "--kill-child", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("this user cannot make a PID namespace")
    sandbox.write(chain("MAIN", "(until [ -e go ]; do sleep 0.01; done >/dev/null 2>&1 &)"))
    outer = subprocess.Popen(
        [*unshare, RUNNER, "-f", "MAIN"], cwd=sandbox.path, env=sandbox.environment()
    )
    try:
        sandbox.wait_for_runs(1)
        (init,) = psutil.Process(outer.pid).children()
        assert len(init.children()) == 2
        sandbox.write_file("go", "")
        sandbox.wait(lambda: len(init.children()) == 1)  # a zombie would still be listed
        init.terminate()
        assert outer.wait(60) == 0
    finally:
        outer.kill()
