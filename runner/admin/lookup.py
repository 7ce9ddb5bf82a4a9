"""Finding a chain, a monitor or a run by what an operator types."""

from runner.expressions.values import Json
from runner.plan.model import Chain, Project
from runner.plan.problems import unknown
from runner.sdk.errors import InvalidError, NotFoundError
from runner.store.db.connect import Connection
from runner.store.queries import history
from runner.store.queries.runs import RunRow


def find_chain(project: Project, chain_id: str) -> Chain:
    if chain_id not in project.chains:
        raise NotFoundError(unknown("chain", chain_id, project.chains))
    return project.chains[chain_id]


def find_monitor(project: Project, monitor_id: str) -> Json:
    """Return a monitor's settings."""
    if monitor_id not in project.monitors:
        raise NotFoundError(unknown("monitor", monitor_id, project.monitors))
    return project.monitors[monitor_id]


def find_run(connection: Connection, prefix: str) -> RunRow:
    """Return a run by its id, or by enough of the id's start to tell it from the others."""
    start = prefix.lower()
    is_id = start.isalnum() and start.isascii()
    found = history.with_id_prefix(connection, start, limit=4) if is_id else []
    if not found:
        raise NotFoundError(f"no run has an id that starts with {prefix!r}")
    if len(found) > 1:
        some = ", ".join(f"{row.id} ({row.chain})" for row in found)
        raise InvalidError(f"{prefix!r} fits several runs, such as {some}: give more of the id")
    return found[0]
