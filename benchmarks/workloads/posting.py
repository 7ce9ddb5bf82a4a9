"""Ways to drive a contender that is listening, shared by the workloads."""

import statistics
import time
from collections.abc import Iterable

from benchmarks.job import CONCURRENCY
from benchmarks.load import Client
from benchmarks.trial import Trial


def seconds_until(trial: Trial, path: str, tags: Iterable[object]) -> float:
    """From sending one POST until the last of these steps has run."""
    with Client(trial.port) as client:
        began = client.post(path, ["first"])
    return max(trial.marks.wait(tags)) - began


def warm_up(trial: Trial, steps: int = 8) -> None:
    """Keeps lazy imports and first connections out of the figures."""
    tags = [f"warm-{number}" for number in range(steps)]
    with Client(trial.port) as client:
        client.post("/step", tags)
    trial.marks.wait(tags)
    time.sleep(0.2)


def runs_a_second(trial: Trial, runs: int) -> float:
    with Client(trial.port, CONCURRENCY) as client:
        began = client.post("/step", range(runs))
    return runs / (max(trial.marks.wait(range(runs))) - began)


def median_latency(trial: Trial, requests: int) -> float:
    """Milliseconds from sending a POST to an idle contender until its step has run."""
    latencies = []
    with Client(trial.port) as client:
        for number in range(requests):
            tags = [f"alone-{number}"]
            began = client.post("/step", tags)
            latencies.append(trial.marks.wait(tags)[0] - began)
            # Long enough to record that run's end, and uneven so as not to keep step with a poll.
            time.sleep(min(0.02 + 3 * latencies[-1], 0.3) + number % 10 * 0.002)
    return 1000 * statistics.median(latencies)
