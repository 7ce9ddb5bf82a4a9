"""Running workloads so that a drift in the machine's speed falls on all contenders alike."""

import statistics
import sys
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from benchmarks import machine
from benchmarks.contenders import CONTENDERS, UnavailableError
from benchmarks.figures import REFERENCE, Ahead, Figure, Workload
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
    def verdicts(self) -> dict[str, bool | None]:
        """Whether each target is met. A lead over only some of the peers can only miss one."""
        peers = (name for name in self.workload.contenders if CONTENDERS[name].is_durable_peer)
        lacks_a_peer = not self.figure.reference and not self.samples.keys() >= set(peers)
        verdicts = {}
        for target in filter(None, (self.figure.target, self.figure.further_target)):
            is_met = target.is_met(self.figure, self.medians)
            is_open = is_met and lacks_a_peer and isinstance(target, Ahead)
            verdicts[str(target)] = None if is_open else is_met
        return verdicts


@dataclass
class Results:
    rounds: int
    scale: float
    fsync_delay: float
    machine: dict[str, str]
    versions: dict[str, str] = field(default_factory=dict)
    """Of the contenders that take part."""
    rows: dict[tuple[str, Figure], Row] = field(default_factory=dict)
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
    """Each round runs every contender once, and starts with the next one.

    A failure costs only that contender's figures, and after two it sits out the workload.
    """
    names = [name for name in workload.contenders if name in results.versions]
    failures: Counter[str] = Counter()
    for number in range(results.rounds if names else 0):
        first = number % len(names)
        for name in (name for name in names[first:] + names[:first] if failures[name] < 2):
            what, began = f"{workload.name}, round {number + 1}, {name}", time.monotonic()
            try:
                values = _measure(results, workload, name)
            except UnavailableError as error:
                results.skipped.append(f"{workload.name}: {error}")
                return
            except Exception as error:
                failures[name] += 1
                results.failures.append(f"{what}: {type(error).__name__}: {error}")
                print(results.failures[-1], file=sys.stderr)
            else:
                shown = ", ".join(f"{value:.4g}" for value in values)
                print(f"{what}: {shown} ({time.monotonic() - began:.1f} s)", file=sys.stderr)


def _measure(results: Results, workload: Workload, name: str) -> list[float]:
    """One trial, whose values are added to the results and returned."""
    delay = results.fsync_delay + workload.fsync_delay
    with new_trial(results.scale) as trial:
        measured = workload.measure(CONTENDERS[name], trial)
        readings = machine.with_slow_fsync(delay, lambda: list(measured))
    for figure, *values in readings:
        row = results.rows.setdefault((workload.name, figure), Row(workload, figure))
        for column, value in zip((name, REFERENCE), values, strict=False):
            row.samples.setdefault(column, []).append(value)
    return [value for _, *values in readings for value in values]
