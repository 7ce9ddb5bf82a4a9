"""Which node of a cluster may run an attempt.

The files of a `same_node` run, or of a run for a file that is not shared, are on one machine: its
home. While no node serves there, its attempts wait, and after a while they fail.
"""

from runner.engine.effects import Claim
from runner.engine.timers import ANY_GROUP
from runner.engine.unit_of_work import UnitOfWork
from runner.plan.model import DEFAULT_GROUP
from runner.store.queries import attempts, cluster
from runner.store.queries.attempts import AttemptRow
from runner.timing.durations import brief

_NODE_TIMEOUTS_AWAY = 20
"""How long an attempt waits for its home: five minutes by default, enough for a reboot."""


def place(uow: UnitOfWork, attempt: AttemptRow) -> str:
    """Pin a queued attempt to the one node that may run it, or free it for its whole group.

    Returns its home if no node serves there, and otherwise "".
    """
    node_id, home = _node_or_home(uow, attempt)
    if home:
        node_id = cluster.node_on(uow.tx, home, attempt.worker_group)
    if node_id != attempt.pinned:
        attempt.pinned = node_id
        attempts.save(uow.tx, attempt)
    return "" if node_id else home


def _node_or_home(uow: UnitOfWork, attempt: AttemptRow) -> tuple[str, str]:
    run, group = uow.run(attempt.run), attempt.worker_group
    is_tied = attempt.started_at is None or attempt.node is not None  # or else it left its node
    if is_tied and run.row.pinned and group in (DEFAULT_GROUP, ANY_GROUP):
        return run.row.pinned, ""
    only_ends = attempt.stop_requested or attempt.completion
    if group == DEFAULT_GROUP and (home := run.inputs.get("host")):
        return "", "" if only_ends else home
    if not run.chain.same_node or attempt.pool == "idle":
        return "", ""
    owner = run.owner.row.seq
    if is_tied and (node_id := cluster.latest_node(uow.tx, owner, group)):
        return node_id, ""
    return "", "" if only_ends else cluster.latest_host(uow.tx, owner, group)


def waits_for(uow: UnitOfWork, attempt: AttemptRow, home: str) -> bool:
    """Whether an attempt whose home is away should wait some more. Its summary then says so."""
    if uow.now - attempt.due_at >= _max_wait(uow):
        return False
    if attempt.summary != (summary := f"waits for the machine {home}, which has the run's files"):
        attempt.summary = summary
        attempts.save_wait(uow.tx, attempt)
    return True


def refuse(uow: UnitOfWork, claimed: Claim, home: str) -> None:
    """Have a claimed attempt whose home has stayed away fail without running."""
    claimed.attempt.host = home  # a retry has the same home
    waited = brief(_max_wait(uow))
    claimed.refusal = f"the run's files are on {home}, where no runner has served for {waited}"


def _max_wait(uow: UnitOfWork) -> float:
    return _NODE_TIMEOUTS_AWAY * uow.project.config.node_timeout
