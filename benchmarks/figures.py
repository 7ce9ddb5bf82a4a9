"""What a workload yields: figures, each with the target that runner is held to."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from benchmarks.contenders import CONTENDERS, Contender
from benchmarks.trial import Trial

Medians = Mapping[str, float]
"""By contender."""


class Target(Protocol):
    def is_met(self, figure: "Figure", medians: Medians) -> bool | None:
        """None if a contender that it depends on has no figure."""


@dataclass(frozen=True)
class Figure:
    label: str
    target: Target | None = None
    more_is_better: bool = False

    def lead(self, medians: Medians, others: Sequence[str] = ()) -> float | None:
        """How many times better runner is than the best of these, by default the durable peers."""
        others = others or [name for name, one in CONTENDERS.items() if one.is_durable_peer]
        values = [medians[name] for name in others if name in medians]
        if "runner" not in medians or not values or min(medians["runner"], *values) <= 0:
            return None
        own = medians["runner"]
        return own / max(values) if self.more_is_better else min(values) / own


@dataclass(frozen=True)
class Ahead:
    """At least so many times better than the best durable peer."""

    times: float

    def __str__(self) -> str:
        return f"{self.times:g}x"

    def is_met(self, figure: Figure, medians: Medians) -> bool | None:
        lead = figure.lead(medians)
        return None if lead is None else lead >= self.times


@dataclass(frozen=True)
class Near:
    """At most so many times worse than one contender."""

    contender: str
    times: float = 1

    def __str__(self) -> str:
        title = CONTENDERS[self.contender].title
        return f"no worse than {title}" if self.times == 1 else f"within {self.times:g}x of {title}"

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


Readings = Iterator[tuple[Figure, float]]


@dataclass(frozen=True)
class Workload:
    name: str
    measure: Callable[[Contender, Trial], Readings]
    contenders: Sequence[str] = ("runner",)


def percentile(values: Sequence[float], percent: int) -> float:
    """By nearest rank."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]
