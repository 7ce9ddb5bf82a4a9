"""This runner and the others on its store."""

import json
import time

from sqlalchemy import Connection, func, select

from runner import __version__
from runner.admin.context import Context
from runner.admin.history import moment
from runner.expressions.values import Json
from runner.store import tables
from runner.store.queries import attempts, nodes


async def list_nodes(context: Context) -> list[dict[str, Json]]:
    def running_by_node(connection: Connection) -> dict[str, int]:
        node = tables.attempts.c.node
        query = select(node, func.count()).where(*attempts.is_unfinished("running")).group_by(node)
        return dict(connection.execute(query).all())

    listed = await context.store.read(nodes.read_all)
    living = {node.id for node in await context.living(listed)}
    running = await context.store.read(running_by_node)
    return [
        {
            "id": node.id,
            "role": node.role,
            "state": node.state if node.id in living else "dead",
            "host": node.host,
            "pid": node.pid,
            "version": node.version,
            "groups": json.loads(node.groups),
            "running": running.get(node.id, 0),
            "started_at": moment(node.started_at),
        }
        for node in listed
    ]


async def list_groups(context: Context) -> list[dict[str, Json]]:
    """Each worker group with its live workers and its waiting attempts. One machine serves all."""

    def queued_by_group(connection: Connection) -> dict[str, int]:
        group = tables.attempts.c.worker_group
        query = (
            select(group, func.count())
            .where(*attempts.is_unfinished("queued"), tables.attempts.c.started_at.is_(None))
            .group_by(group)
        )
        return dict(connection.execute(query).all())

    queued = await context.store.read(queued_by_group)
    serving = [
        n for n in await list_nodes(context) if n["state"] == "serving" and n["role"] != "one-shot"
    ]
    planned = {
        p.worker_group
        for chain in context.project.chains.values()
        for p in chain.processes.values()
    }
    is_cluster = context.store.file is None
    return [
        {
            "name": name,
            "workers": sum(not is_cluster or name in node["groups"] for node in serving),
            "queued": queued.get(name, 0),
        }
        for name in sorted(planned.union(queued, *(node["groups"] for node in serving)))
    ]


async def has_daemon(context: Context) -> bool:
    return any(n["role"] == "daemon" and n["state"] == "serving" for n in await list_nodes(context))


def describe_instance(context: Context) -> dict[str, Json]:
    project, node = context.project, context.node
    return {
        "version": __version__,
        "node": node.id,
        "host": node.host,
        "started_at": moment(node.started_at),
        "uptime_seconds": round(time.time() - node.started_at, 3),
        "store": project.secrets.mask(context.store.name),
        "cluster": context.store.file is None,
        "timezone": str(project.zone),
        "chains": len(project.chains) - len(project.monitors),
        "monitors": len(project.monitors),
        "warnings": [project.secrets.mask(str(warning)) for warning in project.warnings],
    }
