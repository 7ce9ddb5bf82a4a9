"""The examples in YAML pass their own tests, and run for real."""

import gzip
import os
import shutil
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
NAMES = ("backup", "deploy", "fan_out")


def copy(sandbox, name):
    shutil.copytree(EXAMPLES / name, sandbox.path, dirs_exist_ok=True)


def test_each_is_short_and_passes_its_own_tests(sandbox):
    for name in NAMES:
        assert len((EXAMPLES / name / "plan.yaml").read_text().splitlines()) < 30
        sandbox.run(
            "validate", "--strict", "--no-secrets", "-p", str(EXAMPLES / name / "plan.yaml")
        )
    reports = sandbox.json("test", str(EXAMPLES))
    assert {Path(report["file"]).parent.name for report in reports} == set(NAMES)


def test_the_backup(sandbox):
    copy(sandbox, "backup")
    os.utime(old := sandbox.write_file("backups/old/shop.sql.gz", ""), (0, 0))
    count = "touch busy/$1; ls busy | wc -l >> out.txt; sleep 0.1; rm busy/$1\n"
    (sandbox.path / "busy").mkdir()
    with (sandbox.path / "dump.sh").open("a") as script:
        script.write(count)
    sandbox.force("BACKUP")
    dumps = sorted(sandbox.path.glob("backups/*/*.gz"))
    assert (len(dumps), old.exists()) == (10, False)
    assert gzip.decompress(dumps[0].read_bytes()) == b"-- the tables of billing\n"
    assert max(map(int, sandbox.lines())) <= 3

    (sandbox.path / "backup.lock").mkdir()  # which shows that the run released it
    sandbox.force("BACKUP", code=1)
    assert (sandbox.path / "backup.lock").exists()


def test_the_deploy(sandbox):
    copy(sandbox, "deploy")
    sandbox.start()
    sandbox.run("start", "DEPLOY", "--set", "version=1.4.2", "--wait")
    assert sandbox.read("live/staging") == "1.4.2\n"
    bad = ("--set", "version=1.4.2", "--set", "environment=prod")
    assert "environment" in sandbox.run("start", "DEPLOY", *bad, code=2).stderr
    assert sandbox.statuses() == ["success"]


def test_the_fan_out(sandbox):
    copy(sandbox, "fan_out")
    sandbox.force("SALES")
    assert sandbox.read("report.txt") == "3 shops sold 300\n"
