"""The workloads on one machine in which runner is compared with its peers."""

import statistics
import time
from typing import Literal

from benchmarks.contenders import Contender
from benchmarks.figures import Ahead, Figure, Near, Readings, Under, Workload, percentile
from benchmarks.job import CONCURRENCY, Job
from benchmarks.marks import TrialError
from benchmarks.trial import Child, Trial, new_trial
from benchmarks.workloads.posting import median_latency, runs_a_second, seconds_until, warm_up

_SETTLE = 0.1


def serial(contender: Contender, trial: Trial) -> Readings:
    steps = trial.scaled(2000)
    figure = Figure(f"Serial chain of {steps:,}, ms a step", Ahead(2))
    yield figure, _step_cost(contender, trial, "serial", steps)


def fan_out(contender: Contender, trial: Trial) -> Readings:
    steps = trial.scaled(2000)
    figure = Figure(f"Fan-out of {steps:,}, ms a step", Ahead(4))
    yield figure, _step_cost(contender, trial, "fan-out", steps)


def _step_cost(
    contender: Contender, trial: Trial, shape: Literal["serial", "fan-out"], steps: int
) -> float:
    contender.start(trial, Job(trial.port, shape, steps))
    warm_up(trial)
    seconds = seconds_until(trial, "/chain", range(steps))
    times = trial.marks.wait(range(steps))
    if shape == "serial" and times != sorted(times):
        raise TrialError("the steps ran out of order")
    return 1000 * seconds / steps


def posts(contender: Contender, trial: Trial) -> Readings:
    runs = trial.scaled(2000)
    contender.start(trial, Job(trial.port))
    warm_up(trial)
    label = f"{runs:,} POSTs on {CONCURRENCY} connections, runs a second"
    yield Figure(label, Ahead(3), more_is_better=True), runs_a_second(trial, runs)


def latency(contender: Contender, trial: Trial) -> Readings:
    contender.start(trial, Job(trial.port))
    warm_up(trial)
    figure = Figure("POST to process started, median ms", Ahead(2))
    yield figure, median_latency(trial, trial.scaled(50))


def daily_at(instant: float) -> str:
    at = time.gmtime(instant)
    return f"{at.tm_sec} {at.tm_min} {at.tm_hour} * * *"


def distant_schedules(count: int) -> tuple[str, ...]:
    """Spread over twenty hours, the first of them two hours off."""
    first = time.time() + 2 * 3600
    return tuple(daily_at(first + 20 * 3600 * index / count) for index in range(count))


def scheduled(contender: Contender, trial: Trial) -> Readings:
    chains = trial.scaled(10_000)
    child = contender.start(trial, Job(trial.port, schedules=distant_schedules(chains)))
    seconds_until(trial, "/step", ["first"])
    label = f"{chains:,} scheduled chains"
    yield Figure(f"{label} ready, s", Ahead(5)), trial.marks.arrived["first"] - child.started_at
    for _ in range(40):  # what it puts off until after the start is not idling
        if _cpu_percent(child, 0.25) < 20:
            break
    idle = _cpu_percent(child, min(8, 20 * trial.scale))
    yield Figure(f"{label}, resident MB", Under(150)), child.megabytes()
    yield Figure(f"{label}, idle CPU %", Under(0.5)), idle


def _cpu_percent(child: Child, seconds: float) -> float:
    before = child.cpu_seconds()
    time.sleep(seconds)
    return 100 * (child.cpu_seconds() - before) / seconds


def due(contender: Contender, outer: Trial) -> Readings:
    chains = outer.scaled(200)
    for lead in (3, 9, 27):  # the instant is fixed before the start, which may take too long
        with new_trial(outer.scale) as trial:
            at = round(time.time()) + lead
            contender.start(trial, Job(trial.port, schedules=(daily_at(at),) * chains, soon=True))
            warm_up(trial)
            if time.time() < at - 0.6:
                label = f"{chains:,} chains due at once, 99th percentile lateness, ms"
                late = percentile(trial.marks.wait(range(chains)), 99) - at
                yield Figure(label, Near("bare", 1.25)), 1000 * late
                return
    raise TrialError("it was not ready before its chains were due")


def one_shot(contender: Contender, trial: Trial) -> Readings:
    """The first run makes the store and is not counted."""
    command = contender.command(trial, Job(trial.port, role="one-shot"))
    seconds = []
    for _ in range(1 + trial.scaled(3)):
        seconds.append(trial.spawn(command).finish())
        trial.marks.wait([0])
        trial.marks.arrived.clear()
    yield Figure("One-shot run of one process, s", Near("dbos")), statistics.median(seconds[1:])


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


_DURABLE = ("runner", "apscheduler", "dbos", "bare")

WORKLOADS = [
    Workload("serial", serial, _DURABLE),
    Workload("fan-out", fan_out, _DURABLE),
    Workload("posts", posts, (*_DURABLE, "webhook")),
    Workload("latency", latency, (*_DURABLE, "webhook")),
    Workload("scheduled", scheduled, _DURABLE),
    Workload("due", due, _DURABLE),
    Workload("one-shot", one_shot, _DURABLE),
    Workload("file", file_closed, ("runner", "bare")),
]
