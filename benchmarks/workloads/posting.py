"""Ways to drive a contender that is listening, shared by the workloads."""

import statistics
import time
from collections.abc import Iterable

from benchmarks.job import CONCURRENCY, Job
from benchmarks.marks import TrialError
from benchmarks.trial import Trial


def seconds_until(trial: Trial, path: str, tags: Iterable[object]) -> float:
    """From sending one POST until the last of these steps has run."""
    with trial.client() as client:
        began = client.post(path, ["first"])
    return max(trial.marks.wait(tags)) - began


def step_cost(trial: Trial, job: Job) -> float:
    """Milliseconds for each step of the job's chain."""
    seconds = seconds_until(trial, "/chain", range(job.steps))
    times = trial.marks.wait(range(job.steps))
    if job.shape == "serial" and times != sorted(times):
        raise TrialError("the steps ran out of order")
    return 1000 * seconds / job.steps


def warm_up(trial: Trial, steps: int = 8) -> None:
    """Keeps lazy imports and first connections out of the figures."""
    tags = [f"warm-{number}" for number in range(steps)]
    trial.write_tags(tags)
    with trial.client() as client:
        client.post("/step", tags)
    trial.marks.wait(tags)
    time.sleep(0.1)


def runs_a_second(trial: Trial, runs: int) -> float:
    with trial.client(CONCURRENCY) as client:
        began = client.post("/step", range(runs))
    return runs / (max(trial.marks.wait(range(runs))) - began)


def median_latency(trial: Trial, requests: int) -> float:
    """Milliseconds from sending a POST to an idle contender until its step has run."""
    latencies = []
    with trial.client() as client:
        for number in range(requests):
            tags = [f"alone-{number}"]
            began = client.post("/step", tags)
            latencies.append(trial.marks.wait(tags)[0] - began)
            # Long enough to record that run's end, and uneven so as not to keep step with a poll.
            time.sleep(min(0.01 + 2 * latencies[-1], 0.3) + number % 10 * 0.001)
    return 1000 * statistics.median(latencies)
