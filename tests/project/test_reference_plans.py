"""The YAML plans of the reference pages load, and print what the pages say."""

import re
from pathlib import Path

import pytest

from runner.app.discovery import discover
from runner.expressions.secrets import Secrets
from runner.plan.load import Loader, LoadOptions

REFERENCE = Path(__file__).parents[2] / "docs/reference"
CONFIG = """
general: {servers: [{id: web, port: 8080}]}
notifiers: [{id: ops, type: console}]
pools: {warehouse: 4, gpu: 1}
"""
FOLLOWED = "  - {id: SALES, triggers: [{id: schedule, schedule_interval: '@daily'}],"
FOLLOWED += " processes: [{id: P, run: date}]}\n"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


PLANS = {
    re.search(r"- id: (\w+)", block)[1] + " in " + page.stem: block
    for page in sorted(REFERENCE.glob("*/*.md"))
    for block in blocks(page, "yaml")
    if re.search("^chains:", block, re.MULTILINE)
}


@pytest.mark.parametrize("name", PLANS)
def test_a_plan_loads_without_a_warning(name, tmp_path, monkeypatch):
    plan = PLANS[name]
    monkeypatch.chdir(tmp_path)
    for secret in re.findall(r"@SECRET\((\w+)\)", plan):
        monkeypatch.setenv(secret, "sesame")
    Path("config.yaml").write_text(CONFIG)
    Path("plan.yaml").write_text(plan + FOLLOWED * ("depends_chains: [SALES]" in plan))
    assert Loader(LoadOptions(), discover(), Secrets()).project().warnings == ()


@pytest.mark.parametrize(
    ("name", "runs", "printed"),
    [
        ("REPORT in values", 1, r"day had 42 orders, most in north$"),
        ("SYNC in values", 2, r"^200$"),
        ("DISK in shell", 1, r"The project uses \d+ KB$"),
        ("INVOICE in python", 1, r"the total is 3$"),
    ],
)
def test_a_plan_passes_its_output_on(sandbox, name, runs, printed):
    chain = name.split()[0]
    sandbox.write_file("plan.yaml", PLANS[name])
    sandbox.write_file("reports.py", blocks(REFERENCE / "executors/python.md", "python")[0])
    for _ in range(runs):
        sandbox.force(chain)
    log = sandbox.run("logs", sandbox.json("runs")[0]["id"]).stdout
    assert re.search(printed, log, re.MULTILINE), log
