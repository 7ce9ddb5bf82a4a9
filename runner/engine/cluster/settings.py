"""What a cluster reads from `general`."""

from runner.plan.model import DEFAULT_GROUP, Config
from runner.timing.durations import parse_duration

_SHORTEST_NODE_TIMEOUT = 1.0
_BEATS_PER_TIMEOUT = 5


def node_timeout(config: Config) -> float:
    """How long a node may be silent before the others take over its work."""
    return max(_SHORTEST_NODE_TIMEOUT, parse_duration(config.general.get("node_timeout", "15s")))


def beat_interval(config: Config) -> float:
    return node_timeout(config) / _BEATS_PER_TIMEOUT


def daemon_groups(config: Config) -> list[str]:
    return list(config.general.get("worker_groups", [DEFAULT_GROUP]))
