"""Every workload, in the groups that the command line offers. Each group prints one table."""

from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.figures import Workload
from benchmarks.workloads import (
    cluster,
    commands,
    constructs,
    fairness,
    growth,
    interfaces,
    monitors,
    python_steps,
    schedules,
    side_by_side,
    sources,
    volume,
    watching,
)


class Group(NamedTuple):
    title: str
    workloads: Sequence[Workload]
    is_side_by_side: bool = False


GROUPS = {
    "peers": Group("Against the peers", [*side_by_side.WORKLOADS, schedules.DUE], True),
    "slow-disk": Group("With 5 ms added to each fsync", side_by_side.ON_A_SLOW_DISK, True),
    "wide": Group(
        "Beyond the shell step",
        [
            *python_steps.WORKLOADS,
            commands.COMMON,
            cluster.SERIAL,
            schedules.READY,
            fairness.BESIDE,
            watching.FIRST_START,
        ],
    ),
    "quiet": Group("With little to do", [*side_by_side.SINGLE_RUNS, schedules.IDLE], True),
    "growth": Group("Growth", [*growth.WORKLOADS, commands.FORECAST]),
    "constructs": Group("Loops, calls, pools and joins", constructs.WORKLOADS),
    "operating": Group("Commands and requests", interfaces.WORKLOADS),
    "volume": Group("Volume", [*volume.WORKLOADS, *monitors.WORKLOADS]),
    "sources": Group("Sources", sources.WORKLOADS),
    "cluster": Group("A cluster", cluster.WORKLOADS, True),
    "cluster-growth": Group("Growth on a cluster", cluster.GROWTH),
}
DEFAULT_GROUPS = ("peers", "slow-disk", "wide")
