"""Mistakes show at load, all together, with file, line and the likely mend."""

import json
import socket

import pytest

from support import chain, process, shell

PLAN = """{"chains": [
  {"id": "A", "name": "a",
   "triggers": [{"id": "clock", "schedule_interval": "61 * * * *"}],
   "calendars": {"disable": "holydays"},
   "processes": [
     {"id": "ONE", "exec": {"id": "shel_default", "command": "true"}, "depends_process": "TWO"},
     {"id": "TWO", "exec": {"id": "shell_default", "command": "true"}, "depends_process": "ONE"},
     {"id": "THREE", "exec": {"id": "shell_default"}, "depends_process": "TOW", "retires": 1}]},
  {"id": "B", "depends_chains": ["Z"], "processes": [{"id": "P", "exec": {"id": "old"}}]},
  {"id": "C", "retry_delay": "1h30m", "processes": [
     {"id": "P", "exec": {"id": "shell_default", "command": "echo @GV(a b)"}},
     {"id": "P", "exec": {"id": "shell_default", "command": "true"}}]},
  {"id": "B", "processes": [{"id": "P", "exec": {"id": "shell_default", "command": "true"}}]}
]}"""
CONFIG = """{
  "general": {"calendarsPath": "/calendars/"},
  "triggers": [{"id": "clock", "type": "@runnerty/trigger-schedule"}],
  "executors": [
    {"id": "shell_default", "type": "@runnerty-executor-shell"},
    {"id": "old", "type": "@runnerty-executor-cobol"},
    {"id": "unused", "type": "@runnerty-executor-fortran"}]
}"""


def test_every_mistake_is_reported_at_once(sandbox):
    """W2, W3, W7, W18, W22"""
    sandbox.write_file("config.json", CONFIG)
    sandbox.write_file("plan.json", PLAN)
    sandbox.write_file("calendars/holidays.ics", "BEGIN:VCALENDAR\nEND:VCALENDAR\n")
    report = sandbox.run(code=2).stderr.splitlines()
    expected = [
        ("plan.json:8: error", "did you mean 'retries'?"),
        ("config.json:6: error", "unknown executor type '@runnerty-executor-cobol'"),
        ("plan.json:3: error", "minute"),
        ("plan.json:4: error", "did you mean 'holidays'?"),
        ("plan.json:6: error", "did you mean 'shell_default'?"),
        ("plan.json:6: error", "dependency cycle ONE -> TWO -> ONE"),
        ("plan.json:8: error", '"command"'),
        ("plan.json:8: error", "unknown process 'TOW'"),
        ("plan.json:9: error", "unknown chain 'Z'"),
        ("plan.json:10: error", "'1h30m' is not a duration"),
        ("plan.json:11: error", "single quotes"),
        ("plan.json:12: error", "another process has this id"),
        ("plan.json:13: error", "the chain at plan.json:9 has this id"),
    ]
    for start, wanted in expected:
        assert any(line.startswith(start) and wanted in line for line in report), (start, report)
    assert len(report) == len(expected)
    assert not (sandbox.path / ".runner").exists()


def test_a_broken_config_does_not_hide_a_broken_plan(sandbox):
    sandbox.write_file("config.json", '{"general": {\n"servers": [],\n}}')
    sandbox.write_file("plan.json", '{"chains": [],\n"chains": []}')
    report = sandbox.run("validate", code=2).stderr
    assert "config.json:3: error: bad JSON" in report
    assert "plan.json:2: error: chains: the key 'chains' is given twice" in report


def test_a_cycle_of_chains_is_refused(sandbox):
    """W22"""
    sandbox.write(
        chain("A", "true", depends_chains=["B"]),
        chain("B", "true", depends_chains={"chain_id": "A", "process_id": "P1"}),
    )
    assert "dependency cycle A -> B -> A" in sandbox.run("validate", code=2).stderr


def test_a_call_cannot_stand_for_a_list(sandbox):
    sandbox.write(chain("A", process("P", "shell", {"command": "echo", "args": "@GV(v)"})))
    assert "exec.args: expected a list" in sandbox.run("validate", code=2).stderr


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        (["-f", "MIAN", "--end"], "did you mean 'MAIN'?"),
        (["-f", "MAIN", "--end", "--custom_values", "{a: 1}"], "not valid JSON"),
        (["-f", "MAIN", "--end", "-fp", "NOPE"], "unknown process"),
        (["--end"], "need -f"),
        (["--config", "missing.json"], "missing.json: error: cannot read it"),
        (["-n", "nobody"], "no chain is in the namespace nobody"),
        (["rusn"], "did you mean 'runs'?"),
    ],
)
def test_bad_arguments_exit_with_2_and_run_nothing(sandbox, arguments, wanted):
    """W3"""
    sandbox.write(chain("MAIN", "echo ran >> out.txt"))
    assert wanted in sandbox.run(*arguments, code=2).stderr
    assert sandbox.lines() == []


def test_a_port_in_use_is_named_with_its_line(sandbox):
    sandbox.write_served(chain("a", "true"))
    with socket.create_server(("127.0.0.1", sandbox.port)):
        assert (
            f"config.json:6: error: general.servers[web].port: port {sandbox.port} is in use"
            in sandbox.run(code=1).stderr  # not 2, after which systemd gives up
        )


def test_a_slip_in_a_security_key_is_an_error_and_an_empty_one_where_it_listens(sandbox):
    servers = [
        {"id": "a", "port": 1, "apiKey": "x"},
        {"id": "b", "port": 2, "user": []},
        {"id": "c", "port": 3, "apikey": "@ENV(UNSET)"},
        {"id": "d", "port": 4, "users": [{"user": "u", "password": ""}], "comment": "fine"},
    ]
    sandbox.write(chain("MAIN", shell("P", "true")), servers=servers)
    problems = json.loads(sandbox.run("validate", "--json", code=2).stdout)
    assert sorted({one["path"] for one in problems if one["is_error"]}) == [
        "general.servers[a].apiKey",
        "general.servers[b].user",
        "general.servers[c].apikey",
        "general.servers[d].users[0].password",
    ]
    sandbox.write(chain("MAIN", shell("P", "true")), servers=servers[2:])
    sandbox.force()
