"""One measurement of one contender: a fresh folder, a port, and the processes started for it."""

import contextlib
import ctypes
import json
import os
import re
import select
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from benchmarks.job import READY
from benchmarks.marks import PATIENCE, Marks, TrialError

ROOT = Path(__file__).resolve().parent.parent

Command = Sequence[str | Path]


class Child:
    """A process that writes its console to a file, as under a service manager."""

    def __init__(self, command: Command, folder: Path, log: Path) -> None:
        self.log = log
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("RUNNER_", "DBOS"))}
        with log.open("wb") as output:
            self.started_at = time.time()
            self.process = psutil.Popen(
                command,
                cwd=folder,
                env=inherited | {"TZ": "UTC", "PYTHONPATH": str(ROOT)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def wait_for_log(self, wanted: str) -> None:
        deadline = time.monotonic() + 5 * PATIENCE  # a slow disk makes some peers start slowly
        while wanted not in self.log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise TrialError(f"it never printed {wanted!r}: {self._last_words()}")
            time.sleep(0.005)

    def finish(self) -> float:
        """Wait for a clean exit, and return the seconds since the start."""
        with open(os.pidfd_open(self.process.pid)) as exited:  # `wait(timeout)` would poll
            if not select.select([exited], [], [], PATIENCE)[0]:
                raise TrialError(f"it did not end: {self._last_words()}")
        seconds = time.time() - self.started_at
        if code := self.process.wait():
            raise TrialError(f"exit code {code}: {self._last_words()}")
        return seconds

    def _own_pids(self) -> list[int]:
        """The process, and runner's keeper if it has one."""
        pids = [self.process.pid]
        for child in self.process.children():
            with contextlib.suppress(psutil.NoSuchProcess):
                pids += [child.pid] * ("runner.keeper" in child.cmdline())
        return pids

    def megabytes(self, *, peak: bool = False) -> float:
        status = "".join(Path(f"/proc/{pid}/status").read_text() for pid in self._own_pids())
        sizes = re.findall(rf"Vm{'HWM' if peak else 'RSS'}:\s*(\d+)", status)
        return sum(map(int, sizes)) * 1024 / 1e6

    def cpu_seconds(self) -> float:
        """From the processes' CPU clocks: the 10 ms ticks of /proc are too coarse for idling."""
        seconds, clock = 0.0, ctypes.c_int()
        for pid in self._own_pids():
            if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
                raise OSError(error, os.strerror(error))
            seconds += time.clock_gettime(clock.value)
        return seconds

    def kill(self) -> None:
        if self.process.poll() is None:
            for process in (self.process, *self.process.children(recursive=True)):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()

    def _last_words(self) -> str:
        return " ".join(self.log.read_text(errors="replace")[-400:].split())


class Trial:
    def __init__(self, scale: float, cleanup: contextlib.ExitStack) -> None:
        self.scale = scale
        self.cleanup = cleanup
        self._logs = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        self.folder = self._logs / "project"
        self.folder.mkdir()
        self.marks = cleanup.enter_context(contextlib.closing(Marks(self.folder / "marks")))
        self._children = 0
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]

    def scaled(self, size: int) -> int:
        return max(2, round(size * self.scale))

    def write_json(self, name: str, content: object) -> None:
        (self.folder / name).write_text(json.dumps(content, indent=1))

    def spawn(self, command: Command) -> Child:
        self._children += 1
        child = Child(command, self.folder, self._logs / f"{self._children}.log")
        self.cleanup.callback(child.kill)
        return child

    def start(self, command: Command, until: str = READY) -> Child:
        child = self.spawn(command)
        child.wait_for_log(until)
        return child


@contextlib.contextmanager
def new_trial(scale: float) -> Iterator[Trial]:
    with contextlib.ExitStack() as cleanup:
        trial = Trial(scale, cleanup)
        yield trial
    if repeated := trial.marks.repeated:
        raise TrialError(f"{len(repeated):,} steps ran twice, such as {repeated[0]}")
