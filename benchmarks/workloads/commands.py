"""Commands timed from start to exit."""

import json
import time

from benchmarks import plans
from benchmarks.contenders import Contender
from benchmarks.figures import Figure, Readings, Workload
from benchmarks.marks import TrialError
from benchmarks.plans import RUNNER
from benchmarks.trial import ROOT, Trial
from benchmarks.workloads.posting import warm_up
from benchmarks.workloads.side_by_side import distant_schedules

_COMMANDS = (
    "--version",
    "--help",
    "validate",
    "plugins",
    "forecast",
    "chains",
    "runs",
    "show RUN",
    "logs RUN",
    "start S0",
)
_WEEKDAYS_OF_2030 = 261


def last_run(trial: Trial) -> str:
    listing = trial.spawn([RUNNER, "runs", "--limit", "1", "--json"])
    listing.finish()
    return str(json.loads(listing.log.read_text())[0]["id"])


def start_up(_: Contender, trial: Trial) -> Readings:
    """On a plan of ten chains, beside its daemon."""
    plans.write_project(trial, [plans.step_chain(), *plans.scheduled(distant_schedules(9))])
    daemon = trial.start([RUNNER])
    yield Figure("Daemon ready on a new store, s"), time.time() - daemon.started_at
    warm_up(trial)
    run = last_run(trial)
    for command in _COMMANDS:
        seconds = trial.spawn([RUNNER, *command.replace("RUN", run).split()]).finish()
        yield Figure(f"`runner {command}`, s"), seconds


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


WORKLOADS = [Workload("start-up", start_up), Workload("forecast", forecast)]
