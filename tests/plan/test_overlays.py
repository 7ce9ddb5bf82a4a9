"""`-c A -c B`: one project for staging and production."""

import json

import pytest

from runner.app.discovery import discover
from runner.expressions.secrets import Secrets
from runner.plan.load import Loader, LoadOptions
from runner.plan.problems import PlanError
from support import chain, process

BASE = """\
general:
  timezone: Europe/Madrid
  retention: 7d
  worker_groups: [a, b]
  servers: [{id: web, port: 8080, apikey: sesame}]
executors:
  - {id: job, type: shell, cwd: /srv, env: {A: a, B: b}}
notifiers:
  - {id: ops, type: webhook, url: "http://localhost/pager"}
  - {id: log, type: console}
global_values: [{paths: {inbox: /srv/in, outbox: /srv/out}}]
defaults: {chain: {notifications: {on_fail: [{id: ops}]}}}
"""


@pytest.fixture
def load(tmp_path):
    def load(*texts):
        files = [tmp_path / f"{number}.yaml" for number in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_text(text)
        first, *overlays = map(str, files)
        return Loader(LoadOptions(first, overlays=overlays), discover(), Secrets()).project().config

    return load


def test_objects_merge_by_key_entries_by_id_and_other_lists_are_replaced(load):
    config = load(
        BASE,
        """
        config:
          general: {retention: null, worker_groups: [c], servers: [{id: web, port: 9090}]}
          executors: [{id: new, type: wait}, {id: job, env: {B: staged}}]
          notifiers: [{id: ops, type: console}]
          global_values: [{paths: {inbox: in}}]
          defaults: {chain: {notifications: {on_fail: [{id: log}]}}}
        """,
        "executors: [{id: job, type: '@runnerty-executor-shell', cwd: /tmp}]",
    )
    assert config.general == {"timezone": "Europe/Madrid", "worker_groups": ["c"]}
    assert (config.servers["web"].listener.port, config.servers["web"].api_key) == (9090, "sesame")
    assert list(config.entries["executor"]) == ["job", "new"]
    job, ops = config.entry("executor", "job"), config.entry("notifier", "ops")
    assert job.parameters == {"cwd": "/tmp", "env": {"A": "a", "B": "staged"}}
    assert (ops.type, ops.parameters) == ("console", {})
    assert config.global_values == {"paths_inbox": "in", "paths_outbox": "/srv/out"}
    assert config.document["defaults"]["chain"]["notifications"] == {"on_fail": [{"id": "log"}]}


def test_a_mistake_is_reported_in_the_file_that_holds_it(load):
    with pytest.raises(PlanError) as raised:
        load(BASE.replace("7d", "7 dys"), "general:\n  servers:\n    - id: web\n      port: x\n")
    found = [(one.file[-6:], one.line, one.path) for one in raised.value.problems]
    assert found == [("0.yaml", 3, "general.retention"), ("1.yaml", 4, "general.servers[web].port")]


@pytest.mark.parametrize(
    ("overlay", "wanted"),
    [
        ("executors: [{id: jbo, cwd: x}]", '"type" is missing'),
        ("executors: [{id: job}, {id: job, type: shell}]", "two executors have the id 'job'"),
        ("executors: [1, {id: [], type: {}}]", "expected an object"),
        ("general:\n  # timezone: UTC", "1.yaml:1: error: general: it has no value"),
        (
            "notifiers: []\ngeneral: {plan: {chains: [{id: A, processes: [{id: P, run: x}]}]}}",
            "'ops'",
        ),
        ("[]", "expected an object"),
    ],
)
def test_a_bad_overlay_is_refused(load, overlay, wanted):
    with pytest.raises(PlanError, match=wanted):
        load(BASE, overlay)


def test_a_daemon_reloads_an_overlay_and_commands_take_it_on_either_side(sandbox):
    def stage(name):
        sandbox.write_file("env/stage.json", json.dumps({"global_values": [{"a": {"b": name}}]}))

    sandbox.write(chain("MAIN", "echo @GV(a_b) >> out.txt"))
    stage("one")
    daemon = sandbox.start("-c", "config.json", "-c", "env/stage.json")
    stage("two")
    daemon.wait_for_log("reloaded")
    options = ("-c", "config.json", "start", "-c", "env/stage.json")
    sandbox.run(*options, "MAIN", "--wait", env={"RUNNER_CONFIG": "beaten.json"})
    assert sandbox.lines() == ["two"]


def test_an_entry_that_misses_its_id_is_pointed_out(sandbox):
    entry = {"id": "warehouse", "type": "shell"}
    sandbox.write(
        chain("A", process("P", "warehouse", {"command": "x"})), config={"executors": [entry]}
    )
    sandbox.write_file("stage.json", json.dumps({"executors": [entry | {"id": "warehose"}]}))
    report = sandbox.run("validate", "-c", "config.json", "-c", "stage.json").stderr
    assert "no chain uses it: did you mean 'warehouse'?" in report
