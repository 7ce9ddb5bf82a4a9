"""Who takes part, and how each is set up for a job."""

import socket
import subprocess
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from importlib.metadata import version
from pathlib import Path

from benchmarks import plans
from benchmarks.job import CONCURRENCY, Job, step_command, step_script
from benchmarks.marks import PATIENCE, TrialError
from benchmarks.trial import ROOT, Child, Command, Trial

PEERS_ENVIRONMENT = ROOT / ".venv" / "peers"
PEERS_REQUIREMENTS = Path(__file__).with_name("peers") / "requirements.txt"


class UnavailableError(Exception):
    """Something that a contender or a workload needs is not on this machine."""


class Contender(ABC):
    name: str
    title: str
    is_durable_peer = False
    seconds_to_start = 1
    """A guess, so that a schedule can be set to fall due soon after the start."""

    @abstractmethod
    def prepare(self) -> str:
        """Install what is needed, and return the version."""

    @abstractmethod
    def command(self, trial: Trial, job: Job) -> Command:
        """Write the files for the job, and return the command that does it."""

    def start(self, trial: Trial, job: Job) -> Child:
        return trial.start(self.command(trial, job))


class Runner(Contender):
    name = title = "runner"

    def prepare(self) -> str:
        return version("runner-orchestrator")

    def command(self, trial: Trial, job: Job) -> Command:
        if job.role == "worker":
            return [plans.RUNNER, "worker"]
        if job.role == "one-shot":
            plans.write_project(trial, [{"id": "once", "processes": [plans.step(0)]}], servers=[])
            return [plans.RUNNER, "-f", "once", "--end"]
        chains = [plans.step_chain(CONCURRENCY * job.workers), *plans.scheduled(job.schedules)]
        if steps := [plans.step_of_kind(job.kind, tag) for tag in range(job.steps)]:
            shaped = plans.in_series(steps) if job.shape == "serial" else steps
            chains.append(plans.served("chain", shaped))
        if job.settle is not None:
            settle = f"{round(job.settle * 1000)}ms"
            watch = {"id": "file-watcher", "file_name": "inbox", "settle": settle}
            process = plans.shell(0, step_script("@GV(file_name)"))
            chains.append({"id": "files", "triggers": [watch], "processes": [process]})
        if job.postgres:
            plans.prepare_cluster(trial, chains, job.postgres)
        else:
            plans.write_project(trial, chains)
        return [plans.RUNNER]


class Program(Contender):
    """A module of `benchmarks.peers`."""

    python = Path(sys.executable)

    def command(self, trial: Trial, job: Job) -> Command:
        trial.write_json(f"{job.role}.json", job._asdict())
        return [self.python, "-m", f"benchmarks.peers.on_{self.name}", f"{job.role}.json"]


class Bare(Program):
    name, title = "bare", "Bare loop"

    def prepare(self) -> str:
        return f"on uvloop {version('uvloop')}"


class Library(Program):
    """A peer from PyPI, in an environment that leaves runner's own untouched."""

    python = PEERS_ENVIRONMENT / "bin" / "python"
    is_durable_peer = True

    def __init__(self, title: str, seconds_to_start: int = 1) -> None:
        self.name, self.title, self.seconds_to_start = title.lower(), title, seconds_to_start

    def prepare(self) -> str:
        _install_libraries()
        script = f"from importlib.metadata import version; print(version({self.name!r}))"
        return _output([self.python, "-c", script])


class Restate(Library):
    """Its SDK is from PyPI, and its server from npm."""

    def prepare(self) -> str:
        _install_libraries()
        if not self._server():
            options = ["--prefix", PEERS_ENVIRONMENT, "--ignore-scripts", "--no-audit", "--no-fund"]
            _output(["npm", "install", *options, "@restatedev/restate-server@1"])
        return _output([self._server(), "--version"]).split()[-1]

    def _server(self) -> Path | str:
        return next(PEERS_ENVIRONMENT.glob("node_modules/@restatedev/*/bin/restate-server"), "")

    def command(self, trial: Trial, job: Job) -> Command:
        trial.route = "/bench{}/send"
        return [*super().command(trial, job), self._server()]


class Webhook(Contender):
    """Debian's package, unpacked beside the other peers."""

    name = title = "webhook"
    program = PEERS_ENVIRONMENT / "usr" / "bin" / "webhook"

    def prepare(self) -> str:
        _install_libraries()
        if not self.program.exists():
            with tempfile.TemporaryDirectory() as folder:
                _output(["apt-get", "download", "webhook"], folder)
                _output(["dpkg-deb", "--extract", *Path(folder).iterdir(), PEERS_ENVIRONMENT])
        return _output([self.program, "-version"]).split()[-1]

    def command(self, trial: Trial, job: Job) -> Command:
        program, *arguments, _ = step_command("")
        hook = {
            "id": "step",
            "execute-command": program,
            "pass-arguments-to-command": [
                *({"source": "string", "name": argument} for argument in arguments),
                {"source": "payload", "name": "n"},
            ],
            # It has no limit of its own. Answering after the command makes the connections one.
            "include-command-output-in-response": True,
        }
        trial.write_json("hooks.json", [hook])
        options = f"-hooks hooks.json -ip 127.0.0.1 -port {job.port} -urlprefix="
        return [self.program, *options.split()]

    def start(self, trial: Trial, job: Job) -> Child:
        """It says nothing unless it also logs each request, which would slow it."""
        child = trial.spawn(self.command(trial, job))
        while child.process.poll() is None and time.time() < child.started_at + PATIENCE:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", job.port)) == 0:
                    return child
            time.sleep(0.01)
        raise TrialError(f"it did not listen: {child.log.read_text()}")


def _install_libraries() -> None:
    installed, wanted = PEERS_ENVIRONMENT / "requirements.txt", PEERS_REQUIREMENTS.read_text()
    if not installed.exists() or installed.read_text() != wanted:
        print(f"installing the peers into {PEERS_ENVIRONMENT}", file=sys.stderr)
        uv = Path(sys.executable).with_name("uv")
        _output([uv, "venv", "--allow-existing", "--python", sys.executable, PEERS_ENVIRONMENT])
        options = ["--python", PEERS_ENVIRONMENT, "--compile-bytecode"]
        _output([uv, "pip", "install", *options, "--requirement", PEERS_REQUIREMENTS])
        installed.write_text(wanted)


def _output(command: Command, folder: str | None = None) -> str:
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    except OSError as error:
        raise UnavailableError(f"it needs {command[0]}: {error.strerror}") from None
    if done.returncode:
        raise UnavailableError(" ".join(done.stderr[-300:].split()))
    return done.stdout.strip()


_PEERS = Library("APScheduler"), Library("DBOS", 3), Library("Huey", 2), Restate("Restate", 2)
CONTENDERS = {one.name: one for one in (Runner(), *_PEERS, Webhook(), Bare())}
