"""One node that takes requests and several workers, on a PostgreSQL with fsync on."""

import contextlib
import sys
from functools import partial
from importlib.util import find_spec

from benchmarks.contenders import Contender, UnavailableError
from benchmarks.figures import Ahead, Figure, Readings, Workload
from benchmarks.job import Job
from benchmarks.trial import ROOT, Trial
from benchmarks.workloads.posting import median_latency, runs_a_second, warm_up

sys.path.append(str(ROOT / "tests"))  # for the tests' way of starting a PostgreSQL


def _start_postgres(trial: Trial) -> str:
    from support.postgres import Postgres, find_binaries

    if not find_spec("pgqueuer"):
        raise UnavailableError("it needs `pip install --editable '.[postgres]'`")
    if not (binaries := find_binaries()):
        raise UnavailableError("PostgreSQL's initdb is not installed")
    server = trial.cleanup.enter_context(contextlib.closing(Postgres(binaries, durable=True)))
    server.execute("ALTER SYSTEM SET max_connections = 300")  # DBOS pools 20 in each process
    server.stop()
    server.start()
    return str(server.new_database())


def cluster(workers: int, contender: Contender, trial: Trial) -> Readings:
    job = Job(trial.port, postgres=_start_postgres(trial), workers=workers)
    contender.start(trial, job)
    for _ in range(workers):
        contender.start(trial, job._replace(role="worker"))
    warm_up(trial, 8 * workers)
    runs = trial.scaled(2000)
    label = f"PostgreSQL, {workers} worker{'s' * (workers > 1)}"
    latency = Figure(f"{label}: POST to process started, median ms", Ahead(2))
    yield latency, median_latency(trial, trial.scaled(50))
    rate = Figure(f"{label}: {runs:,} POSTs, runs a second", Ahead(2), more_is_better=True)
    yield rate, runs_a_second(trial, runs)


WORKLOADS = [
    Workload(f"cluster-{workers}", partial(cluster, workers), ("runner", "dbos"))
    for workers in (1, 2, 4)
]
