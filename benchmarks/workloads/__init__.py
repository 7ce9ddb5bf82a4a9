"""Every workload, in the groups that the command line offers."""

from benchmarks.workloads import side_by_side

GROUPS = {"peers": side_by_side.WORKLOADS}
DEFAULT_GROUPS = ("peers",)
