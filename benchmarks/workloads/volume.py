"""Very many runs, and very much output."""

import os
import statistics
import time
from collections.abc import Callable

from benchmarks import plans
from benchmarks.contenders import Contender
from benchmarks.figures import Figure, Readings, Workload
from benchmarks.job import CONCURRENCY, step_script
from benchmarks.load import Client
from benchmarks.marks import TrialError
from benchmarks.plans import RUNNER
from benchmarks.trial import Trial
from benchmarks.workloads.commands import last_run
from benchmarks.workloads.growth import FLAT
from benchmarks.workloads.posting import seconds_until


def _rate(client: Client, path: str, tags: range) -> float:
    began = client.post(path, tags)
    return len(tags) / (time.time() - began)


def _write_gated_plan(trial: Trial, backlog: int) -> Callable[[], None]:
    """A chain whose first runs hold every slot. Returns what releases them."""
    os.mkfifo(trial.folder / "gate")
    gate = os.open(trial.folder / "gate", os.O_RDWR)
    trial.cleanup.callback(os.close, gate)
    process = plans.shell(0, f"test -e open || head -c 1 gate; {step_script('@GV(n)')}")
    limits = {"max_concurrent_runs": CONCURRENCY, "max_queued_runs": backlog}
    plans.write_project(trial, [{**plans.served("step", [process]), **limits}])

    def release() -> None:
        (trial.folder / "open").touch()
        os.write(gate, b"\n" * CONCURRENCY)

    return release


def drain(_: Contender, trial: Trial) -> Readings:
    runs = trial.scaled(10_000)
    release = _write_gated_plan(trial, runs)
    trial.start([RUNNER])
    with trial.client(CONCURRENCY) as client:
        client.post("/step", range(runs))
    began = time.time()
    release()
    seconds = max(trial.marks.wait(range(runs))) - began
    yield Figure(f"Draining a backlog of {runs:,}, runs a second"), runs / seconds


def backlog(_: Contender, trial: Trial) -> Readings:
    tenth = trial.scaled(10_000)
    _write_gated_plan(trial, 10 * tenth)
    daemon = trial.start([RUNNER])
    with trial.client(CONCURRENCY) as client:
        rates = [_rate(client, "/step", range(n * tenth, (n + 1) * tenth)) for n in range(10)]
    label = f"Accepting a backlog of {10 * tenth:,}"
    yield Figure(f"{label}, POSTs a second"), statistics.harmonic_mean(rates)
    yield Figure(f"{label}, cost of the last tenth over the first", FLAT), rates[0] / rates[-1]
    yield Figure(f"{label}, resident MB with the commands that hold the slots"), daemon.megabytes()


def memory(_: Contender, trial: Trial) -> Readings:
    """Nothing is spawned. With `wait`, each 200 says that its run has succeeded."""
    tenth = trial.scaled(10_000)
    process = {"id": "nothing", "exec": {"id": "iterable", "objects": []}}
    chain = plans.served("step", [process], wait=True, max_concurrent_runs=CONCURRENCY)
    plans.write_project(trial, [chain])
    daemon = trial.start([RUNNER])
    with trial.client(CONCURRENCY) as client:
        client.post("/step", range(tenth))
        early = daemon.megabytes()
        rate = _rate(client, "/step", range(9 * tenth))
    late, label = daemon.megabytes(), f"{10 * tenth:,} runs that spawn nothing"
    yield Figure(f"{label}, runs a second"), rate
    yield Figure(f"{label}, resident MB"), late
    yield Figure(f"{label}, memory at the end over that after a tenth", FLAT), late / early
    for command in ("runs", "chains"):
        yield (
            Figure(f"{label}, then `runner {command}`, s"),
            trial.spawn([RUNNER, command]).finish(),
        )


def output(_: Contender, trial: Trial) -> Readings:
    megabytes = trial.scaled(100)
    size = megabytes * 10**6
    writer = plans.shell("write", f"yes {'x' * 79} | head -c {size}")
    plans.write_project(trial, [plans.served("chain", plans.in_series([writer, plans.step(0)]))])
    daemon = trial.start([RUNNER])
    label = f"{megabytes} MB of output"
    yield Figure(f"{label}, s to the next step"), seconds_until(trial, "/chain", [0])
    yield Figure(f"{label}, peak resident MB"), daemon.megabytes(peak=True)
    logs = trial.spawn([RUNNER, "logs", last_run(trial)])
    yield Figure(f"{label}, `runner logs`, s"), logs.finish()
    if (printed := logs.log.stat().st_size) < size:
        raise TrialError(f"only {printed:,} bytes were kept")


WORKLOADS = [
    Workload("drain", drain),
    Workload("backlog", backlog),
    Workload("memory", memory),
    Workload("output", output),
]
