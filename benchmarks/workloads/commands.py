"""Commands timed from start to exit."""

import json
import statistics
import time

from benchmarks import plans
from benchmarks.contenders import Contender
from benchmarks.figures import Figure, Readings, Within, Workload
from benchmarks.marks import TrialError
from benchmarks.plans import RUNNER
from benchmarks.trial import ROOT, Trial
from benchmarks.workloads.posting import warm_up
from benchmarks.workloads.schedules import distant_schedules

_COMMANDS = ("--version", "--help", "runs", "show RUN", "start CHAIN")
_WEEKDAYS_OF_2030 = 261


def last_run(trial: Trial) -> str:
    listing = trial.spawn([RUNNER, "runs", "--limit", "1", "--json"])
    listing.finish()
    return str(json.loads(listing.log.read_text())[0]["id"])


def common(_: Contender, trial: Trial) -> Readings:
    """On a plan of ten chains, beside its daemon."""
    idle = {"id": "CHAIN", "processes": [plans.shell(0, "true")]}
    plans.write_project(trial, [plans.step_chain(), idle, *plans.scheduled(distant_schedules(8))])
    daemon = trial.start([RUNNER])
    warm_up(trial)
    run = last_run(trial)
    time.sleep(1)  # the first command has the daemon start its command server
    times: dict[str, list[float]] = {command: [] for command in _COMMANDS}
    for command in _COMMANDS * trial.scaled(5):
        times[command].append(trial.spawn([RUNNER, *command.replace("RUN", run).split()]).finish())
    version = 1000 * statistics.median(times.pop("--version"))
    for command, seconds in times.items():
        figure = Figure(f"`runner {command}`, ms", Within(2.5), reference="`--version`")
        yield figure, 1000 * statistics.median(seconds), version
    daemon.kill()
    alone = [trial.spawn([RUNNER, "runs"]).finish() for _ in range(trial.scaled(3))]
    figure = Figure("`runner runs` with no daemon, ms", reference="`--version`")
    yield figure, 1000 * statistics.median(alone), version


def forecast(_: Contender, trial: Trial) -> Readings:
    count = trial.scaled(1000)
    calendars = {"enable": "laboral_days", "disable": "weekends"}
    chains = plans.scheduled(distant_schedules(count), calendars=calendars)
    plans.write_project(trial, chains, calendarsPath=str(ROOT / "calendars"))
    year = "--from 2030-01-01T00:00:00 --to 2030-12-31T23:59:59 --limit 365 --json"
    command = trial.spawn([RUNNER, "forecast", *year.split()])
    seconds = command.finish()
    firings = json.loads(command.log.read_text())
    running = sum(firing["runs"] for firing in firings)
    if (len(firings), running) != (365 * count, _WEEKDAYS_OF_2030 * count):
        raise TrialError(f"it listed {len(firings):,} firings, of which {running:,} run")
    yield Figure(f"A year's forecast of {count:,} daily chains with calendars, s"), seconds


COMMON = Workload("commands", common)
FORECAST = Workload("forecast", forecast)
