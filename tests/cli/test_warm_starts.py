"""Commands that a daemon's command server runs give what they would in their own process."""

import os
import pty
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from runner.app.command_socket import socket_path
from runner.cli.warm.eligible import folder_to_ask
from support.building import chain

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="warm starts need Linux")

PROBE = """
import os, sys, time
from runner.sdk import function, hookimpl, tracing

@function("PROBE")
def probe():
    if gate := os.environ.get("GATE"):
        with open(gate, "w") as file:
            file.write(str(os.getpid()))
        time.sleep(60)
    os.umask(umask := os.umask(0))
    start = "warm" if "runner.cli.warm.fork" in sys.modules else "cold"
    return f"{start} {umask:o} {os.environ.get('MINE')} traced={tracing.is_on()}"

@hookimpl
def runner_functions():
    return [probe]
"""


@pytest.fixture
def project(sandbox):
    sandbox.install("probe", PROBE)
    sandbox.write(chain("MAIN", "echo said; false"), chain("PROBE", "echo @PROBE()"))
    sandbox.start(env={"MINE": "the daemon's"})
    sandbox.wait(lambda: start_of(sandbox) == "warm")
    return sandbox


def start_of(sandbox, **keys):
    return "warm" if "warm" in sandbox.run("render", "PROBE", **keys).stdout else "cold"


def server_of(sandbox):
    children = psutil.Process(sandbox.daemons[-1].process.pid).children()
    (server,) = (one for one in children if "runner.cli.warm.server" in one.cmdline())
    return server


def launch(sandbox, *command, env=None, **keys):
    keys = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | keys
    return subprocess.Popen(command, cwd=sandbox.path, env=sandbox.environment(env), **keys)


def test_output_and_exit_code_are_those_of_a_process_of_its_own(project):
    run = project.run("start", "MAIN").stdout.strip()
    project.wait_for_runs(1)
    assert project.json("audit")[0]["who"] == f"os:{psutil.Process().username()}"
    for words in (["runs"], ["show", run], ["logs", run], ["start", "MAYN"], ["runs", "--no"]):
        warm = project.run(*words, code=None, env={"TZ": "Asia/Tokyo"})
        cold = launch(project, sys.executable, "-m", "runner", *words, env={"TZ": "Asia/Tokyo"})
        assert (warm.stdout, warm.stderr, warm.returncode) == (*cold.communicate(), cold.returncode)


def test_it_ends_like_a_process_of_its_own_when_it_cannot_print(project):
    def ending(*command):
        with open("/dev/full", "w") as full:
            done = launch(project, *command, "chains", stdout=full)
        return "No space left" in done.communicate()[1], done.returncode

    assert ending(project.command) == ending(sys.executable, "-m", "runner")


def test_it_has_the_variables_files_and_terminal_of_the_command(project):
    assert "warm" in (said := project.run("render", "PROBE").stdout)
    assert "the daemon's" not in said + str(server_of(project).environ())
    script = (
        'mkdir sub; cd sub; umask 27; "$0" render PROBE -c ../config.json --env-file <(echo MINE=1)'
    )
    assert "warm 27 1" in launch(project, "bash", "-c", script, project.command).communicate()[0]
    project.run(
        "add", "--file", "-", stdin='{"id": "NEW", "processes": [{"id": "a", "run": "ls"}]}'
    )
    screen, terminal = pty.openpty()
    launch(project, project.command, "chains", stdout=terminal).communicate()
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        assert b"\x1b[1m" in (table := shown.read(9999))
    assert b"NEW" in table


def test_the_server_decides_nothing_from_its_own_environment(sandbox):
    sandbox.install("probe", PROBE)
    sandbox.write(chain("PROBE", "echo @PROBE()"))
    sandbox.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{sandbox.port}"
    sandbox.start()
    sandbox.wait(lambda: start_of(sandbox) == "warm")
    assert "traced=True" in sandbox.run("render", "PROBE").stdout


def test_an_edit_is_seen_at_once_and_new_code_gets_a_new_server(project):
    project.write(chain("PROBE", "echo edited @PROBE()"))
    assert "edited warm" in project.run("render", "PROBE").stdout.replace("'", "")
    old = server_of(project)
    project.install("other", "")
    assert start_of(project) == "cold"
    project.wait(lambda: start_of(project) == "warm")
    assert not old.is_running()


@pytest.mark.parametrize("is_swapped", [False, True])
def test_a_changed_module_is_never_run_as_it_was(sandbox, is_swapped):
    def upgrade(package):
        source = package / "cli/commands/runs.py"
        source.write_text(source.read_text().replace('"no runs"', '"upgraded"'))

    sandbox.install("probe", PROBE)
    package, staged = sandbox.path / "site/runner", sandbox.path / "staged"
    shutil.copytree(Path(sys.modules["runner"].__file__).parent, package)
    if is_swapped:
        upgrade(shutil.copytree(package / "cli", staged / "cli").parent)
    sandbox.write(chain("PROBE", "echo @PROBE()"))
    sandbox.start()
    sandbox.wait(lambda: start_of(sandbox) == "warm")
    if is_swapped:
        (package / "cli").rename(staged / "old")
        (staged / "cli").rename(package / "cli")
    else:
        upgrade(package)
    assert sandbox.run("runs").stderr == "upgraded\n"


def test_a_command_does_without_a_server_that_differs_hangs_or_is_gone(project):
    assert start_of(project, env={"PYTHONHASHSEED": "1"}) == "cold"
    unsettable = launch(project, "env", "=1", project.command, "render", "PROBE")
    assert "cold" in unsettable.communicate()[0]
    (server := server_of(project)).suspend()
    project.run("start", "MAIN")
    server.resume()
    assert start_of(project) == "warm"
    assert len(project.runs()) == 1
    project.daemons[0].kill()
    project.wait(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)
    assert start_of(project) == "cold"


def test_an_interrupt_reaches_the_fork_and_its_death_is_reported(project):
    def held(gate):
        command = launch(project, project.command, "render", "PROBE", env={"GATE": gate})
        return command, psutil.Process(int(project.wait(lambda: project.read(gate))))

    command, fork = held("first")
    command.send_signal(signal.SIGINT)
    assert ("Aborted" in command.communicate()[1], command.returncode) == (True, 1)
    command, fork = held("second")
    command.kill()
    command.communicate()
    project.wait(lambda: not fork.is_running())
    command, fork = held("third")
    fork.kill()
    assert ("was killed" in command.communicate()[1], command.returncode) == (True, 1)
    assert project.daemons[0].stop() == 0
    assert not (project.path / ".runner/commands.sock").exists()


def test_a_command_that_is_killed_while_the_store_is_locked_starts_nothing_later(project):
    def is_writing():
        return any(fork.num_threads() > 2 for fork in server.children())

    server = server_of(project)
    project.wait(lambda: not server.children())
    with closing(sqlite3.connect(project.path / ".runner/runner.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        with launch(project, project.command, "start", "MAIN") as command:
            project.wait(is_writing)
            command.terminate()
            assert command.communicate(timeout=10) == ("", "")
    project.wait(lambda: not server.children())
    assert project.runs() == []


def test_a_command_that_reads_its_terminal_runs_by_itself(monkeypatch):
    for is_terminal in (True, False):
        monkeypatch.setattr(os, "isatty", lambda _, answer=is_terminal: answer)
        assert (folder_to_ask(["add", "--file", "-"]) is None) == is_terminal
        assert folder_to_ask(["add", "--file=/dev/tty"]) is None


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to be another user")
def test_neither_end_talks_to_another_user(project):
    def as_nobody(path, action):
        """Return a process of another user that has a socket, and prints what it then gets."""
        script = (
            "import os, socket; s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)\n"
            f"os.chdir({str(path.parent)!r}); os.setuid(65534); name = {path.name!r}\n{action}\n"
            "print(s.recv(99999))"
        )
        return launch(project, sys.executable, "-uc", script)

    path = project.path / ".runner/commands.sock"
    assert path.stat().st_mode & 0o077 == 0
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as own:
        with socket_path(str(path.parent)) as short:
            own.connect(short)
        greeting = own.recv(99999)
    path.chmod(0o777)
    path.parent.chmod(0o777)
    assert as_nobody(path, "s.connect(name)").communicate()[0] == "b''\n"

    path.unlink()
    action = f"s.bind(name); s.listen(); print(); s = s.accept()[0]; s.send({greeting!r})"
    with as_nobody(path, action) as stranger:
        stranger.stdout.readline()
        assert start_of(project) == "cold"
        assert "PATH" not in stranger.stdout.read()


@pytest.mark.parametrize(
    ("line", "folder"),
    [
        ("runs --status failed", ".runner"),
        ("-p plan.json --config=etc/a.json -c b/b.json show 1", "etc/.runner"),
        ("start MAIN -c /etc/a.json", "/etc/.runner"),
        ("runs -c https://example.com/a.json", ".runner"),
        *((line, None) for line in ("", "-c runs", "-n runs", "--ui -n runs", "worker")),
        *((line, None) for line in ("start MAIN --wait", "logs 1 --follow", "logs -fi 1")),
    ],
)
def test_only_brief_commands_ask(line, folder, monkeypatch):
    monkeypatch.delenv("RUNNER_STATE_DIR", raising=False)
    monkeypatch.delenv("RUNNER_CONFIG", raising=False)
    assert folder_to_ask(line.split()) == folder
