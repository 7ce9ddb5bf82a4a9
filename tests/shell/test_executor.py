import json

from support import chain, process
from support.attempts import attempts_of, run_each
from support.shells import ATTACKS


def test_every_key(sandbox):
    sandbox.write_file("jobs/a b/here", "")
    cases = {
        "ARGS": {"command": "printf '[%s]'", "args": ["a b", "@GV(v)", 7, True]},
        "ARGV": {"argv": ["printf", "[%s]", "$HOME *", "@GV(v)"], "args": ["a b"]},
        "CWD": {"command": "ls", "cwd": "jobs/@GV(folder)"},
        "PWD": {"argv": ["printenv", "PWD"], "cwd": "jobs"},
        "ENV": {"command": 'echo "$A $N $TZ"', "env": {"A": "@GV(v)", "N": 1}},
        "STDIN": {"command": "cat", "stdin": "<@GV(v)>"},
        "DEBUG": {"command": "echo @GV(folder) @SECRET(TOKEN)", "debug": True},
        "JSON": {"command": """echo '{"a": {"b": [5]}}'""", "outputJSON": True},
        "NOT_JSON": {"command": "echo no", "outputJSON": True},
        "EXIT": {"command": "echo why >&2; exit 3"},
        "SIGNAL": {"command": "kill -9 $$"},
        "RAW": {"command": "@RAW(@GV(code))"},
        "ESCAPED": {"command": "printf %s @GVESCAPE(v)"},
        "NO_PROGRAM": {"argv": ["no-such-program"]},
        "NO_FOLDER": {"command": "ls", "cwd": "nowhere"},
        "LEAVES": {"command": "ls", "cwd": "jobs/@GV(up)"},
    }
    written = "@GV(PROCESS_EXEC_JSON_A_B_0) @GV(PROCESS_EXEC_DATA_OUTPUT)"
    ended = run_each(
        sandbox,
        "shell",
        cases,
        values={"v": "it's $(id)", "folder": "a b", "up": "..", "code": "echo a; echo b"},
        keys={"JSON": {"output": [{"file_name": "out.txt", "write": [written]}]}},
        env={"TOKEN": "hunter22"},
    )
    assert {id: one.stdout for id, one in ended.items() if one.status == "success"} == {
        "ARGS": "[a][b][it's $(id)][7][true]",
        "ARGV": "[$HOME *][it's $(id)][a b]",
        "CWD": "here\n",
        "PWD": f"{sandbox.path.resolve()}/jobs\n",
        "ENV": "it's $(id) 1 UTC\n",
        "STDIN": "<it's $(id)>",
        "DEBUG": "a b ***\n",
        "JSON": '{"a": {"b": [5]}}\n',
        "RAW": "a\nb\n",
        "ESCAPED": "it's $(id)",
    }
    assert ended["DEBUG"].stderr == "+ echo a b ***\n"
    assert sandbox.lines() == ['5 {"a":{"b":[5]}}']
    assert ended["EXIT"][1:3] == (3, "exit code 3: why")
    assert "signal 9" in ended["SIGNAL"].error
    assert "not JSON" in ended["NOT_JSON"].error
    assert ended["NO_PROGRAM"].error == "cannot start no-such-program: No such file or directory"
    assert "cannot enter the folder nowhere" in ended["NO_FOLDER"].error
    assert "out of the folder" in ended["LEAVES"].error


def test_mistakes_show_at_load(sandbox):
    both = process("B", "shell", {"command": "ls", "argv": ["ls"]})
    spread = process("C", "shell", {"command": "ls", "args": "@GV(v)"})
    sandbox.write(chain("MAIN", process("A", "shell"), both, spread))
    report = sandbox.force(code=2).stderr
    assert '"command" is missing' in report
    assert "not both" in report
    assert "processes[C].exec.args" in report


def test_posted_values_arrive_byte_for_byte_and_run_nothing(sandbox):
    spots = """printf '%s\\0' @GV(v) "@GV(v)" @GVQ(v) "$x" > @GV(n).txt"""
    sandbox.write_served(
        chain("print", f"x='@GV(v)'; {spots}", max_concurrent_runs=4),
        chain("reader", process("READER", "shell", {"command": 'sh -c "echo @GV(v)"'})),
        chain(
            "large",
            process(
                "ARGUMENT", "shell", {"command": "echo @GV(v)"}, chain_action_on_fail="continue"
            ),
            process("INPUT", "shell", {"command": "cat > large", "stdin": "@GV(v)"}),
        ),
    )
    sandbox.start()
    values, large = [*ATTACKS, "x" * 100 * 1024], "a\0b" * 100_000
    for number, value in enumerate(values):
        assert sandbox.post("/print", {"v": value, "n": number}).status == 200
    sandbox.post("/reader", {"v": ATTACKS[0]})
    sandbox.post("/large", json.dumps({"v": large}).encode(), {"content-type": "application/json"})
    sandbox.wait_for_runs(len(values) + 2)

    for number, value in enumerate(values):
        assert sandbox.read(f"{number}.txt") == f"{value}\0" * 4
    ended = attempts_of(sandbox)
    assert """sh -c 'echo "$1"' sh @GV(name)""" in ended["READER"].error
    assert '"stdin" key' in ended["ARGUMENT"].error
    assert sandbox.read("large") == large
    assert not (sandbox.path / "pwned").exists()
