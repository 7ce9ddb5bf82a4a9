"""The README's first screen, in the checkout's environment and in a fresh install of each kind."""

import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from support import RUNNER, free_port

ROOT = Path(__file__).parents[2]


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
def test_the_first_screen(sandbox, package):
    scratch = sandbox.scratch
    sandbox.command = install(package(scratch / "source"), scratch / "venv") if package else RUNNER
    for name in ("examples", "calendars"):
        shutil.copytree(
            ROOT / name, sandbox.path / name, ignore=shutil.ignore_patterns(".runner", "*.txt")
        )
    api_port = free_port()
    config = sandbox.read("examples/config.json").replace("8080", str(sandbox.port))
    sandbox.write_file(
        "examples/config.json",
        config.replace('"general": {', f'"general": {{"api": {{"port": {api_port}}},'),
    )

    make_run = re.search(r"^run:.*\n\t\S+ (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1]
    daemon = sandbox.start(*make_run.split())
    commands = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    commands = commands.replace("8080", str(sandbox.port)).replace(
        ".venv/bin/runner", str(sandbox.command)
    )
    printed = subprocess.check_output(
        ["sh", "-ec", commands], cwd=sandbox.path, env=sandbox.environment(), text=True
    )
    assert all(wanted in printed for wanted in ('"run_id"', "GREET", "REPORT"))
    daemon.wait_for_log("info: Got ONE")
    daemon.wait_for_log("1 examples/inbox/note.txt")
    assert " free at " in sandbox.force("REPORT", "-c", "examples/config.json").stdout
    assert "<title>" in sandbox.request("GET", "/", port=api_port).body
    sandbox.run("new", "fresh")
    assert "warning" not in daemon.log
