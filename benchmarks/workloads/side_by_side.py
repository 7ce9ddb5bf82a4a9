"""The workloads on one machine in which runner is compared with its peers."""

import statistics
import time
from functools import partial

from benchmarks.contenders import Contender
from benchmarks.figures import Ahead, Figure, Readings, Under, Within, Workload
from benchmarks.job import CONCURRENCY, Job
from benchmarks.trial import Trial
from benchmarks.workloads.posting import median_latency, runs_a_second, step_cost, warm_up

_SETTLE = 0.1
_SERIES = {
    "shell": (500, "shell builtins", Ahead(2)),
    "program": (300, "programs", None),
    "function": (300, "Python functions, in a process each only in runner", None),
}


def serial(kind: str, contender: Contender, trial: Trial) -> Readings:
    size, what, target = _SERIES[kind]
    job = Job(trial.port, "serial", trial.scaled(size), kind)
    trial.write_tags(range(job.steps if kind == "program" else 0))
    contender.start(trial, job)
    warm_up(trial)
    yield Figure(f"Serial chain of {job.steps:,} {what}, ms a step", target), step_cost(trial, job)


def fan_out(size: int, contender: Contender, trial: Trial) -> Readings:
    job = Job(trial.port, "fan-out", trial.scaled(size))
    contender.start(trial, job)
    warm_up(trial)
    yield Figure(f"Fan-out of {job.steps:,}, ms a step", Ahead(2.5)), step_cost(trial, job)


def posts(size: int, contender: Contender, trial: Trial) -> Readings:
    runs = trial.scaled(size)
    contender.start(trial, Job(trial.port))
    warm_up(trial)
    label = f"{runs:,} POSTs on {CONCURRENCY} connections, runs a second"
    yield Figure(label, Ahead(3), more_is_better=True), runs_a_second(trial, runs)


def latency(contender: Contender, trial: Trial) -> Readings:
    contender.start(trial, Job(trial.port, is_urgent=True))
    warm_up(trial)
    figure = Figure("POST to process started, median ms", Ahead(2), Within(1, "webhook"))
    yield figure, median_latency(trial, trial.scaled(40))


def one_shot(contender: Contender, trial: Trial) -> Readings:
    """The first run makes the store and is not counted."""
    command = contender.command(trial, Job(trial.port, role="one-shot"))
    seconds = []
    for _ in range(1 + trial.scaled(3)):
        seconds.append(trial.spawn(command).finish())
        trial.marks.wait([0])
        trial.marks.arrived.clear()
    yield (
        Figure("One-shot run of one process, s", Within(1, "dbos")),
        statistics.median(seconds[1:]),
    )


def file_closed(contender: Contender, trial: Trial) -> Readings:
    (trial.folder / "inbox").mkdir()
    contender.start(trial, Job(trial.port, settle=_SETTLE))
    warm_up(trial)
    delays = []
    for number in range(trial.scaled(15)):
        name = f"inbox/{number}.csv"
        (trial.folder / name).write_text("a,b\n")
        closed = time.time()
        delays.append(trial.marks.wait([name])[0] - closed - _SETTLE)
    label = "File closed to process started, median ms past the settle time"
    yield Figure(label, Under(20)), 1000 * statistics.median(delays)


_DURABLE = ("runner", "apscheduler", "dbos", "huey", "restate")
EVERYONE = (*_DURABLE, "bare")

WORKLOADS = [
    Workload("serial", partial(serial, "shell"), EVERYONE),
    Workload("program", partial(serial, "program"), EVERYONE),
    Workload("function", partial(serial, "function"), _DURABLE),
    Workload("fan-out", partial(fan_out, 1000), EVERYONE),
    Workload("posts", partial(posts, 1000), (*EVERYONE, "webhook")),
    Workload("latency", latency, (*EVERYONE, "webhook")),
]
ON_A_SLOW_DISK = [
    Workload("slow-fan-out", partial(fan_out, 200), EVERYONE, fsync_delay=5),
    Workload("slow-posts", partial(posts, 200), EVERYONE, fsync_delay=5),
]
SINGLE_RUNS = [
    Workload("one-shot", one_shot, ("runner", "apscheduler", "dbos", "bare")),
    Workload("file", file_closed, ("runner", "bare")),
]
