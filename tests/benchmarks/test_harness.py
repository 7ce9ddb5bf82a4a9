import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks need Linux")


def test_every_compared_workload_gives_a_row(tmp_path):
    options = "peers -c runner -c bare --rounds 1 --scale 0.002 --folder"
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks", *options.split(), tmp_path],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    table = [line[2:-2].split(" | ") for line in done.stdout.splitlines() if line.startswith("|")]
    header, _, *rows = table
    assert header[:3] == ["Work", "runner", "Bare loop"]
    assert rows[0][0] == "Serial chain of 4, ms a step"
    assert len(rows) == 10
    for label, runner, bare, _, target, _ in rows:
        assert runner[-1].isdigit(), label
        assert bare[-1].isdigit(), label
        assert target, label
    assert "Medians of 1 round" in done.stdout
    assert not list(tmp_path.iterdir())
