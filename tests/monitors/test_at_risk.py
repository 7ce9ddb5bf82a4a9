"""The rule of `on_at_risk`, on simulated histories whose outcomes are known.

`pytest -s` prints the figures that docs/performance.md gives.
`RISK_SEED` makes other histories.
"""

import os
import random
from datetime import UTC
from statistics import median, quantiles

import pytest

from runner.app.discovery import discover
from runner.plan.build.chains import build_chain
from runner.rules import estimates
from runner.rules.estimates import REPLAYS, Timeline, certain
from support import chain, shell

DAYS = 150
SHAPES = {
    "one process": [{"A": []}],
    "a series": [{"A": [], "B": ["A"], "C": ["B"], "D": ["C"]}],
    "branches": [{"A": [], "B": ["A"], "C": ["A"], "D": ["A"], "E": ["B", "C", "D"]}],
    "an upstream chain": [{"A": [], "B": ["A"]}, {"C": [], "D": ["C"]}],
}
"""Chains that follow each other, each as its processes with those that they wait for."""


def simulate(shape, spread, choose):
    """Yield each day's runs. The volume varies by day and grows, and now and then a step stalls."""
    usual = {name: choose.uniform(600, 3000) for graph in shape for name in graph}
    for day in range(DAYS):
        volume = choose.lognormvariate(day / 1000, spread / 2)
        runs, start = [], choose.uniform(0, 3000) if choose.random() < 0.05 else 0
        for graph in shape:
            ends = {}
            for name, earlier in graph.items():
                stall = choose.uniform(1.5, 4) if choose.random() < 0.04 else 1
                took = usual[name] * volume * stall * choose.lognormvariate(0, spread)
                ends[name] = max([start, *map(ends.get, earlier)]) + took
            runs.append(Timeline(start, ends, max(ends.values())))
            start = runs[-1].ended_at
        yield runs


def estimate(chains, runs, history, now):
    """What the daemon would make of today at `now`, knowing only what has happened by then."""
    found = certain(now, "")
    for index, (one, run) in enumerate(zip(chains, runs, strict=True)):
        past = [day[index] for day in history]
        if now < run.started_at:
            found = estimates.after(found, one.id, [p.ended_at - p.started_at for p in past])
        elif now < run.ended_at:
            so_far = Timeline(run.started_at, {n: at for n, at in run.ends.items() if at <= now})
            found = estimates.of_running(one, so_far, past, now)
    return found


def warned_at(chains, runs, history, deadline):
    now = 0
    while now < min(deadline, runs[-1].ended_at):
        if estimate(chains, runs, history, now).misses(deadline):
            return now
        now += min(max((deadline - now) / 10, 1), 60)
    return None


@pytest.mark.parametrize("name", SHAPES)
def test_it_warns_of_nine_in_ten_misses_and_of_one_in_twenty_others_at_most(name):
    language, shape = discover().language, SHAPES[name]
    chains = [
        build_chain(
            chain(
                "C",
                *(
                    shell(id, "true", **({"depends_process": on} if on else {}))
                    for id, on in graph.items()
                ),
            ),
            language,
            UTC,
        )
        for graph in shape
    ]
    choose = random.Random(f"{name} {os.environ.get('RISK_SEED', 0)}")
    notices, false_alarms = [], []
    for spread in (0.1, 0.3):
        days = list(simulate(shape, spread, choose))
        deadline = quantiles([runs[-1].ended_at for runs in days], n=5)[-1]
        for today in range(estimates.MIN_HISTORY, DAYS):
            at = warned_at(chains, days[today], days[:today][::-1][:REPLAYS], deadline)
            if days[today][-1].ended_at > deadline:
                notices.append(0 if at is None else deadline - at)
            else:
                false_alarms.append(at is not None)
    print(
        f"\n{name}: {sum(map(bool, notices))} of {len(notices)} misses,",
        f"{sum(notice >= 60 for notice in notices)} a minute ahead,",
        f"median {median(notices) / 60:.0f} min; {sum(false_alarms)} of {len(false_alarms)} others",
    )
    assert sum(map(bool, notices)) >= 0.9 * len(notices)
    assert sum(false_alarms) <= 0.05 * len(false_alarms)
