"""When a run will finish: what is left of it, replayed with the durations of recent runs.

An estimate is a list of finishes, one for each replay.
docs/reference/alerts/alerts.md explains the method.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from statistics import median
from typing import NamedTuple

from runner.expressions.conditions import state_tests_in
from runner.plan.model import Chain
from runner.timing.durations import brief

REPLAYS = 20
"""Also how many recent runs are used."""
MIN_HISTORY = 5

_SHARE_THAT_MISSES = 0.9
_OVERRUNS = (0.03, 0.1, 0.3)
"""How much longer, as a share of its time so far, a process may take that has few precedents."""
_END = ""
"""Stands for what a run does after its last process, such as waiting for child runs."""


class Estimate(NamedTuple):
    """When a run may finish."""

    finishes: Sequence[float]
    cause: str
    """What has most to do with that, in one phrase."""

    @property
    def expected(self) -> float:
        return median(self.finishes)

    def misses(self, deadline: float) -> bool:
        return sum(at > deadline for at in self.finishes) >= _SHARE_THAT_MISSES * len(self.finishes)


class Timeline(NamedTuple):
    """When a run started, and when each of its processes ended, as far as they have."""

    started_at: float
    ends: Mapping[str, float]
    ended_at: float | None = None


def certain(at: float, cause: str) -> Estimate:
    return Estimate([at] * REPLAYS, cause)


def latest(estimates: Iterable[Estimate]) -> Estimate:
    """Return when all of these will have finished, with the cause of the one that is last."""
    listed = list(estimates)
    together = zip(*(one.finishes for one in listed), strict=True)
    return Estimate(list(map(max, together)), max(listed, key=lambda one: one.expected).cause)


def after(start: Estimate, chain_id: str, durations: Sequence[float]) -> Estimate:
    """Return the finish of a run that has yet to start."""
    finishes = [at + durations[n % len(durations)] for n, at in enumerate(start.finishes)]
    cause = start.cause.partition("; ")[0]  # the first in a long series, without those between
    if start.expected < math.inf:
        cause += f"; {chain_id} usually takes {brief(median(durations))}"
    return Estimate(finishes, cause)


def of_running(chain: Chain, run: Timeline, history: Sequence[Timeline], now: float) -> Estimate:
    """Return the finish of a run that is under way."""
    before = _predecessors(chain)
    past = [_durations(before, one) for one in history]
    finishes: dict[str, Sequence[float]] = {}
    for name, earlier in before.items():
        if name in run.ends:
            continue
        usual = [one.get(name, 0) for one in past]
        if waited_for := [finishes[one] for one in earlier if one in finishes]:
            starts = map(max, zip(*waited_for, strict=True))
            finishes[name] = [at + usual[n % len(usual)] for n, at in enumerate(starts)]
            continue
        so_far = now - _start(run, earlier)
        left = [one - so_far for one in usual if one > so_far]
        left += [so_far * share for share in _OVERRUNS] if len(left) < len(_OVERRUNS) else ()
        finishes[name] = [now + left[n % len(left)] for n in range(REPLAYS)]
    whole = median((one.ended_at or 0) - one.started_at for one in history)
    started = f"started {brief(now - run.started_at)} ago, and usually takes {brief(whole)}"
    # A process is the cause if it has lost a tenth of the whole. Or else the run began late.
    causes = [(whole / 10, f"{chain.id} {started}"), *_delays(chain.id, before, run, past, now)]
    return Estimate(finishes[_END], max(causes)[1])


def _delays(
    chain_id: str,
    before: Mapping[str, Sequence[str]],
    run: Timeline,
    past: Sequence[Mapping[str, float]],
    now: float,
) -> Iterator[tuple[float, str]]:
    """Yield how much longer than usual each process that has started has taken, and the words."""
    for name, earlier in before.items():
        if name != _END and all(one in run.ends for one in earlier):
            so_far = run.ends.get(name, now) - _start(run, earlier)
            usual = median(one.get(name, 0) for one in past)
            took = f"{'took' if name in run.ends else 'has taken'} {brief(max(so_far, 0))}"
            yield so_far - usual, f"{name} of {chain_id} {took}, and usually takes {brief(usual)}"


def _start(run: Timeline, earlier: Iterable[str]) -> float:
    return max((run.started_at, *(run.ends[one] for one in earlier if one in run.ends)))


def _durations(before: Mapping[str, Sequence[str]], run: Timeline) -> dict[str, float]:
    """A process's time counts from when it could have started, so waits and retries are in it."""
    ends = {**run.ends, _END: run.ended_at or 0}
    return {
        name: max(ends[name] - _start(run, earlier), 0)
        for name, earlier in before.items()
        if name in ends
    }


@lru_cache(maxsize=1024)
def _predecessors(chain: Chain) -> dict[str, Sequence[str]]:
    """Return whom each process waits for, with every process after those."""
    body = [one.id for one in chain.processes.values() if not one.is_final]
    before: dict[str, Sequence[str]] = {_END: list(chain.processes)}
    for process in chain.processes.values():
        tests = (one for one in state_tests_in(process.condition) if one.process in chain.processes)
        named = [one.process for one in tests if one.test not in ("$running", "$stopped")]
        before[process.id] = [*named, *(body if process.is_final else ())]
    try:
        return {name: before[name] for name in TopologicalSorter(before).static_order()}
    except CycleError:  # an `$or` can make one that still runs
        return {**dict.fromkeys(chain.processes, ()), _END: before[_END]}
