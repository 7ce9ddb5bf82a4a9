"""Very many scheduled chains: being ready, idling, and falling due together."""

import json
import time

import yaml

from benchmarks.contenders import Contender
from benchmarks.figures import Ahead, Figure, Readings, Under, Within, Workload, percentile
from benchmarks.job import Job
from benchmarks.marks import TrialError
from benchmarks.plans import RUNNER
from benchmarks.trial import Child, Trial, new_trial
from benchmarks.workloads.posting import seconds_until, warm_up
from benchmarks.workloads.side_by_side import EVERYONE

_STORE_THEIR_SCHEDULES = ("runner", "apscheduler", "dbos")


def daily_at(instant: float) -> str:
    at = time.gmtime(instant)
    return f"{at.tm_sec} {at.tm_min} {at.tm_hour} * * *"


def distant_schedules(count: int) -> tuple[str, ...]:
    """Spread over twenty hours, the first of them two hours off."""
    first = time.time() + 2 * 3600
    return tuple(daily_at(first + 20 * 3600 * index / count) for index in range(count))


def _seconds_to_first_run(trial: Trial, child: Child) -> float:
    seconds_until(trial, "/step", ["first"])
    return trial.marks.arrived["first"] - child.started_at


def ready(contender: Contender, trial: Trial) -> Readings:
    chains = trial.scaled(10_000)
    label, schedules = f"{chains:,} scheduled chains", distant_schedules(chains)
    child = contender.start(trial, Job(trial.port, schedules=schedules))
    seconds = _seconds_to_first_run(trial, child)
    yield Figure(f"{label} ready, s", Ahead(5)), seconds
    time.sleep(min(1, 10 * trial.scale))  # for helper processes that start after the first run
    yield Figure(f"{label}, resident MB of all processes", Under(150)), child.megabytes()
    child.kill()
    if contender.name == "runner":
        figure = Figure(f"{label} ready from YAML, s", Within(2), reference="JSON")
        yield figure, _ready_from_yaml(contender, trial.scale, schedules), seconds


def _ready_from_yaml(runner: Contender, scale: float, schedules: tuple[str, ...]) -> float:
    with new_trial(scale) as trial:
        runner.command(trial, Job(trial.port, schedules=schedules))
        plan = trial.folder / "plan.json"
        text = yaml.dump(json.loads(plan.read_text()), Dumper=yaml.CSafeDumper, sort_keys=False)
        plan.unlink()
        plan.with_suffix(".yaml").write_text(text)
        return _seconds_to_first_run(trial, trial.start([RUNNER, "--plan", "plan.yaml"]))


def idle(contender: Contender, trial: Trial) -> Readings:
    chains = trial.scaled(10_000)
    child = contender.start(trial, Job(trial.port, schedules=distant_schedules(chains)))
    for _ in range(40):  # what it puts off until after the start is not idling
        if _cpu_percent(child, 0.25) < 20:
            break
    figure = Figure(f"{chains:,} scheduled chains, idle CPU %", Under(0.5))
    yield figure, _cpu_percent(child, min(8, 20 * trial.scale))


def _cpu_percent(child: Child, seconds: float) -> float:
    before = child.cpu_seconds()
    time.sleep(seconds)
    return 100 * (child.cpu_seconds() - before) / seconds


def due(contender: Contender, outer: Trial) -> Readings:
    chains = outer.scaled(200)
    for lead in (contender.seconds_to_start + 1.5, 9, 27):  # the instant is fixed before the start
        with new_trial(outer.scale) as trial:
            at = round(time.time() + lead)
            contender.start(
                trial, Job(trial.port, schedules=(daily_at(at),) * chains, is_urgent=True)
            )
            warm_up(trial)
            if time.time() < at - 0.6:
                label = f"{chains:,} chains due at once, 99th percentile of lateness, ms"
                late = percentile(trial.marks.wait(range(chains)), 99) - at
                yield Figure(label, Ahead(2)), 1000 * late
                return
    raise TrialError("it was not ready before its chains were due")


DUE = Workload("due", due, EVERYONE)
READY = Workload("scheduled", ready, _STORE_THEIR_SCHEDULES)
IDLE = Workload("idle", idle, _STORE_THEIR_SCHEDULES)
