"""One node that takes requests and several workers, on a PostgreSQL with fsync on."""

import contextlib
import sys
from functools import partial
from importlib.util import find_spec

import psutil

from benchmarks import plans
from benchmarks.contenders import Contender, UnavailableError
from benchmarks.figures import Ahead, Figure, Readings, Workload
from benchmarks.job import Job
from benchmarks.trial import ROOT, Trial
from benchmarks.workloads import growth
from benchmarks.workloads.posting import (
    median_latency,
    runs_a_second,
    seconds_until,
    step_cost,
    warm_up,
)

sys.path.append(str(ROOT / "tests"))  # for the tests' way of starting a PostgreSQL


def _start_postgres(trial: Trial) -> tuple[str, psutil.Process]:
    """The URL of a new database, and the server."""
    from support.postgres import Postgres, find_binaries

    if not find_spec("pgqueuer"):
        raise UnavailableError("it needs `pip install --editable '.[postgres]'`")
    if not (binaries := find_binaries()):
        raise UnavailableError("PostgreSQL's initdb is not installed")
    server = trial.cleanup.enter_context(contextlib.closing(Postgres(binaries, durable=True)))
    server.execute("ALTER SYSTEM SET max_connections = 300")  # DBOS pools 20 in each process
    server.stop()
    server.start()
    return str(server.new_database()), psutil.Process(server.pid)


def _cpu_seconds(server: psutil.Process) -> float:
    """With its backends, also those that have ended."""
    seconds = sum(server.cpu_times()[:4])
    for backend in server.children():
        with contextlib.suppress(psutil.NoSuchProcess):
            seconds += sum(backend.cpu_times()[:2])
    return seconds


def cluster(workers: int, contender: Contender, trial: Trial) -> Readings:
    url, server = _start_postgres(trial)
    job = Job(trial.port, postgres=url, workers=workers)
    contender.start(trial, job)
    for _ in range(workers):
        contender.start(trial, job._replace(role="worker"))
    warm_up(trial, 8 * workers)
    runs = trial.scaled(2000)
    label = f"PostgreSQL, {workers} worker{'s' * (workers > 1)}"
    latency = Figure(f"{label}: POST to process started, median ms", Ahead(2))
    yield latency, median_latency(trial, trial.scaled(50))
    rate = Figure(f"{label}: {runs:,} POSTs, runs a second", Ahead(2), more_is_better=True)
    cpu_before = _cpu_seconds(server)
    yield rate, runs_a_second(trial, runs)
    cost = Figure(f"{label}: the database's CPU, ms a run")
    yield cost, 1000 * (_cpu_seconds(server) - cpu_before) / runs


def serial(contender: Contender, trial: Trial) -> Readings:
    job = Job(trial.port, "serial", trial.scaled(300), postgres=_start_postgres(trial)[0])
    contender.start(trial, job)
    contender.start(trial, job._replace(role="worker"))
    warm_up(trial)
    yield Figure("A serial step on a cluster with one worker, ms", Ahead(2)), step_cost(trial, job)


def _on_two_workers(shape: growth.Shape, trial: Trial, size: int) -> float:
    url, _ = _start_postgres(trial)
    plans.prepare_cluster(trial, [plans.step_chain(), *shape(size)], url)
    for arguments in ([], ["worker"], ["worker"]):
        trial.start([plans.RUNNER, *arguments])
    warm_up(trial, 16)
    return seconds_until(trial, "/chain", range(size))


SERIAL = Workload("cluster-serial", serial, ("runner", "dbos"))
WORKLOADS = [
    Workload(f"cluster-{workers}", partial(cluster, workers), ("runner", "dbos"))
    for workers in (1, 2, 4)
]
GROWTH = [
    growth.at_two_sizes(
        f"cluster-{name}", f"PostgreSQL: {label}", unit, partial(_on_two_workers, shape)
    )
    for name, label, unit, shape in (
        ("long-chain", "serial chain", "a step", growth.serial),
        ("fan-in", "fan-in", "a step", growth.fan_in),
        ("parallel", "parallel iterable", "an item", partial(growth.iterable, "parallel")),
    )
]
