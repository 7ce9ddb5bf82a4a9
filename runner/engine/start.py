"""Starting runs: joining a line, and beginning when the turn comes, anew or after a resume."""

import json

from runner.engine import child_runs, parameters, pools
from runner.engine.journal import Refused, Resumed
from runner.engine.notify import notify
from runner.engine.pools import OF_CHAIN, QUEUE
from runner.engine.run_state import WHOLE_RUN, RunState
from runner.engine.timers import set_timer
from runner.engine.unit_of_work import UnitOfWork
from runner.engine.values.event_values import EventValues
from runner.engine.values.scope import RunScope
from runner.expressions.template import evaluate_typed
from runner.plan.model import Chain, PoolUse
from runner.store.queries import runs
from runner.store.queries.runs import RunRow


def queue_of(chain: Chain) -> str:
    """The line that a chain's runs join: that of its named queue, or its own."""
    return QUEUE + chain.queue if chain.queue else OF_CHAIN + chain.id


def join_queue(uow: UnitOfWork, row: RunRow) -> None:
    """Have a run whose row says that it is queued wait for its chain and its pools.

    A child run that needs no pool starts at once. So does a run that can only fail.
    """
    chain, refusal = uow.definition(row), None
    needs: pools.Needs = {}
    if row.parent is None:
        uow.chains[row.chain].queued += 1
    if row.parent is None and chain.queue and len(chain.pools) == 1:
        needs = {queue_of(chain): 1}
    elif chain.pools or (chain.parameters and row.parent is not None):
        needs, refusal = _prepare(uow, _before_start(uow, row, chain))
    line = queue_of(chain) if row.parent is None else next(iter(needs), None)
    if line and line.startswith(QUEUE) and line not in needs:
        line = OF_CHAIN + chain.id
    if pools.place(row, line, needs):
        runs.save_place(uow.tx, row)
    if line is None or refusal:
        start_queued(uow, row, refusal)
    else:
        uow.queues_to_promote[line] = None
        uow.announce(row)


def _before_start(uow: UnitOfWork, row: RunRow, chain: Chain) -> RunState:
    if row.started_at is not None:
        return uow.run(row.seq, row)
    run = RunState(row, chain)
    run.parent = None if row.parent is None else uow.run(row.parent)
    return run


def _prepare(uow: UnitOfWork, run: RunState) -> tuple[pools.Needs, str | None]:
    """Bind a child run's parameters. Returns the pools that a run needs, or why it fails."""
    mask = uow.project.secrets.mask
    try:
        if run.chain.parameters and run.parent and run.row.link != "item":
            _bind(uow, run, run.parent)
    except ValueError as error:
        return {}, mask(str(error))
    try:
        return pools.evaluate(uow, run, [one for one in run.chain.pools if _takes(run, one)]), None
    except ValueError as error:
        return {}, mask(f"pools: {error}")


def _takes(run: RunState, use: PoolUse) -> bool:
    if use.kind == "queue":  # Runnerty's child runs pass their chain's queue by
        return run.row.parent is None or run.row.link == "call"
    return "items" not in run.inputs  # each of which takes the pools


def _bind(uow: UnitOfWork, child: RunState, parent: RunState) -> None:
    """On a resume, `with` is evaluated again, as any process's parameters are. Defaults stay."""
    kept, given = child.inputs.get("parameters", {}), None
    if child.row.link == "call":
        process = parent.chain.processes[child.row.parent_process or ""]
        item = {"item": child.inputs.get("for_item"), "item_index": child.row.position}
        values = EventValues(stored=item if process.for_each else {})
        scope = RunScope(uow.project, parent, uow.shared(), process, values)
        given = {name: evaluate_typed(one, scope) for name, one in process.arguments.items()}
    bound = RunState(child.row, child.chain, child.inputs.copy())  # a failure leaves no trace
    bound.parent = parent
    parameters.bind(uow.project, bound, given, uow.shared())
    kept = {name: value for name, value in kept.items() if name not in (given or ())}
    child.inputs["parameters"] = bound.inputs["parameters"] | kept
    child.row.inputs = json.dumps(child.inputs)
    runs.save_inputs(uow.tx, child.row)


def leave_queue(uow: UnitOfWork, row: RunRow) -> None:
    """Give up the pools of a run that has ended, and its place among its chain's runs."""
    pools.release(uow, row)
    if row.parent is None:
        uow.chains[row.chain].running -= 1
        uow.queues_to_promote[OF_CHAIN + row.chain] = None


def start_queued(uow: UnitOfWork, row: RunRow, refusal: str | None = None) -> None:
    """Start a queued run now. One that has started before is resumed."""
    resumes = row.started_at is not None
    row.status, row.started_at, row.held = "running", row.started_at or uow.now, None
    runs.save(uow.tx, row)
    if row.parent is None:
        uow.chains[row.chain].queued -= 1
    if resumes:
        run = uow.run(row.seq, row)
        uow.record(run, Resumed())
    else:
        run = uow.new_run(row, uow.definition(row))
    begin(uow, run, refusal)


def begin(uow: UnitOfWork, run: RunState, refusal: str | None = None) -> None:
    """Take up a run whose row now says that it is running."""
    row = run.row
    if row.parent is None:
        uow.chains[row.chain].running += 1
    pools.take(uow, row)
    uow.announce(row, is_resume=run.was_resumed)
    uow.runs_to_advance[run] = None
    if refusal:
        uow.record(run, Refused(refusal))
        return
    if "items" not in run.inputs:
        notify(uow, run, "on_start")
        if run.chain.timeout:
            set_timer(uow, run, uow.now + run.chain.timeout, WHOLE_RUN)
    elif not run.batches:
        child_runs.open_for_items(uow, run)
    for batch in [batch for batch in run.batches.values() if batch.follows and batch.error]:
        child_runs.reopen_followers(uow, run, batch)
