"""Every workload, in the groups that the command line offers."""

from benchmarks.workloads import cluster, commands, growth, monitors, side_by_side, sources, volume

GROUPS = {
    "peers": side_by_side.WORKLOADS,
    "commands": commands.WORKLOADS,
    "growth": growth.WORKLOADS,
    "volume": [*volume.WORKLOADS, *monitors.WORKLOADS],
    "sources": sources.WORKLOADS,
    "cluster": cluster.WORKLOADS,
    "cluster-growth": cluster.GROWTH,
}
DEFAULT_GROUPS = ("peers", "commands")
