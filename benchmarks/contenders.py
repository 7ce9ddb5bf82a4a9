"""Who takes part, and how each is set up for a job."""

import shutil
import socket
import subprocess
import sys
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
        if steps := [plans.step(tag) for tag in range(job.steps)]:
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

    def __init__(self, title: str) -> None:
        self.name, self.title = title.lower(), title

    def prepare(self) -> str:
        installed, wanted = PEERS_ENVIRONMENT / "requirements.txt", PEERS_REQUIREMENTS.read_text()
        if not installed.exists() or installed.read_text() != wanted:
            print(f"installing the peers into {PEERS_ENVIRONMENT}", file=sys.stderr)
            _output([sys.executable, "-m", "venv", PEERS_ENVIRONMENT])
            _output([self.python, "-m", "pip", "install", "--requirement", PEERS_REQUIREMENTS])
            installed.write_text(wanted)
        script = f"from importlib.metadata import version; print(version({self.name!r}))"
        return _output([self.python, "-c", script])


class Webhook(Contender):
    name, title = "webhook", "webhook (not durable)"

    def prepare(self) -> str:
        if not shutil.which("webhook"):
            raise UnavailableError("it is not installed; on Debian, `apt install webhook`")
        return _output(["webhook", "-version"]).split()[-1]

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
        return f"webhook -hooks hooks.json -ip 127.0.0.1 -port {job.port} -urlprefix=".split()

    def start(self, trial: Trial, job: Job) -> Child:
        """It says nothing unless it also logs each request, which would slow it."""
        child = trial.spawn(self.command(trial, job))
        while child.process.poll() is None and time.time() < child.started_at + PATIENCE:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", job.port)) == 0:
                    return child
            time.sleep(0.01)
        raise TrialError(f"it did not listen: {child.log.read_text()}")


def _output(command: Command) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise UnavailableError(" ".join(done.stderr[-300:].split()))
    return done.stdout.strip()


CONTENDERS = {
    one.name: one for one in (Runner(), Library("APScheduler"), Library("DBOS"), Webhook(), Bare())
}
