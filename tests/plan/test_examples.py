"""The recipes pass their own tests. tests/project follows their pages."""

import gzip
import os
import shutil
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
NAMES = ("backup", "deploy", "fan_out", "plans_in_git/chains")


def copy(sandbox, name):
    shutil.copytree(EXAMPLES / name, sandbox.path, dirs_exist_ok=True)


def test_each_is_short_and_passes_its_own_tests(sandbox):
    for page in EXAMPLES.glob("*/README.md"):
        assert len(page.with_name("plan.yaml").read_text().splitlines()) < 30
    reports = sandbox.json("test", str(EXAMPLES))
    assert {Path(report["file"]).parent for report in reports} == {EXAMPLES / n for n in NAMES}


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
