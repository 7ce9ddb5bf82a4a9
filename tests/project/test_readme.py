"""The README, followed in the checkout's environment and in a fresh install of each kind."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from support import RUNNER
from support.pages import ROOT, Reader, blocks_of


def copy_of_the_source(folder):
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "-z"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")[:-1]:
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


def wheel(folder):
    """Built from the sdist, so that a file missing from either shows."""
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", copy_of_the_source(folder)], check=True
    )
    return str(next(folder.glob("dist/*.whl")))


def git_url(folder):
    git = [
        "git",
        "-C",
        copy_of_the_source(folder),
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
    ]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "all"]):
        subprocess.run([*git, *arguments], check=True)
    return f"git+file://{folder}"


def install(package, folder):
    """Only runner is installed. The libraries are borrowed, without the checkout's .pth file."""
    venv.create(folder)
    site = sysconfig.get_path("purelib", vars={"base": folder})
    libraries = folder / "libraries"
    libraries.mkdir()
    for one in Path(sysconfig.get_path("purelib")).iterdir():
        if "runner" not in one.name:
            (libraries / one.name).symlink_to(one)
    Path(site, "libraries.pth").write_text(str(libraries))
    pip = [
        folder / "bin/python",
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
    ]
    subprocess.run([*pip, package], check=True)
    return folder / "bin/runner"


@pytest.mark.timeout(400)
@pytest.mark.parametrize("package", [None, wheel, git_url], ids=["checkout", "wheel", "git"])
def test_the_readme(sandbox, package):
    scratch = sandbox.scratch
    sandbox.command = install(package(scratch / "source"), scratch / "venv") if package else RUNNER
    for name in ("examples", "calendars"):
        shutil.copytree(
            ROOT / name, sandbox.path / name, ignore=shutil.ignore_patterns(".runner", "*.txt")
        )
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, sandbox.path)
    for name in ("bin/pip", "installed"):  # so that make does not install it again
        sandbox.write_file(f".venv/{name}", "")
    (sandbox.path / ".venv/bin/runner").symlink_to(sandbox.command)
    reader = Reader(sandbox)
    config = sandbox.read("examples/config.json")
    config = config.replace('"general": {', '"general": {"api": {"port": 3456},')
    sandbox.write_file("examples/config.json", reader.localise(config))

    reader.follow(ROOT / "README.md")
    reader.daemon.wait_for_log("info: Got ONE")
    reader.daemon.wait_for_log("1 examples/inbox/note.txt")
    assert " free at " in sandbox.force("REPORT", "-c", "examples/config.json").stdout
    assert "<title>" in sandbox.request("GET", "/", port=int(reader.localise("3456"))).body
    sandbox.run("new", "fresh")
    assert "warning" not in reader.daemon.log


def test_the_plan_in_the_readme_pays_once_it_is_approved(sandbox):
    (plan,) = (block for block in blocks_of(ROOT / "README.md") if block.language == "yaml")
    sandbox.write_file("plan.yaml", plan.text)
    shutil.copytree(ROOT / "calendars", sandbox.path / "calendars")
    sandbox.write_file("total.sh", '#!/bin/sh\necho "$1 $2"').chmod(0o755)
    sandbox.write_file("pay.sh", '#!/bin/sh\nprintf "%s\\n" "$@" > out.txt').chmod(0o755)
    sandbox.run("validate", "--strict")
    daemon = sandbox.start()
    run = sandbox.run("start", "PAYROLL", "--for", "2025-04-25").stdout.strip()
    daemon.wait_for_log('Pay ["lisbon 2025-04","madrid 2025-04"]?')
    assert sandbox.lines() == []
    sandbox.run("approve", run)
    daemon.wait_for_log(f"{run} success")
    assert sandbox.lines() == ["2025-04", '["lisbon 2025-04","madrid 2025-04"]']
