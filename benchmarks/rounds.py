"""Running workloads so that a drift in the machine's speed falls on all contenders alike."""

import statistics
import sys
import time
from collections.abc import Collection
from dataclasses import dataclass, field

from benchmarks.contenders import CONTENDERS, UnavailableError
from benchmarks.figures import Figure, Workload
from benchmarks.marks import TrialError
from benchmarks.trial import new_trial


@dataclass
class Row:
    workload: Workload
    figure: Figure
    samples: dict[str, list[float]] = field(default_factory=dict)

    @property
    def medians(self) -> dict[str, float]:
        return {name: statistics.median(values) for name, values in self.samples.items()}

    @property
    def is_met(self) -> bool | None:
        target = self.figure.target
        return target.is_met(self.figure, self.medians) if target else None


@dataclass
class Results:
    rounds: int
    scale: float
    fsync_delay: float
    machine: dict[str, str]
    versions: dict[str, str] = field(default_factory=dict)
    """Of the contenders that take part."""
    rows: dict[Figure, Row] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def enter(results: Results, names: Collection[str]) -> None:
    for name, contender in CONTENDERS.items():
        try:
            if name in names:
                results.versions[name] = contender.prepare()
        except UnavailableError as error:
            results.skipped.append(f"{name}: {error}")


def run(results: Results, workload: Workload) -> None:
    """Each round runs every contender once, and starts with the next one."""
    names = [name for name in workload.contenders if name in results.versions]
    for number in range(results.rounds if names else 0):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            what, began = f"{workload.name}, round {number + 1}, {name}", time.monotonic()
            try:
                with new_trial(results.scale) as trial:
                    readings = list(workload.measure(CONTENDERS[name], trial))
            except UnavailableError as error:
                results.skipped.append(f"{workload.name}: {error}")
                return
            except (TrialError, OSError) as error:
                results.failures.append(f"{what}: {error}")
                print(results.failures[-1], file=sys.stderr)
                continue
            for figure, value in readings:
                row = results.rows.setdefault(figure, Row(workload, figure))
                row.samples.setdefault(name, []).append(value)
            values = ", ".join(f"{value:.4g}" for _, value in readings)
            print(f"{what}: {values} ({time.monotonic() - began:.0f} s)", file=sys.stderr)
