import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks need Linux")


def bench(folder, options):
    """The exit code, the rows of all tables by their label, and the whole report."""
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks", *options.split(), "--rounds", "1", "--folder", folder],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    lines = [line[2:-2].split(" | ") for line in done.stdout.splitlines() if line.startswith("|")]
    rows = {label: cells for label, *cells in lines if label != "---"}
    return done.returncode, rows, done.stdout + done.stderr


def test_every_compared_workload_gives_a_row(tmp_path):
    code, rows, report = bench(tmp_path, "peers -c runner -c bare --scale 0.004")

    assert code == 0, report
    assert rows.pop("Work") == ["runner", "Bare loop", "Lead", "Target", "Met"]
    assert len(rows) == 7
    for label, (runner, bare, *_) in rows.items():
        assert float(runner.replace(",", "")) > 0, label
        assert bare or "Python functions" in label
    assert rows["Fan-out of 4, ms a step"][-2:] == ["2.5x", "not measured"]
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not shutil.which("cc"), reason="it needs a C compiler")
def test_a_slower_fsync_reaches_the_contenders(tmp_path):
    code, rows, report = bench(tmp_path, "serial -c bare --scale 0.004 --fsync-delay 50")

    assert code == 0, report
    assert float(rows["Serial chain of 2 shell builtins, ms a step"][0]) >= 50
