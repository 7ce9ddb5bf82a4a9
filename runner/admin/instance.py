"""This runner and the others on its store."""

import json
import time
from dataclasses import dataclass
from functools import partial

from runner import __version__
from runner.admin.context import Context
from runner.sdk.api import IsoTime
from runner.store.queries import nodes, statistics
from runner.timing.instants import iso_millis


@dataclass
class NodeInfo:
    """A daemon, a worker or a one-shot run that works on the store."""

    id: str
    role: str
    state: str
    host: str
    pid: int
    version: str
    groups: list[str]
    running: int
    started_at: IsoTime


@dataclass
class GroupInfo:
    """A worker group with the number of its live workers and of its waiting attempts."""

    name: str
    workers: int
    queued: int


@dataclass
class InstanceInfo:
    """This process and the project that it has loaded."""

    version: str
    node: str
    host: str
    started_at: IsoTime
    uptime_seconds: float
    store: str
    cluster: bool
    timezone: str
    chains: int
    monitors: int
    warnings: list[str]


async def list_nodes(context: Context) -> list[NodeInfo]:
    """Return the nodes on the store, oldest first."""
    listed = await context.store.read(nodes.read_all)
    living = {node.id for node in await context.living(listed)}
    running = await context.store.read(statistics.running_by_node)
    return [
        NodeInfo(
            id=node.id,
            role=node.role,
            state=node.state if node.id in living else "dead",
            host=node.host,
            pid=node.pid,
            version=node.version,
            groups=json.loads(node.groups),
            running=running.get(node.id, 0),
            started_at=iso_millis(node.started_at),
        )
        for node in listed
    ]


async def serving_nodes(context: Context) -> list[NodeInfo]:
    return [node for node in await list_nodes(context) if node.state == "serving"]


async def list_groups(context: Context) -> list[GroupInfo]:
    """Return the worker groups. Outside a cluster, the daemon serves them all."""
    queued = await context.store.read(partial(statistics.queued_by_group, now=context.store.now()))
    serving = [node for node in await serving_nodes(context) if node.role != "one-shot"]
    planned = {
        p.worker_group
        for chain in context.project.chains.values()
        for p in chain.processes.values()
    }
    is_cluster = context.store.file is None
    return [
        GroupInfo(
            name=name,
            workers=sum(not is_cluster or name in node.groups for node in serving),
            queued=queued.get(name, 0),
        )
        for name in sorted(planned.union(queued, *(node.groups for node in serving)))
    ]


async def has_daemon(context: Context) -> bool:
    return any(node.role == "daemon" for node in await serving_nodes(context))


def describe_instance(context: Context) -> InstanceInfo:
    project, node = context.project, context.node
    return InstanceInfo(
        version=__version__,
        node=node.id,
        host=node.host,
        started_at=iso_millis(node.started_at),
        uptime_seconds=round(time.time() - node.started_at, 3),
        store=project.secrets.mask(context.store.name),
        cluster=context.store.file is None,
        timezone=str(project.zone),
        chains=len(project.chains) - len(project.monitors),
        monitors=len(project.monitors),
        warnings=[project.secrets.mask(str(warning)) for warning in project.warnings],
    )
