import json
import sys

from support import chain, is_alive, process, wait_for
from support.attempts import run_each

JOBS = """
import asyncio, ctypes, dataclasses, datetime, decimal, os, signal, sys

def show(**arguments):
    print(repr(arguments))

def report():
    @dataclasses.dataclass
    class Row:
        day: datetime.date
        total: decimal.Decimal

    print("working", file=sys.stderr)
    return {"rows": [Row(datetime.date(2024, 3, 5), decimal.Decimal("1.10"))], "who": "año"}

async def later(n):
    await asyncio.sleep(0)
    print(n + 1)

class Job:
    @staticmethod
    def where():
        print(os.path.basename(os.getcwd()), os.environ["A"], sys.stdin.read() == "")

def fail():
    raise KeyError("customer")

def leave(code):
    sys.exit(code)

def crash():
    os.kill(os.getpid(), signal.SIGKILL)

def spin():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    print(os.getpid())
    while True:
        ctypes.CDLL(None).sleep(300)

def odd():
    return object()

def huge():
    return "x" * 2**24
"""


def test_arguments_results_and_output(sandbox):
    sandbox.write_file("jobs.py", JOBS)
    sandbox.write_file("lib/pack/inner.py", JOBS)
    arguments = {"n": "@GV(n)", "o": ["@GV(o)"], "text": "#@GV(n)", "v": "@GV(v)", "own": 1.5}
    cases = {
        "TYPES": {"function": "jobs:show", "parameters": arguments},
        "RESULT": {"function": "jobs:report"},
        "ASYNC": {"function": "jobs:later", "parameters": {"n": 1}},
        "WHERE": {
            "function": "pack.inner:Job.where",
            "cwd": "lib",
            "env": {"A": "@GV(v)"},
            "python": sys.executable,
        },
    }
    written = ["@GV(PROCESS_EXEC_DATA_OUTPUT)", "@GV(PROCESS_EXEC_ROWS_0_DAY)"]
    ended = run_each(
        sandbox,
        "python",
        cases,
        values={"n": 7, "o": {"a": [True, None]}, "v": "'); @ENV(HOME)"},
        keys={"RESULT": {"output": [{"file_name": "out.txt", "write": written}]}},
    )
    given = {"n": 7, "o": [{"a": [True, None]}], "text": "#7", "v": "'); @ENV(HOME)", "own": 1.5}
    assert ended["TYPES"].stdout == f"{given!r}\n"
    assert ended["ASYNC"].stdout == "2\n"
    assert ended["WHERE"].stdout == "lib '); @ENV(HOME) True\n"
    assert ended["RESULT"].stderr == "working\n"
    data, day = sandbox.lines()
    assert json.loads(data) == {"rows": [{"day": "2024-03-05", "total": "1.10"}], "who": "año"}
    assert day == "2024-03-05"


def test_failures_stay_in_the_child(sandbox):
    sandbox.write_file("jobs.py", JOBS)
    errors = {
        "fail": "KeyError: 'customer'",
        "crash": "ended by signal 9",
        "odd": "the return value is not JSON: it holds a value of type object",
        "huge": "the return value is over 16 MB",
        "absent": "AttributeError: module 'jobs' has no attribute 'absent'",
        "later": "TypeError: later() missing 1 required",
        "spin": "timed out",
    }
    cases = {name: {"function": f"jobs:{name}"} for name in errors} | {
        "EXIT_0": {"function": "jobs:leave", "parameters": {"code": 0}},
        "EXIT_3": {"function": "jobs:leave", "parameters": {"code": 3}},
        "NO_MODULE": {"function": "nowhere:run"},
    }
    ended = run_each(sandbox, "python", cases, keys={"spin": {"timeout": {"delay": "3s"}}})
    for name, error in errors.items():
        assert ended[name].error.startswith(error)
    assert 'jobs.py", line 26, in fail' in ended["fail"].stderr
    assert "child.py" not in ended["fail"].stderr
    assert ended["EXIT_0"].status == "success"
    assert ended["EXIT_3"].error == "exit code 3"
    assert "No module named 'nowhere'" in ended["NO_MODULE"].error
    wait_for(lambda: not is_alive(ended["spin"].stdout))


def test_an_exit_before_the_call_is_no_success(sandbox):
    sandbox.write_file("script.py", "import sys\ndef run(): pass\nsys.exit(0)")
    sandbox.write_file("wrapper", f"#!/bin/sh\nexec {sys.executable}")
    (sandbox.path / "wrapper").chmod(0o755)
    cases = {
        "OWN_MODULE": {"function": "script:run"},
        "PRELOADED": {"function": "os:getpid", "preload": ["script"]},
        "WRAPPER": {"function": "os:getpid", "python": "./wrapper"},
    }
    ended = run_each(sandbox, "python", cases)
    for name in cases:
        assert ended[name].error.startswith("Python exited before it called the function")


def test_outside_data_cannot_pick_what_runs(sandbox):
    sandbox.write_file("jobs.py", JOBS)
    cases = {
        "FUNCTION": {"function": "jobs:@GV(v)"},
        "PYTHON": {"function": "jobs:show", "python": "@GV(v)"},
        "CWD": {"function": "jobs:show", "cwd": "@GV(v)"},
        "PATH": {"function": "jobs:show", "env": {"PYTHONPATH": "@GV(v)"}},
        "NAME": {"function": "jobs:show", "parameters": {"@GV(v)": 1}},
    }
    ended = run_each(sandbox, "python", cases, values={"v": "show"})
    assert {id for id, one in ended.items() if "from outside cannot" in one.error} == set(cases)


def test_a_malformed_function_shows_at_load(sandbox):
    sandbox.write(chain("MAIN", process("A", "python", {"function": "jobs.py:run"})))
    assert '"module:function"' in sandbox.force(code=2).stderr
