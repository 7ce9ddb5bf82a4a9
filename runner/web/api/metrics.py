"""/metrics, for Prometheus. Each scrape reads the store, so every node tells the same."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from starlette.responses import Response

from runner import __version__
from runner.admin import chains, circuits, instance, monitors
from runner.admin.circuits import CircuitInfo
from runner.admin.instance import GroupInfo, NodeInfo
from runner.admin.monitors import MonitorInfo
from runner.expressions.values import Json
from runner.sdk.api import RouteGroup
from runner.store.queries import chain_status, durations, statistics
from runner.store.queries.counters import ChainRow
from runner.threads import in_thread
from runner.web.api.calls import CoreCall

if TYPE_CHECKING:
    from prometheus_client import Metric

METRICS = RouteGroup("Monitoring", "/")

_CIRCUIT_STATES = {"open": 0, "half_open": 1, "closed": 2}
_MONITOR_STATES = {"down": 0, "up": 1}


@METRICS.route(
    "GET /metrics",
    "Metrics in Prometheus's text format",
    access="read",
    is_scoped=True,
    is_long=True,
    media_type="text/plain",
)
async def show_metrics(call: CoreCall) -> Json:
    context, project = call.context, call.context.project
    ids = [name for name in project.chains if name not in project.monitors]
    scrape = _Scrape(
        chains=await context.store.read(lambda connection: chain_status.rows(connection, ids)),
        durations=await context.store.read(partial(durations.read, now=context.store.now())),
        monitors=(await monitors.list_monitors(context)).monitors,
        circuits=await circuits.list_circuits(context),
        nodes=await instance.list_nodes(context),
        groups=await instance.list_groups(context),
        notifications=await context.store.read(statistics.undelivered_notifications),
        started_at=context.node.started_at,
        is_plan_current=not call.services.reload_problems(),
        with_instance=context.actor.chains is None,
    )
    return await in_thread(scrape.respond)


def _metric(
    name: str,
    meaning: str,
    samples: Iterable[tuple[dict[str, str], float | None]],
    kind: str = "gauge",
) -> "Metric":
    """Return a metric with its samples. One whose value is None is left out."""
    from prometheus_client import Metric

    metric = Metric(f"runner_{name}", meaning, kind)
    sample_name = f"{metric.name}_total" if kind == "counter" else metric.name
    for labels, value in samples:
        if value is not None:
            metric.add_sample(sample_name, labels, value)
    return metric


@dataclass(frozen=True, eq=False)
class _Scrape:
    """The figures of one scrape. It is a collector, in prometheus-client's terms."""

    chains: list[ChainRow]
    durations: durations.Durations
    monitors: list[MonitorInfo]
    circuits: list[CircuitInfo]
    nodes: list[NodeInfo]
    groups: list[GroupInfo]
    notifications: int
    started_at: float
    is_plan_current: bool
    with_instance: bool

    def respond(self) -> Response:
        from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest

        registry = CollectorRegistry()
        registry.register(self)
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    def collect(self) -> Iterator["Metric"]:
        if self.with_instance:
            yield from self._of_instance()
        yield from self._of_chains()
        yield from self._of_monitors()
        yield from self._of_circuits()

    def _of_instance(self) -> Iterator["Metric"]:
        yield _metric("info", "The version of this daemon.", [({"version": __version__}, 1)])
        yield _metric("start_time_seconds", "When this daemon started.", [({}, self.started_at)])
        yield _metric("reload_ok", "0 while a reload is refused.", [({}, self.is_plan_current)])
        yield _metric("notifications_pending", "Not delivered yet.", [({}, self.notifications)])
        nodes = Counter((node.role, node.state) for node in self.nodes)
        by_kind = (({"role": role, "state": state}, n) for (role, state), n in nodes.items())
        yield _metric("nodes", "Nodes on the store.", by_kind)
        for key, meaning in ("workers", "Nodes that serve it."), ("queued", "Waiting attempts."):
            yield _metric(
                f"group_{key}", meaning, (({"group": g.name}, getattr(g, key)) for g in self.groups)
            )

    def _of_chains(self) -> Iterator["Metric"]:
        rows = [({"chain": row.id}, row) for row in self.chains]
        states = Counter(chains.state_of(row) for _, row in rows)
        yield _metric(
            "chains", "Chains by state.", (({"state": s}, states[s]) for s in chains.STATES)
        )
        ended = (
            (labels | {"status": status}, count)
            for labels, row in rows
            for status, count in (("success", row.successes), ("failed", row.failures))
        )
        yield _metric("runs", "Runs that succeeded or failed, pruned ones too.", ended, "counter")
        for name, meaning, field in (
            ("runs_running", "Runs under way.", "running"),
            ("runs_queued", "The backlog.", "queued"),
            ("last_success_timestamp_seconds", "When a run last succeeded.", "last_success_at"),
        ):
            yield _metric(name, meaning, ((labels, getattr(row, field)) for labels, row in rows))
        for name, meaning, seconds in (
            ("last_run", "How long the last run took.", self.durations.of_last_run),
            ("last_success", "How long the last success took.", self.durations.of_last_success),
            ("running", "For how long the oldest run has been running.", self.durations.of_running),
        ):
            samples = ((labels, seconds.get(row.id)) for labels, row in rows)
            yield _metric(f"{name}_duration_seconds", meaning, samples)

    def _of_monitors(self) -> Iterator["Metric"]:
        found = [({"monitor": monitor.id}, monitor) for monitor in self.monitors]
        yield _metric(
            "monitor_up",
            "Whether the last check passed. Absent while paused or not checked yet.",
            ((labels, _MONITOR_STATES.get(one.state)) for labels, one in found),
        )
        yield _metric(
            "monitor_uptime_ratio",
            "The share of its checks that passed.",
            ((labels, one.uptime) for labels, one in found),
        )
        yield _metric(
            "monitor_latency_seconds",
            "How long the last check took.",
            ((labels, one.latency_ms and one.latency_ms / 1000) for labels, one in found),
        )

    def _of_circuits(self) -> Iterator["Metric"]:
        found = [({"circuit": circuit.name}, circuit) for circuit in self.circuits]
        yield _metric(
            "circuit_state",
            "0 is open, 1 half open, 2 closed.",
            ((labels, _CIRCUIT_STATES[one.state]) for labels, one in found),
        )
        faults = (
            (labels | {"kind": kind}, getattr(one, f"{kind}_count"))
            for labels, one in found
            for kind in ("failure", "timeout", "overtime")
        )
        yield _metric("circuit_faults", "Faults of a kind in a row.", faults)
