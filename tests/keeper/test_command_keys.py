"""`user`, `limits` and `inherit_env`, and what a command inherits."""

import os
import sys

import pytest

from runner.sdk import ParameterError
from runner.sdk.helpers import command_keys
from support import chain, process
from support.attempts import run_each


def test_a_process_that_hits_a_limit_says_so_and_each_records_what_it_used(sandbox):
    hold = f"{sys.executable} -c 'import time; held = b\"x\" * (70 << 20); time.sleep(%s)'"
    sandbox.write_file("jobs.py", "def spin():\n    while True: pass")
    spin = {"type": "python", "function": "jobs:spin", "limits": {"cpu_time": "300ms"}}
    ended = run_each(
        sandbox,
        "shell",
        {
            "TOGETHER": {
                "command": f"{hold % 600} & setsid {hold % 600}",
                "limits": {"memory": "120mb"},
            },
            "WITHIN": {"command": hold % 0.3, "limits": {"memory": "120mb", "cpu_time": "1m"}},
            "SPINS": {"command": "yes > /dev/null & wait", "limits": {"cpu_time": "300ms"}},
            "NICE": {"command": "nice; pwd", "limits": {"nice": 19}, "cwd": "/"},
            "NO_PROGRAM": {"argv": ["no-such-program"], "limits": {"nice": 19}},
            "PYTHON": {"id": "python", **spin},
        },
    )
    # The shell adds "Killed" if its child's group gets the signal before its own.
    assert ended["TOGETHER"].error.removesuffix(": Killed") == "ended at its memory limit of 120 MB"
    assert ended["SPINS"].error == ended["PYTHON"].error == "ended at its CPU time limit of 300ms"
    assert ended["WITHIN"].status == "success"
    assert ended["NICE"].stdout == "19\n/\n"
    assert ended["NO_PROGRAM"].error == "cannot start no-such-program: No such file or directory"
    used = {row["process"]: row for row in sandbox.query("SELECT * FROM attempts")}
    assert 70 << 20 < used["WITHIN"]["peak_memory"] < 120 << 20 < used["TOGETHER"]["peak_memory"]
    assert used["NICE"]["cpu_time"] < 0.3 <= used["SPINS"]["cpu_time"]
    assert used["NO_PROGRAM"]["cpu_time"] is None


def test_a_large_input_to_one_command_does_not_show_as_the_memory_of_the_next(sandbox):
    cases = {"FED": {"command": "true", "stdin": "x" * 15_000_000}, "NEXT": {"command": "true"}}
    run_each(sandbox, "shell", cases, keys={"NEXT": {"depends_process": "FED"}})
    for row in sandbox.query("SELECT peak_memory FROM attempts"):
        assert (row["peak_memory"] or 0) <= 20 << 20


def test_a_command_runs_as_another_user_if_runner_is_root(sandbox):
    command = "id -un; id -G; echo $USER $HOME > /dev/stderr"
    case = {"command": command, "user": "nobody", "cwd": "/"}
    if os.geteuid():
        sandbox.write(chain("MAIN", process("P", "shell", case)))
        assert "cannot become the user nobody" in sandbox.run("validate", code=2).stderr
        return
    ended = run_each(sandbox, "shell", {"P": case, "SHUT_OUT": {**case, "cwd": str(sandbox.path)}})
    name, groups = ended["P"].stdout.splitlines()
    assert (name, "0" in groups.split()) == ("nobody", False)
    assert ended["P"].stderr == f"nobody {os.path.expanduser('~nobody')}\n"
    assert ended["SHUT_OUT"].error.endswith(": Permission denied")


def test_what_an_ordinary_user_may_not_do_is_refused(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 12345)
    with pytest.raises(ParameterError, match="it is not root"):
        command_keys.check({"user": "nobody"})
    with pytest.raises(ParameterError, match="only root can raise a priority"):
        command_keys.check({"limits": {"nice": -20}})


def test_secrets_and_the_stores_address_reach_only_a_process_that_names_them(sandbox):
    store = f"sqlite:///{sandbox.path}/.runner/runner.db"
    env = {"KEY": "key-1234", "LATER": "later-1234", "HOOK": "hook-1234", "PLAIN": "plain"}
    env |= {"RUNNER_STORE": store, "COPY": store}
    show = "env | cut -d= -f1"
    ended = run_each(
        sandbox,
        "shell",
        {
            "ANY": {"command": show},
            "NAMES": {"command": show, "env": {"KEY": "@SECRET(KEY)"}},
            "BARE": {"command": show, "inherit_env": False, "env": {"OWN": "1"}},
            "NEVER": {"command": "echo @SECRET(LATER)"},
        },
        keys={"NEVER": {"depends_process": {"$fail": "ANY"}}},
        config={"general": {"servers": [{"id": "s", "port": 1, "apikey": "@ENV(HOOK)"}]}},
        env=env,
    )
    assert env.keys() & set(ended["ANY"].stdout.split()) == {"PLAIN"}
    assert env.keys() & set(ended["NAMES"].stdout.split()) == {"PLAIN", "KEY"}
    bare = set(ended["BARE"].stdout.split()) - {"PWD", "SHLVL", "_"}
    assert bare == {"OWN", "PATH", "HOME", "USER", "LOGNAME", "RUNNER_ATTEMPT"}


def test_a_key_that_could_not_take_effect_is_a_load_error(sandbox):
    mistakes = {
        "there is no user 'no-such-user'": {"user": "no-such-user"},
        '"username" is for SSH': {"username": "deploy"},
        '"limits" works only on this machine': {"host": "h", "limits": {"nice": 1}},
        'give "memory" a unit': {"limits": {"memory": 512}},
        '"cpu_time" must be': {"limits": {"cpu_time": 60}},
        "cpu_time": {"limits": {"cpu_tme": "1m"}},
    }
    cases = enumerate(mistakes.values())
    sandbox.write(
        chain("MAIN", *(process(f"P{n}", "shell", {"command": "ls", **keys}) for n, keys in cases))
    )
    report = sandbox.run("validate", code=2).stderr
    assert [message for message in mistakes if message not in report] == []
    assert "cpu_tme" in report


def test_validate_points_at_a_command_that_relies_on_inheriting_a_secret(sandbox):
    uses = {"command": "deploy $TOKEN $HOME"}
    sandbox.write(
        chain("A", process("RELIES", "shell", uses)),
        chain("B", process("NAMES", "shell", {**uses, "env": {"TOKEN": "@SECRET(TOKEN)"}})),
    )
    done = sandbox.run("validate", env={"TOKEN": "abcdefgh"})
    (warning,) = (line for line in (done.stdout + done.stderr).splitlines() if "inherits" in line)
    assert "RELIES" in warning
    assert "$TOKEN is empty here" in warning
