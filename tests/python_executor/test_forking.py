"""A step that is forked from a warm interpreter does what one in a new interpreter does."""

import contextlib
import dataclasses
import json
import os
import signal
import sys
import time
import venv

import psutil
import pytest

from runner.keeper.frames import Kind
from runner.sdk.command import Command, Limits
from runner_executor_python import _CHILD
from support import chain, is_alive, process, wait_for
from support.attempts import run_each
from support.keepers import BareKeeper

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="steps are forked only on Linux")

BODIES = [
    "print(sorted(os.environ.items() - {('RUNNER_ATTEMPT', os.environ['RUNNER_ATTEMPT'])}))",
    "print(sys.argv, sys.path, sys.flags, sys.executable, os.getcwd(), sys.modules['__main__'])",
    "print(os.listdir('/proc/self/fd'), [os.get_inheritable(n) for n in range(4)])",
    "print(os.getpgrp() == os.getpid(), os.getpriority(os.PRIO_PROCESS, 0), os.umask(0))",
    "import signal; print([signal.getsignal(n) for n in range(1, 32)], signal.set_wakeup_fd(-1))",
    "os.system('grep ^Sig[BI] /proc/self/status; ls /proc/self/fd')",
    "print([(s.seekable(), s.encoding, s.errors) for s in (sys.stdin, sys.stdout, sys.stderr)])",
    "import io; sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print('buffered')",
    "print(repr(sys.stdin.read()), file=open('/dev/stderr', 'w'))",
    "print(b'=%b\\0' % os.environb[b'RUNNER_ATTEMPT'] in open('/proc/self/environ', 'rb').read())",
    "import select, forking; print(vars(select).get('WHOSE'), forking.WHOSE)",
    "import atexit; atexit.register(print, 'at exit')",
    "import threading; threading.Timer(0.02, print, ['late']).start()",
    "import concurrent.futures as c; sys.kept = c.ThreadPoolExecutor(); sys.kept.submit(print, 1)",
    "global kept; kept = open(1, 'w', closefd=False); kept.write('never closed')",
    "global kept; kept = type('K', (), {'__del__': lambda _, w=os.write: w(1, b'finalized')})()",
    "import ctypes as c; l = c.CDLL(None); l.fdopen.restype = c.c_void_p; "
    "l.fputs(b'from C', c.c_void_p(l.fdopen(1, b'w')))",
    "import multiprocessing as m; p = m.Process(target=print, args=[1]); p.start(); p.join()",
    "sys.exit('why')",
    "os._exit(4)",
    "raise KeyError('k')",
    "os.kill(os.getpid(), 15)",
    "os.abort()",
    "return {'é': [1]}",
]


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def keeper(tmp_path, work):
    environment = {"PATH": os.environ["PATH"], "PYTHONDONTWRITEBYTECODE": "1"}
    with contextlib.closing(BareKeeper(tmp_path / "spool", work, environment)) as made:
        yield made


def step(work, body, preload=(), python=sys.executable, **keys):
    """A command as the executor makes it, for a function with this body."""
    name = f"job{len(list(work.glob('job*')))}"
    (work / f"{name}.py").write_text(f"import os, sys\ndef run():\n    {body}\n")
    request = {"function": f"{name}:run", "parameters": {}, "preload": preload}
    argv = [str(python), "-u", _CHILD]
    keys |= {"stdin": json.dumps(request).encode(), "fork_server": [*argv, "--serve", *preload]}
    return Command(argv, has_answer=True, **keys)


def returned(keeper, command):
    outcome = keeper.run(command)
    assert outcome.code == 0, outcome
    return json.loads(keeper.answer)


def is_forked(keeper, work, **keys):
    return returned(keeper, step(work, "return os.getppid()", **keys)) != keeper.process.pid


def test_a_forked_step_does_the_same(keeper, work):
    for name in ("select", "forking"):
        (work / f"own/{name}.py").parent.mkdir(exist_ok=True)
        (work / f"own/{name}.py").write_text("WHOSE = 'the user'")
    for body in BODIES:
        folder = work / "own" if "WHOSE" in body else work
        keys = {"cwd": str(folder), "env": {"A": "b"}}
        command = step(folder, body, **keys)
        forked = keeper.run(command), keeper.answer
        plain = keeper.run(dataclasses.replace(command, fork_server=())), keeper.answer
        assert forked == plain, body
        assert is_forked(keeper, folder, **keys)


def test_preload_imports_once_and_steps_share_nothing(sandbox):
    sandbox.write_file(
        "heavy.py",
        "import os, random\nprint('x', file=open('imports', 'a'))\n"
        "seen, own, fixed = [], random.Random(), random.Random(1)\nlog = open('log', 'a')",
    )
    sandbox.write_file(
        "jobs.py",
        "import heavy, os, random\ndef run():\n"
        "    print(heavy.seen, os.getenv('LEFT'), heavy.fixed.random())\n"
        "    print(os.getpid(), random.random(), heavy.own.random(), file=heavy.log)\n"
        "    heavy.seen.append(1); os.environ['LEFT'] = 'behind'",
    )
    call = {"function": "jobs:run", "preload": ["heavy"]}
    keys = {"C": {"depends_process": ["A", "B"]}}
    ended = run_each(sandbox, "python", dict.fromkeys("ABC", call), keys=keys)
    assert {one.stdout for one in ended.values()} == {"[] None 0.13436424411240122\n"}
    assert len(set(sandbox.read("log").split())) == 9
    assert sandbox.lines("imports") == ["x"]


def test_a_preload_that_cannot_be_used_says_so(sandbox):
    modules = {
        "fails": "raise KeyError('setting')",
        "hangs": "import time; print('connecting'); time.sleep(600)",
        "grows": "import time; held = b'x' * (90 << 20); time.sleep(600)",
        "threads": "import threading, time\n"
        "threading.Thread(target=time.sleep, args=[600], daemon=True).start()",
        "connects": "import socket; kept = socket.socketpair()",
    }
    for name, source in modules.items():
        sandbox.write_file(f"{name}.py", source)
    cases = {name: {"function": "os:getpid", "preload": [name]} for name in [*modules, "absent"]}
    cases["grows"]["limits"] = {"memory": "60mb"}
    ended = run_each(sandbox, "python", cases, keys={"hangs": {"timeout": "1s"}})
    assert ended["fails"].error == "KeyError: 'setting'"
    assert 'fails.py", line 1' in ended["fails"].stderr
    assert ended["absent"].error == "ModuleNotFoundError: No module named 'absent'"
    assert ended["hangs"].status == "timeout"
    assert "nothing was called: Python was still starting" in ended["hangs"].stderr
    assert ended["grows"].error == "ended at its memory limit of 60 MB"
    assert ended["threads"].status == ended["connects"].status == "success"
    assert "preload is not used: its imports start a thread" in ended["threads"].stderr
    assert "its imports leave a socket or a pipe open" in ended["connects"].stderr


@pytest.mark.parametrize(
    ("source", "body", "reason"),
    [
        ("out = open('/dev/stdout', 'a')", "print(0, file=own.out)", "standard output"),
        ("import os; out = open(os.dup(1), 'w')", "print(0, file=own.out)", "standard output"),
        ("f = open(__file__, 'a+'); f.seek(0)", "print(own.f.read().find('f'))", "own.py open"),
        ("import fcntl; f = open('lock', 'a'); fcntl.flock(f, 2)", "print(0)", "lock open"),
        ("import signal; signal.alarm(99)", "print(int(not own.signal.alarm(0)))", "an alarm"),
        ("import mmap; m = mmap.mmap(-1, 1)", "print(own.m[0]); own.m[0] = 1", "shared memory"),
        (
            "import tempfile; t = tempfile.TemporaryDirectory()",
            "print(len(os.listdir(own.t.name)))",
            "temporary folder",
        ),
        ("import subprocess; p = subprocess.Popen('false')", "print(own.p.wait() - 1)", "process"),
    ],
)
def test_what_steps_cannot_share_is_not_preloaded(keeper, work, source, body, reason):
    (work / "own.py").write_text(source)
    command = step(work, f"import own; {body}", preload=["own"])
    for _ in range(2):
        code, stdout, stderr = keeper.run(command)
        assert (code, stdout) == (0, b"0\n")
        assert reason in stderr.decode()


def test_a_generator_that_cannot_be_seeded_again_fails_no_step(keeper, work):
    (work / "own.py").write_text(
        "import random\nclass Own(random.Random):\n"
        "    def seed(self, a): super().seed(a)\nkept = Own()"
    )
    assert returned(keeper, step(work, "return 1", preload=["own"])) == 1


def test_an_import_that_fails_leaves_nothing_of_the_warm_interpreter(keeper, work):
    (work / "own.py").write_text(
        "import os, subprocess\nif not os.path.exists('pid'):\n"
        "    print(subprocess.Popen(['sleep', '600']).pid, file=open('pid', 'w'), flush=True)\n"
        "1 / 0"
    )
    assert keeper.run(step(work, "pass", preload=["own"])).code == 1
    wait_for(lambda: not is_alive((work / "pid").read_text()))


def test_imports_that_take_too_long_are_left_to_each_step(tmp_path, work):
    (work / "slow.py").write_text(
        "import os, time\nwhile '-' * 9 in str(os.environ): time.sleep(9)"
    )
    setup = "from runner.keeper import fork_servers; fork_servers._WARM_UP_SECONDS = 0.05"
    with contextlib.closing(BareKeeper(tmp_path / "spool", work, {}, setup=setup)) as keeper:
        code, _, stderr = keeper.run(step(work, "pass", preload=["slow"]))
    assert (code, b"its imports take over" in stderr) == (0, True)


def test_a_preloaded_log_is_opened_again_after_it_is_rotated(keeper, work):
    (work / "own.py").write_text("log = open('log', 'a')")
    body = "import own; print('line', file=own.log); return os.getppid()"
    command = step(work, body, preload=["own"])
    assert returned(keeper, command) == returned(keeper, command) != keeper.process.pid
    (work / "log").rename(work / "log.1")
    (work / "log").touch()
    keeper.run(command)
    assert (work / "log").read_text() == "line\n"


@pytest.mark.parametrize("module", ["local", "package.local"])
def test_an_optional_module_is_loaded_once_it_exists(keeper, work, module):
    (work / "package").mkdir()
    (work / "package/__init__.py").write_text(
        f"try: from {module} import MODE\nexcept ImportError: MODE = 'default'"
    )
    command = step(work, "import package; return package.MODE", preload=["package"])
    assert returned(keeper, command) == "default"
    (work / f"{module.replace('.', '/')}.py").write_text("MODE = 'own'")
    assert returned(keeper, command) == "own"


def test_the_first_package_that_a_user_installs_is_found(keeper, work, tmp_path):
    venv.create(tmp_path / "venv", symlinks=True, system_site_packages=True)
    keys = {"python": tmp_path / "venv/bin/python", "env": {"PYTHONUSERBASE": str(tmp_path / "me")}}
    folder = returned(keeper, step(work, "import site; return site.USER_SITE", **keys))
    os.makedirs(folder)
    open(f"{folder}/library.py", "w").close()
    assert returned(keeper, step(work, "import library; return 1", **keys)) == 1


def test_a_replaced_folder_of_modules_is_read_again_even_if_it_has_the_same_date(keeper, work):
    for release in ("one", "two"):
        (work / release).mkdir()
        (work / release / f"in_{release}.py").touch()
        os.utime(work / release, (1, 1))
    time.sleep(0.02)  # a tick of the files' clock: what changes in the same one is read again
    for release in ("one", "two"):
        (work / "current").unlink(missing_ok=True)
        (work / "current").symlink_to(release)
        env = {"PYTHONPATH": str(work / "current")}
        assert returned(keeper, step(work, f"import in_{release}; return 1", env=env)) == 1


def test_steps_that_wait_for_a_preload_leave_the_keeper_its_descriptors(tmp_path, work):
    (work / "slow.py").write_text(
        "import os, time\nprint(file=open('imports', 'a'))\n"
        "while not os.path.exists('go'): time.sleep(.01)"
    )
    setup = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (80, 80))"
    with contextlib.closing(BareKeeper(tmp_path / "spool", work, {}, setup=setup)) as keeper:
        numbers = [keeper.start(step(work, "pass", preload=["slow"])) for _ in range(30)]
        wait_for((work / "imports").exists)
        in_use = psutil.Process(keeper.process.pid).num_fds()
        (work / "go").touch()
        assert in_use < 70
        assert {keeper.outcome(number).code for number in numbers} == {0}
    assert (work / "imports").read_text() == "\n"


def test_the_next_keeper_ends_a_step_that_has_dropped_its_variables(work, tmp_path):
    later = "import time; time.time = lambda now=time.time: now() + 60"  # as if the fork had waited
    with contextlib.closing(BareKeeper(tmp_path / "spool", work, {}, setup=later)) as keeper:
        server = psutil.Process(returned(keeper, step(work, "return os.getppid()")))
        (spare,) = wait_for(server.children)
        number = keeper.start(step(work, "os.execve('/bin/sleep', ['sleep', '600'], {})"))
        wait_for(lambda: spare.name() == "sleep")
        keeper.run(Command(["true"]))  # so the ledger is written
        keeper.process.kill()
    with contextlib.closing(BareKeeper(tmp_path / "spool", work, {})) as following:
        following.send(Kind.ATTACH, number)
        following.outcome(number)
    assert not is_alive(spare.pid)


def test_a_bad_preload_shows_at_load_and_outside_data_cannot_choose_one(sandbox):
    sandbox.write(chain("MAIN", process("A", "python", {"function": "a:b", "preload": ["a.py"]})))
    assert "is not the name of a module" in sandbox.run("validate", code=2).stderr
    case = {"function": "os:getpid", "preload": ["@GV(v)"]}
    ended = run_each(sandbox, "python", {"A": case}, values={"v": "os"})
    assert "from outside cannot" in ended["A"].error


def test_edits_and_upgrades_apply_to_the_next_step(keeper, work, tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    keys = {"preload": ["library"], "python": tmp_path / "venv/bin/python"}
    version = step(work, "import library; return library.VERSION, os.getppid()", **keys)
    (tmp_path / "extra").mkdir()
    (tmp_path / "extra/plugin.py").write_text("VERSION = 3")
    optional = "try: from plugin import VERSION\nexcept ImportError: VERSION = %d"
    changes = [
        (packages / "library.py", optional % 1),
        (packages / "library.py", optional % 2),
        (packages / "extra.pth", str(tmp_path / "extra")),
        (work / "library.py", "VERSION = 4"),
    ]
    for number, (path, text) in enumerate(changes, 1):
        path.write_text(text)
        seen, server = returned(keeper, version)
        (work / f"output{number}").touch()
        assert (seen, returned(keeper, version)) == (number, [number, server])
    assert server != keeper.process.pid
    wait_for(lambda: len(keeper.children()) == 1)
    (work / "job0.py").write_text("def run(): return 'edited'")
    assert returned(keeper, version) == "edited"


def test_a_step_has_its_own_folder_variables_and_priority(keeper, work):
    for release in ("1", "2"):
        (work / release).mkdir()
        (work / release / "library.py").write_text(f"import os; SEEN = {release}, os.getenv('KEY')")
        (work / "current").unlink(missing_ok=True)
        (work / "current").symlink_to(release)
        for env in ({"KEY": "secret"}, {}):
            keys = {"preload": ["library"], "cwd": str(work / "current"), "env": env}
            command = step(work / release, "import library; return library.SEEN", **keys)
            assert returned(keeper, command) == [int(release), env.get("KEY")]
    assert returned(keeper, step(work, "return os.nice(0)", limits=Limits(nice=19))) == 19
    keeper.inherit(keeper.environment | {"KEY": "reloaded"})
    assert returned(keeper, step(work, "return os.getenv('KEY')")) == "reloaded"
    assert returned(keeper, step(work, "return os.getenv('KEY')", inherits_env=False)) is None


def test_a_script_that_stands_for_the_interpreter_runs_once_for_each_step(keeper, work):
    (work / "python").write_text(f'#!/bin/sh\necho >> starts; exec {sys.executable} "$@"')
    (work / "python").chmod(0o755)
    assert not any(is_forked(keeper, work, python="./python") for _ in range(2))
    assert (work / "starts").read_text() == "\n\n"


def test_a_sitecustomize_that_starts_a_thread_gets_a_new_interpreter_in_silence(keeper, work):
    (work / "sitecustomize.py").write_text(
        "import threading\nthreading.Thread(target=threading.Event().wait, daemon=True).start()"
    )
    body = "import threading; print(threading.active_count())"
    assert keeper.run(step(work, body, env={"PYTHONPATH": str(work)})) == (0, b"2\n", b"")


def test_a_kill_ends_a_daemon_that_the_step_has_forked_and_no_other_step(keeper, work):
    other = keeper.start(
        step(work, "import time\n    while not os.path.exists('go'): time.sleep(.01)")
    )
    body = (
        "import time\n"
        "    if not os.fork():\n"
        "        os.setsid()\n"
        "        if os.fork(): os._exit(0)\n"
        "        open('pid', 'w').write(str(os.getpid()))\n"
        "    time.sleep(600)"
    )
    number = keeper.start(step(work, body))
    pid = wait_for(lambda: (work / "pid").exists() and (work / "pid").read_text())
    keeper.send(Kind.STOP, number)
    assert keeper.outcome(number).code == -signal.SIGTERM
    assert not is_alive(pid)
    (work / "go").touch()
    assert keeper.outcome(other).code == 0


def test_a_step_whose_interpreter_is_killed_is_lost_and_the_next_is_forked(keeper, work):
    keeper.run(step(work, "os.kill(os.getppid(), 15)"))
    assert keeper.facts["code"] == 0
    body = "import signal; print(os.getpid()); os.kill(os.getppid(), 9); signal.pause()"
    outcome = keeper.run(step(work, body))
    assert keeper.facts["cause"] == "lost"
    assert not is_alive(outcome.stdout.decode())
    assert is_forked(keeper, work)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_to_a_process_that_waits_for_a_step_harms_no_step(keeper, work, number):
    server = psutil.Process(returned(keeper, step(work, "return os.getppid()")))
    (spare,) = wait_for(server.children)
    spare.send_signal(number)
    wait_for(lambda: not spare.is_running())
    assert is_forked(keeper, work)


def test_few_interpreters_are_kept_and_none_outlives_its_keeper(keeper, work):
    for number in range(10):
        assert is_forked(keeper, work, env={"N": str(number)})
    (work / "hangs.py").write_text("import time; open('began', 'w'); time.sleep(600)")
    keeper.start(step(work, "pass", preload=["hangs"]))
    wait_for((work / "began").exists)
    wait_for(lambda: len(keeper.children()) == 8)
    servers = psutil.Process(keeper.process.pid).children(recursive=True)
    keeper.process.kill()
    wait_for(lambda: not any(is_alive(server.pid) for server in servers))


def test_an_idle_interpreter_goes_away(tmp_path, work):
    setup = "from runner.keeper import fork_servers; fork_servers._IDLE_SECONDS = 0.05"
    with contextlib.closing(BareKeeper(tmp_path / "spool", work, {}, setup=setup)) as keeper:
        assert is_forked(keeper, work)
        wait_for(lambda: not keeper.children())
        assert is_forked(keeper, work)
