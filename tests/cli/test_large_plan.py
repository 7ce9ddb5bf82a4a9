"""Of a large plan, a command reads only what concerns its chains, and gives the same result."""

import json
import random

import pytest

from runner.app.discovery import discover
from runner.expressions.secrets import Secrets
from runner.plan.focus import LARGE_PLAN
from runner.plan.load import Loader, LoadOptions
from runner.plan.problems import PlanError
from support import chain, shell

OTHERS = [chain(f"OTHER{number}", "true") for number in range(LARGE_PLAN)]
TIED = [
    chain("ALONE", "true", timezone="Asia/Tokyo"),
    chain("CALLER", {"id": "call", "call": "CALLED"}),
    chain("CALLED", "true"),
    chain("FIRST", shell("P", "true")),
    chain("CHILD", "true", depends_chains={"chain_id": "FIRST", "process_id": "P"}),
    chain("AFTER", "true", depends_chains=["FIRST"]),
    chain("JOIN", "true", triggers=[{"id": "all_of", "chains": ["ALONE", "CALLER"]}]),
    chain("POOLED", "true", pools="db"),
    chain("QUEUED", shell("P", "true", queue="q")),
    chain("SHARER", shell("P", "true", output_share=[{"key": "A", "name": "B", "value": "1"}])),
    chain("SECRET", shell("P", "true", env={"X_TOKEN": "hunter2-hunter2"}), disable=True),
]


def load(sandbox, **keys):
    options = LoadOptions(str(sandbox.path / "config.json"))
    return Loader(options, discover(), Secrets()).project(**keys)


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ([], ""),
        (["ALONE/loop"], "ALONE"),
        (["CALLED"], "CALLED"),
        (["CALLER"], "CALLER CALLED"),
        (["CHILD"], "FIRST CHILD AFTER"),
        (["JOIN"], "JOIN ALONE CALLER CALLED"),
        (["POOLED"], "POOLED QUEUED"),
    ],
)
def test_the_chains_in_focus_are_built_as_in_the_whole_plan(sandbox, wanted, expected):
    sandbox.write(*TIED, *OTHERS, config={"pools": {"db": 1}})
    whole, part = load(sandbox), load(sandbox, about=lambda: wanted)
    assert set(part.chains) == {"SHARER", *expected.split()}
    assert all(one.version == whole.chains[one.id].version for one in part.chains.values())
    assert part.shared_names == whole.shared_names == {"A_B"}
    assert part.secrets.spellings == whole.secrets.spellings != frozenset()


@pytest.mark.parametrize("seed", range(4))
def test_the_chains_in_focus_keep_the_order_of_the_plan(sandbox, seed):
    def child(name):
        return chain(name, "true", depends_chains={"chain_id": "PARENT", "process_id": "P"})

    family = [chain("PARENT", {"id": "P", "call": "CALLED"}), TIED[2], child("A"), child("B")]
    sandbox.write(*random.Random(seed).sample(family, len(family)), *OTHERS)
    whole = load(sandbox)
    for wanted in ("PARENT", "A", "B"):
        part = load(sandbox, about=lambda one=wanted: [one])
        versions = [(one.id, one.version) for one in part.chains.values()]
        assert versions == [(one.id, one.version) for one in whole.chains.values()][: len(family)]


@pytest.mark.parametrize(
    "mistaken",
    [
        chain("MAIN", {"id": "P", "call": "CALED"}),
        chain("MAIN", "true", depends_chains=["CALED"]),
        chain("MAIN", "true", triggers=[{"id": "all_of", "chains": ["CALED", "OTHER1"]}]),
    ],
)
def test_a_misspelt_chain_is_reported_as_in_the_whole_plan(sandbox, mistaken):
    sandbox.write(mistaken, TIED[2], *OTHERS)
    with pytest.raises(PlanError, match="did you mean 'CALLED'"):
        load(sandbox, about=lambda: ["MAIN"])


def test_commands_pass_over_the_chains_that_they_are_not_about(sandbox):
    sandbox.write(*TIED, *OTHERS, config={"pools": {"db": 1}})
    assert "did you mean 'ALONE'" in sandbox.run("start", "ALOEN", code=2).stderr
    assert sandbox.run("runs", "ALONE").stderr == "no runs\n"
    sandbox.write(*TIED, *OTHERS, {"id": "BROKEN"}, config={"pools": {"db": 1}})
    run = sandbox.json("start", "ALONE")
    assert run["scheduled_at"].endswith("+09:00")
    listed = sandbox.run("runs", "--json")
    assert (json.loads(listed.stdout), listed.stderr) == ([run], "")
    assert sandbox.json("kill", run["id"])["scheduled_at"] == run["scheduled_at"]
    assert "true" in sandbox.run("render", "ALONE").stdout
    assert "BROKEN" in sandbox.run("start", "BROKEN", code=2).stderr


def test_a_reload_builds_only_the_chains_that_may_differ(sandbox, monkeypatch):
    def load(command, rule, earlier=None):
        monkeypatch.setenv("RULE", rule)
        timed = [{"id": "schedule", "schedule_interval": "@ENV(RULE)"}]
        sandbox.write(OTHERS[0], chain("EDITED", command), chain("TIMED", "true", triggers=timed))
        options = LoadOptions(str(sandbox.path / "config.json"))
        return Loader(options, registry, Secrets()).project(earlier=earlier)

    registry = discover()
    first = load("true", "0 1 * * *")
    second = load("false", "0 2 * * *", first)
    assert second.chains["OTHER0"] is first.chains["OTHER0"]
    assert second.chains["EDITED"].version != first.chains["EDITED"].version
    assert second.triggers["TIMED"][0].parameters["schedule_interval"] == "0 2 * * *"
