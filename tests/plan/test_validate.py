"""`validate` as CI uses it, and keys that were meant as settings."""

import json

import pytest

from runner.app.discovery import discover
from runner.expressions.secrets import Secrets
from runner.plan.load import Loader, LoadOptions, StoredChain
from runner.plan.problems import PlanError, Problems
from runner.plan.schema.checker import Checker
from runner.plan.schema.plan import CHAIN, PROCESS
from runner.plan.schema.unknown_keys import near_miss
from runner.plan.source.positions import Place, Source
from runner.sdk import Executor, Result, schema
from runner.sdk.testing import try_executor
from support import chain, process, shell


@pytest.fixture
def report(tmp_path):
    def report(*chains, config=None, stored=()):
        (tmp_path / "config.json").write_text(json.dumps(config or {}))
        (tmp_path / "plan.json").write_text(json.dumps({"chains": chains}))
        loader = Loader(LoadOptions(str(tmp_path / "config.json")), discover(), Secrets())
        try:
            problems = loader.project(stored).warnings
        except PlanError as error:
            problems = error.problems
        return [(one.is_error, one.message) for one in problems]

    return report


def a_chain(on_chain=None, on_process=None, in_exec=None):
    one = process("P", "shell", {"command": "true", **(in_exec or {})}, **(on_process or {}))
    return chain("A", one, **(on_chain or {}))


@pytest.mark.parametrize(
    ("written", "advice"),
    [
        (a_chain(on_process={"depends_proces": "P"}), "did you mean 'depends_process'?"),
        (a_chain(on_process={"dependsProcess": "P"}), "did you mean 'depends_process'?"),
        (a_chain(on_process={"needs": ["P"]}), "did you mean 'depends_process'?"),
        (a_chain(on_process={"timeout": {"delay": 5, "acton": "end"}}), "did you mean 'action'?"),
        (a_chain(on_chain={"disabled": True}), "did you mean 'disable'?"),
        (a_chain(on_chain={"notifications": {"on_fial": []}}), "did you mean 'on_fail'?"),
        (a_chain(on_chain={"calendars": {"disalow": "x"}}), "did you mean 'disallow'?"),
        (a_chain(in_exec={"cdw": "/"}), "did you mean 'cwd'?"),
        (a_chain(in_exec={"limits": {"mem": "1gb"}}), "did you mean 'memory'?"),
        (a_chain(in_exec={"Env": {}}), "did you mean 'env'?"),
        (a_chain(in_exec={"retries": 3}), "it has no effect here, but is a key of a process"),
        (chain("A", {"id": "P", "run": "x", "cwd": "/"}), "write exec: {id: shell, cwd: ...}"),
        (a_chain(on_process={"overlap": "skip"}), "is a key of a chain"),
        (
            a_chain(on_chain={"triggers": [{"id": "immediate", "on_bloked": "next"}]}),
            "did you mean 'on_blocked'?",
        ),
        (
            a_chain(on_chain={"notifications": {"on_end": [{"id": "console", "mesage": "x"}]}}),
            "did you mean 'message'?",
        ),
    ],
)
def test_a_mistyped_or_misplaced_setting_is_an_error(report, written, advice):
    ((is_error, message),) = report(written)
    assert is_error
    assert message.endswith(advice)


def test_so_it_is_in_the_config(report):
    found = report(config={"general": {"timezon": "UTC"}, "retention": "1d", "executor": []})
    assert [is_error for is_error, _ in found] == [True] * 3


def test_other_keys_are_warnings_and_the_authors_own_are_free(report):
    written = a_chain({"x-anchors": 1}, {"_retries": 1}, {"comment": "no command"})
    assert [is_error for is_error, _ in report(written)] == [False, False]


@pytest.mark.parametrize("keys", [CHAIN["properties"], PROCESS["properties"]])
def test_any_one_slip_in_a_key_is_noticed(keys):
    for key in (key for key in keys if len(key) > 4):
        for at in range(len(key) - 1):
            start, (a, b), rest = key[:at], key[at : at + 2], key[at + 2 :]
            for slip in (b, b + a, "q" + b, a + "q" + b):
                assert near_miss(start + slip + rest, keys)


def test_a_chain_that_the_store_already_holds_keeps_running(report):
    written = a_chain(on_process={"retires": 1})
    assert report(stored=[StoredChain("chain", written)])[0][0] is True
    assert report(stored=[StoredChain("chain", written, is_accepted=True)])[0][0] is False


def test_the_loader_and_the_test_kit_give_one_verdict(report):
    """Python's `$` also matches before a final newline, so two libraries disagreed on this."""
    assert report(chain("A\n", "true"))[0][0] is True

    class Named(Executor):
        type = "named"
        schema = schema.record({"name": schema.identifier("")})

        async def run(self, attempt):
            return Result()

    with pytest.raises(ValueError, match="name"):
        try_executor(Named, {"name": "A\n"}).send(None)


def test_strict_turns_a_warning_into_exit_code_2(sandbox):
    sandbox.write(chain("A", "true", comment="x"))
    assert "valid: 1 chain(s), 1 warning(s)" in sandbox.run("validate").stdout
    assert [one["path"] for one in sandbox.json("validate", "--strict", code=2)] == [
        "chains[A].comment"
    ]


def test_no_secrets_needs_none_and_still_finds_mistakes(sandbox):
    def write(port):
        server = {
            "id": "web",
            "port": port,
            "apikey": "@ENV(HOOK)",
            "key": "k.pem",
            "cert": "c.pem",
        }
        sandbox.write(
            chain(
                "A",
                shell("P", "echo @SECRET(WORD)"),
                calendars={"disable": "off"},
                triggers=[{"id": "schedule", "schedule_interval": "@SECRET(WHEN)"}],
                notifications={"on_fail": [{"id": "chat"}]},
            ),
            config={"notifiers": [{"id": "chat", "type": "slack", "webhook_url": "@SECRET(CHAT)"}]},
            store="@SECRET(STORE)",
            servers=[server],
            api={"port": 2, "tokens": [{"token": "@SECRET(API)"}]},
            calendars={"off": "@SECRET(FEED)"},
        )

    write(1)
    assert "is missing: set" in sandbox.run("validate", code=2).stderr
    assert "the store's address holds a secret" in sandbox.run("runs", code=2).stderr
    assert "0 warning(s)" in sandbox.run("validate", "--no-secrets", "--strict").stdout
    write("eighty")
    assert "port" in sandbox.run("validate", "--no-secrets", code=2).stderr
    assert not (sandbox.path / ".runner").exists()


@pytest.mark.parametrize(
    ("config", "keys", "wanted"),
    [
        ({"chains": []}, {}, "is a key of the plan"),
        ({"config": {}, "executors": []}, {}, "is a key of the config"),
        ({"general": {"plan": {}, "planFilePath": "p.json"}}, {}, "p.json is ignored"),
        ({"general": {"node_timeout": 30}}, {}, "so 1s is used"),
        ({}, {"in_exec": {"type": "python"}}, "the id 'shell' gives the type shell"),
        (
            {"general": {"calendarsPath": "a", "calendarsFolder": "b"}},
            {"on_chain": {"calendars": {"disable": "off"}}},
            'beside "calendarsFolder"',
        ),
        (
            {"general": {"calendars": {"off": {"path": "a.ics", "refresh": "1h"}}}},
            {"on_chain": {"calendars": {"disable": "off"}}},
            "a file is read as it changes",
        ),
    ],
)
def test_a_setting_that_would_have_no_effect_is_reported(report, config, keys, wanted):
    assert any(wanted in message for _, message in report(a_chain(**keys), config=config))


def test_a_schema_can_say_which_keys_would_have_no_effect():
    keys = {name: schema.text() for name in "abc"}
    keys["old"] = {"deprecated": True, "description": "Use `a`."}
    rules = {"dependentRequired": {"a": ["d"]}, "not": {"required": ["b", "c"]}}
    problems, written = Problems(), dict.fromkeys(keys, "")
    checker = Checker(problems, discover().language)
    checker.check(written, schema.record(keys, **rules), Place(Source("", written)).below)
    assert sorted(map(str, problems.all())) == [
        'error: "a" has no effect without "d"',
        'error: "b" and "c" do not go together: keep one',
        "warning: old: it has no effect. Use `a`.",
    ]


def test_a_secret_that_is_percent_encoded_already_is_pointed_out(report, monkeypatch):
    monkeypatch.setenv("WORD", "p%40ss")
    url = "http://me:@SECRET(WORD)@localhost/"
    config = {"executors": [{"id": "site", "type": "http", "url": url}]}
    found = report(
        chain("A", process("P", "site"), process("Q", "http", {"url": url})), config=config
    )
    assert ["percent-encoded twice" in message for _, message in found] == [True, True]


def test_a_stored_chain_that_no_longer_loads_stops_no_other_and_can_be_mended(sandbox):
    old = {"executors": [{"id": "old", "type": "shell"}]}
    broken = [chain(name, process("P", "old", {"command": "true"})) for name in "AB"]
    sandbox.write(config=old)
    sandbox.run("add", "--file", "-", stdin=json.dumps([*broken, chain("SOUND", "true")]))
    daemon = sandbox.start()
    sandbox.write()
    daemon.wait_for_log("the last good plan stays")  # a reload must not drop a running chain
    daemon.stop()

    daemon = sandbox.start()
    assert daemon.log.count("DOES NOT RUN") == 2
    assert "stored chain A: warning" in sandbox.run("start", "SOUND", "--wait").stderr
    assert "stored chain A: error" in sandbox.run("validate", code=2).stderr
    assert '"old"' in sandbox.run("export").stdout
    sandbox.run("update", "A", "--retries", "1", code=2)
    sandbox.run("update", "A", "--file", "-", stdin=json.dumps(chain("A", "true")))
    daemon.wait_for_log("reloaded: 2 chain(s)")
    sandbox.run("remove", "B")
    sandbox.run("validate")


def test_validate_checks_the_keys_of_entries_that_no_chain_uses(sandbox):
    spare = [{"id": "spare", "type": "shell", "comand": "x"}, {"id": "old", "type": "cobol"}]
    sandbox.write(chain("MAIN", "true"), config={"executors": spare})
    (line,) = sandbox.run("validate", code=2).stderr.splitlines()
    assert line.endswith("executors[spare].comand: unknown key 'comand': did you mean 'command'?")
