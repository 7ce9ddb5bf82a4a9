"""What one wide chain does to the others."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.contenders import Contender
from benchmarks.figures import Figure, Readings, Under, Workload
from benchmarks.job import Job
from benchmarks.trial import Trial
from benchmarks.workloads.posting import seconds_until, warm_up


def beside_a_fan_out(contender: Contender, trial: Trial) -> Readings:
    """Runs of another chain, one at a time, from the fan-out's request until its last step."""
    steps, waits = trial.scaled(5000), []
    contender.start(trial, Job(trial.port, "fan-out", steps))
    warm_up(trial)
    with ThreadPoolExecutor(1) as pool, trial.client() as client:
        fan_out = pool.submit(seconds_until, trial, "/chain", range(steps))
        while not (waits and fan_out.done()):
            time.sleep(0.05)
            tags = [f"other-{len(waits)}"]
            began = client.post("/step", tags)
            waits.append(1000 * (trial.marks.wait(tags)[0] - began))
        fan_out.result()
    label = f"Another chain's run during a fan-out of {steps:,}"
    yield Figure(f"{label}, median wait, ms", Under(100)), statistics.median(waits)
    yield Figure(f"{label}, longest wait, ms", Under(100)), max(waits)


BESIDE = Workload("fairness", beside_a_fan_out)
