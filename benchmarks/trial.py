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
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import psutil

from benchmarks.job import READY
from benchmarks.load import Client
from benchmarks.marks import PATIENCE, Marks, TrialError

ROOT = Path(__file__).resolve().parent.parent
_LIBC = ctypes.CDLL(None)
_SETTINGS = ("RUNNER_", "DBOS", "RESTATE_")

Command = Sequence[str | Path]


class Child:
    """A process that writes its console to a file, as under a service manager."""

    def __init__(self, command: Command, folder: Path, log: Path) -> None:
        self.log = log
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(_SETTINGS)}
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
        deadline = time.monotonic() + 2 * PATIENCE  # a slow disk makes some peers start slowly
        while wanted not in self.log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise TrialError(f"it never printed {wanted!r}: {self._last_words()}")
            time.sleep(0.005)

    def finish(self, expected_code: int = 0) -> float:
        """Wait for the exit, and return the seconds since the start."""
        with open(os.pidfd_open(self.process.pid)) as exited:  # `wait(timeout)` would poll
            if not select.select([exited], [], [], PATIENCE)[0]:
                raise TrialError(f"it did not end: {self._last_words()}")
        seconds = time.time() - self.started_at
        if (code := self.process.wait()) != expected_code:
            raise TrialError(f"exit code {code}: {self._last_words()}")
        return seconds

    def _family(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def megabytes(self, *, peak: bool = False) -> float:
        """With every process below it. Pages that they share are counted for each."""
        status = ""
        for process in self._family():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                status += Path(f"/proc/{process.pid}/status").read_text()
        sizes = re.findall(rf"Vm{'HWM' if peak else 'RSS'}:\s*(\d+)", status)
        return sum(map(int, sizes)) * 1024 / 1e6

    def cpu_seconds(self) -> float:
        """From the processes' CPU clocks: the 10 ms ticks of /proc are too coarse for idling."""
        seconds, clock = 0.0, ctypes.c_int()
        for process in self._family():
            with contextlib.suppress(OSError):  # it has ended
                if _LIBC.clock_getcpuclockid(process.pid, ctypes.byref(clock)) == 0:
                    seconds += time.clock_gettime(clock.value)
        return seconds

    def kill(self) -> None:
        if self.process.poll() is None:
            for process in self._family():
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
        self.route = "{}"
        """The contender's path for `/step` or `/chain`, as a format string."""
        self._children = 0
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]

    def scaled(self, size: int) -> int:
        return max(2, round(size * self.scale))

    def write_json(self, name: str, content: object) -> None:
        (self.folder / name).write_text(json.dumps(content, indent=1))

    def write_tags(self, tags: Iterable[object]) -> None:
        (self.folder / "tags").mkdir(exist_ok=True)
        for tag in tags:
            (self.folder / "tags" / str(tag)).write_text(f"{tag}\n")

    def client(self, connections: int = 1) -> Client:
        return Client(self.port, connections, self.route)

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
