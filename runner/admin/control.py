"""Acting on chains and runs. Each takes effect with its commit, with or without a daemon."""

from collections.abc import Callable
from functools import partial

from runner.admin.errors import ConflictError, InvalidError, NotFoundError
from runner.admin.finding import find_chain, find_run
from runner.admin.history import describe_run
from runner.engine import holding, starting, stopping
from runner.engine.admission import admit
from runner.engine.engine import Engine
from runner.engine.events import Event
from runner.engine.forcing import Order, forced_firing
from runner.engine.ledger import Ledger
from runner.engine.live import LiveRun
from runner.expressions.values import Json
from runner.plan.problems import unknown
from runner.store import attempts, runs
from runner.store.runs import RunRow


async def start(engine: Engine, chain_id: str, order: Order | None = None) -> dict[str, Json]:
    """Queue a run, whatever the calendars or a pause say. The chain's `overlap` may skip it."""
    try:
        firing = forced_firing(find_chain(engine.project, chain_id), order or Order(), "manual")
    except ValueError as error:
        raise InvalidError(str(error)) from None
    outcome = await engine.transact(lambda ledger: admit(ledger, firing), chain_id)
    if outcome.run_id is None:
        raise ConflictError(outcome.reason)
    return await _described(engine, outcome.run_id)


async def kill(engine: Engine, run_id: str) -> dict[str, Json]:
    """The run stays `running` until its processes have ended."""

    def work(ledger: Ledger, row: RunRow) -> None:
        if row.ended_at is not None:
            raise ConflictError(f"run {row.id} has already ended: {row.status}")
        stopping.kill(ledger, row, "killed by an operator")

    return await _on_run(engine, run_id, work)


async def resume(engine: Engine, run_id: str) -> dict[str, Json]:
    """Go on from the failed processes, with the run's own values and definition."""
    return await _on_run(engine, run_id, _resume)


async def kill_process(engine: Engine, run_id: str, process_id: str) -> dict[str, Json]:
    """The process fails, with no retry, and its `chain_action_on_fail` applies."""

    def work(ledger: Ledger, row: RunRow) -> None:
        run = _with_process(ledger, row, process_id)
        open_ones = [
            a for a in attempts.unfinished_of(ledger.tx, row.seq) if a.process == process_id
        ]
        if not open_ones:
            raise ConflictError(f"{process_id} is not running")
        stopping.stop_attempt(ledger, run, open_ones[0])

    return await _on_run(engine, run_id, work)


async def end_process(
    engine: Engine, run_id: str, process_id: str, *, go_on: bool = False
) -> dict[str, Json]:
    """Count a process as succeeded without running it. `go_on` then resumes an ended run."""

    def work(ledger: Ledger, row: RunRow) -> None:
        run = _with_process(ledger, row, process_id)
        state = run.progress.state(process_id)
        if state != "stop" and not (state == "error" and row.ended_at):
            raise ConflictError(
                f"{process_id} has neither failed in a finished run nor yet to start"
            )
        ledger.record(run, process_id, "end")
        if go_on and row.ended_at:
            _resume(ledger, row)

    return await _on_run(engine, run_id, work)


async def pause(engine: Engine, chain_id: str) -> bool:
    """Firings are skipped and the backlog waits; running runs go on. False if it was paused."""
    return await _on_chain(engine, chain_id, holding.pause)


async def unpause(engine: Engine, chain_id: str) -> bool:
    return await _on_chain(engine, chain_id, holding.unpause)


def _resume(ledger: Ledger, row: RunRow) -> None:
    if row.status not in ("failed", "killed"):
        raise ConflictError(
            f"only a failed or killed run can be resumed, and {row.id} is {row.status}"
        )
    if row.parent is not None and (parent := runs.by_seq(ledger.tx, row.parent)) is None:
        raise ConflictError(f"the parent of run {row.id} has been pruned")
    if row.parent is not None and parent and parent.ended_at is None:
        raise ConflictError(f"its parent, run {parent.id}, has not ended yet")
    row.status, row.reason, row.ended_at, row.pinned = "queued", None, None, ""
    if row.lane is None:  # a child waits in no line
        starting.start_queued(ledger, row)
        return
    runs.save(ledger.tx, row)
    ledger.chains[row.chain].queued += 1
    ledger.lanes_to_promote[row.lane] = None
    ledger.announce(row)


def _with_process(ledger: Ledger, row: RunRow, process_id: str) -> LiveRun:
    if row.started_at is None:
        raise ConflictError(f"run {row.id} has not started")
    run = ledger.run(row.seq, row)
    if process_id not in run.chain.processes:
        raise NotFoundError(unknown("process", process_id, run.chain.processes))
    return run


async def _on_run(
    engine: Engine, run_id: str, work: Callable[[Ledger, RunRow], None]
) -> dict[str, Json]:
    found = await engine.store.read(partial(find_run, prefix=run_id))
    await engine.transact(lambda ledger: work(ledger, ledger.row(found.seq)), found.family)
    return await _described(engine, found.id)


async def _described(engine: Engine, run_id: str) -> dict[str, Json]:
    return describe_run(engine.project, await engine.store.read(partial(find_run, prefix=run_id)))


async def _on_chain(engine: Engine, chain_id: str, change: Callable[[Ledger, str], bool]) -> bool:
    find_chain(engine.project, chain_id)

    def work(ledger: Ledger) -> bool:
        ledger.wakes_peers = True
        ledger.events.append(Event("changed", chain_id))
        return change(ledger, chain_id)

    return await engine.transact(work, chain_id)
