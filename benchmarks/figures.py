"""What a workload yields: figures, each with the target that runner is held to."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from benchmarks.contenders import CONTENDERS, Contender
from benchmarks.trial import Trial

Medians = Mapping[str, float]
"""By contender."""
REFERENCE = "reference"
"""Stands among the contenders for the other measurement that a figure is compared with."""


class Target(Protocol):
    def is_met(self, figure: "Figure", medians: Medians) -> bool | None:
        """None if a contender that it depends on has no figure."""


@dataclass(frozen=True)
class Figure:
    label: str
    target: Target | None = None
    further_target: Target | None = None
    more_is_better: bool = False
    reference: str = ""
    """What it is compared with, if not the peers."""

    def lead(self, medians: Medians, others: Sequence[str] = ()) -> float | None:
        """How many times better runner is than the best of these, by default its rivals."""
        peers = [name for name, one in CONTENDERS.items() if one.is_durable_peer]
        others = others or ([REFERENCE] if self.reference else peers)
        values = [medians[name] for name in others if name in medians]
        if "runner" not in medians or not values or min(medians["runner"], *values) <= 0:
            return None
        own = medians["runner"]
        return own / max(values) if self.more_is_better else min(values) / own


@dataclass(frozen=True)
class Ahead:
    """At least so many times better than the reference, or the best durable peer."""

    times: float

    def __str__(self) -> str:
        return f"{self.times:g}x"

    def is_met(self, figure: Figure, medians: Medians) -> bool | None:
        lead = figure.lead(medians)
        return None if lead is None else lead >= self.times


@dataclass(frozen=True)
class Within:
    """At most so many times worse than the reference, or than one contender."""

    times: float
    contender: str = REFERENCE

    def __str__(self) -> str:
        if self.contender == REFERENCE:
            return f"within {self.times:g}x"
        title = CONTENDERS[self.contender].title
        return f"level with {title}" if self.times == 1 else f"within {self.times:g}x of {title}"

    def is_met(self, figure: Figure, medians: Medians) -> bool | None:
        lead = figure.lead(medians, [self.contender])
        return None if lead is None else lead * self.times >= 1


@dataclass(frozen=True)
class Under:
    limit: float

    def __str__(self) -> str:
        return f"under {self.limit:,g}"

    def is_met(self, figure: Figure, medians: Medians) -> bool | None:
        return medians["runner"] < self.limit if "runner" in medians else None


@dataclass(frozen=True)
class AtLeast:
    limit: float

    def __str__(self) -> str:
        return f"at least {self.limit:,g}"

    def is_met(self, figure: Figure, medians: Medians) -> bool | None:
        return medians["runner"] >= self.limit if "runner" in medians else None


Readings = Iterator[tuple[Figure, float] | tuple[Figure, float, float]]
"""Each figure with its value, and then that of its reference if it has one."""


@dataclass(frozen=True)
class Workload:
    name: str
    measure: Callable[[Contender, Trial], Readings]
    contenders: Sequence[str] = ("runner",)
    fsync_delay: float = 0


def percentile(values: Sequence[float], percent: int) -> float:
    """By nearest rank."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]
