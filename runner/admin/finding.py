"""From what an operator types to a chain or a run."""

from sqlalchemy import Connection

from runner.plan.model import Chain, Project
from runner.plan.problems import unknown
from runner.sdk.errors import InvalidError, NotFoundError
from runner.store import tables
from runner.store.db.statements import fetch
from runner.store.queries.runs import RunRow, select_runs


def find_chain(project: Project, chain_id: str) -> Chain:
    if chain_id not in project.chains:
        raise NotFoundError(unknown("chain", chain_id, project.chains))
    return project.chains[chain_id]


def find_run(connection: Connection, prefix: str) -> RunRow:
    """By its id, or by enough of its start to tell it from the others."""
    column, start = tables.runs.c.id, prefix.lower()
    query = select_runs(column >= start, column <= start.ljust(12, "f")).order_by(column).limit(4)
    found = fetch(connection, RunRow, query) if start.isalnum() and start.isascii() else []
    found = [row for row in found if row.id.startswith(start)]
    if not found:
        raise NotFoundError(f"no run has an id that starts with {prefix!r}")
    if len(found) > 1:
        some = ", ".join(f"{row.id} ({row.chain})" for row in found)
        raise InvalidError(f"{prefix!r} fits several runs, such as {some}: give more of the id")
    return found[0]
