"""Cases recorded from Runnerty 3.5.0."""

import json
import shutil
from pathlib import Path

import pytest

CASES = sorted(Path(__file__).with_name("cases").iterdir())
WITH_A_FAILED_CHILD = {"iterable-abort-on-error"}
"""The chain succeeds, as in Runnerty, but the exit code tells of the work left undone."""


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_runs_as_runnerty_does(sandbox, folder):
    case = json.loads((folder / "case.json").read_text())
    shutil.copytree(folder, sandbox.path, dirs_exist_ok=True)
    done = sandbox.run(
        *("--config", "config.json", "--plan", "plan.json", *case["args"]),
        code=1 if case.get("chain_fails") or folder.name in WITH_A_FAILED_CHILD else 0,
        env=case.get("env"),
    )
    arrange = list if case["ordered"] else sorted
    for name, expected in case["files"].items():
        assert arrange(sandbox.lines(name)) == arrange(expected)
    for wanted in case.get("stdout_contains", ()):
        assert wanted in done.stdout
