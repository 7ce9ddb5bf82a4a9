"""The tutorial and the recipes, followed as they are written."""

import configparser
import shlex
import shutil
import subprocess
import sys

import pytest

from support import RUNNER
from support.calendars import WallClock
from support.pages import ROOT, Reader

EXAMPLES = ROOT / "examples"
RECIPES = sorted(page.parent.name for page in EXAMPLES.glob("*/README.md"))
GIT_USER = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "test"), ("EMAIL", "test@example.org"))
}


def covered_elsewhere():
    """Stands in for an install, which test_readme.py does for real."""


@pytest.mark.parametrize("now", [None, "2030-01-05T12:00Z"], ids=["today", "a Saturday"])
def test_the_tutorial(sandbox, now):
    if now:
        WallClock(sandbox).set(now)
    reader = Reader(sandbox)
    reader.stand_ins["pip install ."] = covered_elsewhere
    reader.follow(ROOT / "docs/tutorial.md")
    assert reader.daemon.stop() == 0
    assert "warning" not in reader.daemon.log


@pytest.mark.parametrize("name", [name for name in RECIPES if name != "systemd"])
def test_a_recipe(sandbox, name):
    leftovers = shutil.ignore_patterns(".runner", "__pycache__")
    shutil.copytree(EXAMPLES / name, sandbox.path, dirs_exist_ok=True, ignore=leftovers)
    sandbox.env |= GIT_USER
    reader = Reader(sandbox)
    reader.localise_files(sandbox.path)
    sandbox.run("validate", "--strict", "--no-secrets")
    reader.follow(EXAMPLES / name / "README.md")


def test_the_list_of_recipes_names_every_example():
    listed = (EXAMPLES / "README.md").read_text()
    folders = [one.name for one in EXAMPLES.iterdir() if any(one.glob("*.*"))]
    missing = {name for name in folders if f"]({name}" not in listed}
    assert missing <= {"calendars", "inbox", ".runner"}  # parts of what `make run` serves


def test_the_index_names_every_page():
    docs = ROOT / "docs"
    index = (docs / "README.md").read_text()
    pages = {str(page.relative_to(docs)) for page in docs.rglob("*.md")}
    assert {page for page in pages if f"]({page})" not in index} == {"README.md"}


@pytest.mark.skipif(sys.platform != "linux", reason="The commands are for Linux")
def test_the_systemd_recipe(sandbox):
    """In a root of its own. `sudo` changes no user, and the test starts what the unit says."""
    root, reader = sandbox.scratch / "root", Reader(sandbox)
    for folder in ("/opt/runner", "/etc/runner", "/etc/systemd", "/var/lib", "/usr/local"):
        reader.replacements[folder] = f"{root}{folder}"
    for folder in ("opt/runner/bin", "etc/systemd/system", "usr/local/bin"):
        (root / folder).mkdir(parents=True)
    for folder in ("deploy", "examples/systemd"):
        shutil.copytree(ROOT / folder, sandbox.path / folder)
    reader.localise_files(sandbox.path)
    sudo = root / "usr/local/bin/sudo"
    sudo.write_text('#!/bin/sh\nif [ "$1" = -u ]; then shift 2; fi\nexec "$@"\n')
    sudo.chmod(0o755)
    sandbox.env["PATH"] = f"{sudo.parent}:{sandbox.env['PATH']}"

    def start_the_service():
        unit = configparser.ConfigParser()
        unit.read(root / "etc/systemd/system/runner.service")
        service = unit["Service"]
        (root / "var/lib" / service["StateDirectory"]).mkdir(parents=True)
        words = ("-C", service["WorkingDirectory"], service["Environment"])
        sandbox.start(*words, *shlex.split(service["ExecStart"]), program="env")

    reader.stand_ins = {
        "sudo useradd --system --home-dir /var/lib/runner runner": lambda: None,
        "sudo python3 -m venv /opt/runner": covered_elsewhere,
        "sudo /opt/runner/bin/pip install .": lambda: (root / "opt/runner/bin/runner").symlink_to(
            RUNNER
        ),
        "sudo /opt/runner/bin/pip install --upgrade .": covered_elsewhere,
        "sudo systemctl enable --now runner": start_the_service,
    }
    reader.follow(EXAMPLES / "systemd/README.md")
    copy = ["sqlite3", root / "var/lib/runner/before-upgrade.db", "SELECT chain FROM runs"]
    assert subprocess.check_output(copy, text=True) == "LONG_JOB\n"
