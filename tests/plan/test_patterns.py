"""A `chain_path` that is a pattern."""

import json

from support import chain


def write_plan(sandbox, *entries, name="plan.json"):
    listed = [{"chain_path": one} if isinstance(one, str) else one for one in entries]
    sandbox.write_file(name, json.dumps({"chains": listed}))


def write_chains(sandbox, *names):
    for name in names:
        sandbox.write_file(name, json.dumps(chain(name.split("/")[-1].split(".")[0], "true")))


def test_a_pattern_takes_each_chain_file_once_and_no_other_file(sandbox):
    write_chains(sandbox, "p/a.json", "p/more/b.yaml", "p/more/off.yml", "p/more/deep/c.yml")
    for name in ("more/b.test.yaml", "more/.#b.yaml", "more/b.yaml~", "more/README.md"):
        sandbox.write_file(f"p/{name}", "- not a chain")
    off = {"chain_path": "more/off.yml", "disable": True}
    write_plan(sandbox, "*.json", "more/*", "more/**/*.{yaml,yml}", off, name="p/plan.json")
    assert [one["id"] for one in sandbox.json("chains", "-p", "p/plan.json")] == ["a", "b", "c"]


def test_a_missing_folder_is_an_error_and_no_match_a_warning(sandbox):
    write_chains(sandbox, "chains/a.yml")
    write_plan(sandbox, "chians/*.yml", "chains/*.yaml")
    report = sandbox.run("validate", code=2).stderr
    assert "error: chains[0].chain_path: there is no folder chians" in report
    assert "warning: chains[1].chain_path: no JSON or YAML file matches chains/*.yaml" in report


def test_a_daemon_takes_up_new_and_removed_files(sandbox):
    write_chains(sandbox, "teams/one/a.yaml")
    write_plan(sandbox, "teams/*/*.yaml")
    daemon = sandbox.start()
    write_chains(sandbox, "teams/one/b.yaml")
    daemon.wait_for_log("reloaded: 2 chain(s)")
    (sandbox.path / "teams/two").mkdir()
    write_chains(sandbox, "teams/two/c.yaml")
    daemon.wait_for_log("reloaded: 3 chain(s)")
    (sandbox.path / "teams/one/a.yaml").unlink()
    daemon.wait_for_log("reloaded: 2 chain(s)", count=2)


def test_a_file_with_the_other_yaml_suffix_is_pointed_out(sandbox):
    write_chains(sandbox, "chains/a.yaml", "chains/b.yml")
    write_plan(sandbox, "chains/*.yaml")
    assert "chains/b.yml is not loaded" in sandbox.run("validate", "--strict", code=2).stderr
