"""The very first start of a file watcher, on a folder that is already full."""

import atexit
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from tempfile import TemporaryDirectory

from benchmarks import plans
from benchmarks.contenders import Contender
from benchmarks.figures import Figure, Readings, Under, Within, Workload
from benchmarks.job import step_script
from benchmarks.marks import TrialError
from benchmarks.trial import Trial, new_trial


def first_start(_: Contender, outer: Trial) -> Readings:
    small = outer.scaled(10_000)
    none, some, many = (_start_on(outer.scale, files) for files in (1, small, 10 * small))
    label = f"A first start on {10 * small:,} watched files"
    yield Figure(f"{label}, CPU s"), many[0]
    figure = Figure(f"{label}, CPU ms for each", Within(1.25), reference=f"on {small:,}")
    yield figure, 100 * (many[0] - none[0]) / small, 1000 * (some[0] - none[0]) / small
    yield Figure(f"{label}, longest wait of a new file, s", Under(2)), many[1]


@cache
def _folder_of(files: int) -> TemporaryDirectory[str]:
    """Kept for all the rounds, since making the files takes longer than the trial."""
    folder = TemporaryDirectory(prefix="bench-")
    for number in range(files):
        with open(f"{folder.name}/old-{number}.csv", "wb", buffering=0) as file:
            file.write(b"%d,a\n" % number)
    atexit.register(folder.cleanup)
    return folder


def _start_on(scale: float, files: int) -> tuple[float, float]:
    """The CPU seconds until all are noted, and the longest wait of a file that came meanwhile."""
    with new_trial(scale) as trial, ThreadPoolExecutor(1) as pool:
        (trial.folder / "inbox").symlink_to(_folder_of(files).name)
        watch = {"id": "file-watcher", "file_name": "inbox/*.csv", "settle": 0}
        process = plans.shell(0, step_script("@GV(file_name)"))
        chain = {"id": "files", "triggers": [watch], "processes": [process]}
        first = {"id": "first", "triggers": [{"id": "immediate"}], "processes": [plans.step("up")]}
        plans.write_project(trial, [first, chain])
        daemon, waits = trial.spawn([plans.RUNNER]), []
        trial.marks.wait(["up"])
        ready = pool.submit(daemon.wait_for_log, "noted the files")
        while not (waits and ready.done()):
            name = f"inbox/new-{len(waits)}.csv"
            (trial.folder / name).write_text("a,b\n")
            written = time.time()
            trial.cleanup.callback((trial.folder / name).unlink)
            waits.append(trial.marks.wait([name])[0] - written)
            time.sleep(0.25)
        ready.result()
        if len(trial.marks.arrived) > 1 + len(waits):
            raise TrialError("a file that was already there fired")
        return daemon.cpu_seconds(), max(waits)


FIRST_START = Workload("watched", first_start)
