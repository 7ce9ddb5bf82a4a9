"""Asking daemons and workers to restart, and following them."""

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import partial

from runner.admin.audit import audited
from runner.admin.context import Context
from runner.engine.unit_of_work import UnitOfWork
from runner.keeper.process_tree import start_time
from runner.sdk.errors import ConflictError, NotFoundError
from runner.store.queries import nodes, restarts
from runner.store.queries.nodes import NodeRow
from runner.store.queries.restarts import Progress

_POLL_SECONDS = 0.05
_ANSWER_TIMEOUT = 30.0
_START_TIMEOUT = 300.0


async def nodes_to_restart(
    context: Context, node_ids: Sequence[str], *, everywhere: bool
) -> list[NodeRow]:
    """Return the daemons and workers with these ids. With none, those of this machine."""
    living = await context.living(await context.store.read(nodes.read_all))
    serving = {one.id: one for one in living if one.role != "one-shot" and one.state == "serving"}
    if missing := [node_id for node_id in node_ids if node_id not in serving]:
        raise NotFoundError(f"no daemon or worker {missing[0]} is serving: see `runner nodes`")
    if node_ids:
        return [serving[node_id] for node_id in dict.fromkeys(node_ids)]
    is_wanted = everywhere or context.store.file
    if found := [one for one in serving.values() if is_wanted or one.host == context.node.host]:
        return found
    if not serving and any(one.role != "one-shot" for one in living):
        raise ConflictError("the daemon is stopping: start a new one")
    hint = " on this machine: name a node, or pass --all" if serving else ""
    raise ConflictError(f"no daemon is running{hint}")


async def restart(context: Context, node: NodeRow, on_wait: Callable[[str], None]) -> NodeRow:
    """Restart a node, and return it as it is afterwards. `on_wait` hears what holds it up."""

    def ask(uow: UnitOfWork) -> None:
        restarts.save(uow.tx, node.id, Progress("asked"))
        uow.effects.wakes_peers = True

    async def give_up(reason: str) -> ConflictError:
        await context.transact(lambda uow: restarts.delete(uow.tx, node.id))
        return ConflictError(f"{node.role} {node.id} {reason}")

    # Its pid means nothing here if it is on another machine, or in another container.
    is_visible = node.host == context.node.host and start_time(node.pid) is not None
    await context.transact(audited(context, ask, "restart", note=f"{node.role} on {node.host}"))
    last, since = Progress("asked"), time.monotonic()
    while progress := await context.store.read(partial(restarts.read, node_id=node.id)):
        if progress != last:
            last, since = progress, time.monotonic()
            if progress.stage == "waiting":
                on_wait(progress.detail)
        waited = time.monotonic() - since
        if progress.stage == "failed":
            raise await give_up(f"goes on as it was, because {progress.detail}")
        if progress.stage == "asked" and waited > _ANSWER_TIMEOUT:
            raise await give_up("does not answer. Its release may be too old to restart")
        is_gone = is_visible and start_time(node.pid) is None
        if is_gone or (progress.stage != "waiting" and waited > _START_TIMEOUT):
            raise await give_up("has not come back: see its log")
        await asyncio.sleep(_POLL_SECONDS)
    for one in reversed(await context.store.read(nodes.read_all)):
        if (one.host, one.pid) == (node.host, node.pid):
            return one
    raise ConflictError(f"{node.role} {node.id} has stopped")
