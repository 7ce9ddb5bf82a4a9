"""Finding a chain, a monitor or a run by what an operator types."""

from collections.abc import Callable

from runner.admin.context import Context
from runner.engine.definitions import item_chain_id
from runner.expressions.values import Json
from runner.plan.model import Chain, Project
from runner.plan.problems import unknown
from runner.sdk.errors import InvalidError, NotFoundError
from runner.store.db.connect import Connection
from runner.store.queries import chain_status, history
from runner.store.queries.runs import RunRow

_MAX_FITTING = 4


def find_chain(project: Project, chain_id: str) -> Chain:
    if chain_id in project.switched_off:
        raise NotFoundError(f"chain {chain_id!r} is disabled, or in a namespace that is left out")
    if chain_id not in project.chains:
        is_empty = not (project.chains or any(file.exists() for file in project.files))
        hint = "there is no plan.yaml or plan.json here" if is_empty else ""
        raise NotFoundError(unknown("chain", chain_id, project.chains, hint))
    return project.chains[chain_id]


def find_monitor(project: Project, monitor_id: str) -> Json:
    """Return a monitor's settings."""
    if monitor_id not in project.monitors:
        raise NotFoundError(unknown("monitor", monitor_id, project.monitors))
    return project.monitors[monitor_id]


def visible_chains(connection: Connection, context: Context) -> list[str] | None:
    """Return each value of a run's `chain` that the actor may see, or None if it may see any."""
    if context.actor.chains is None:
        return None
    chains = context.project.chains
    loops = (item_chain_id(name, loop) for name in chains for loop in chains[name].item_chains)
    return list(filter(context.may_see, {*chains, *loops, *chain_status.all_ids(connection)}))


async def find_visible_run(context: Context, prefix: str) -> RunRow:
    """Return a run as `find_run` does, from among those that the actor may see."""
    return await context.store.read(lambda c: find_run(c, prefix, context.may_see))


def find_run(
    connection: Connection, prefix: str, may_see: Callable[[str], bool] = lambda _: True
) -> RunRow:
    """Return a run by its id, or by enough of the id's start to tell it from the others."""
    start = prefix.lower()
    is_id = start.isalnum() and start.isascii()
    found = history.with_id_prefix(connection, start, limit=_MAX_FITTING) if is_id else []
    is_cut, found = len(found) == _MAX_FITTING, [row for row in found if may_see(row.chain)]
    if is_cut or len(found) > 1:
        some = ", ".join(f"{row.id} ({row.chain})" for row in found)
        such_as = f", such as {some}" if some else ""
        raise InvalidError(f"{prefix!r} fits several runs{such_as}: give more of the id")
    if not found:
        is_chain = may_see(prefix) and prefix in chain_status.all_ids(connection)
        hint = f": that is a chain, and `runner runs {prefix}` lists its runs" if is_chain else ""
        raise NotFoundError(f"no run has an id that starts with {prefix!r}{hint}")
    return found[0]
