"""Acting on chains and runs. Each takes effect with its commit, with or without a daemon."""

import asyncio
from collections.abc import Callable
from functools import partial

from runner.admin import pauses
from runner.admin.approvals import check_may_skip
from runner.admin.audit import audited, record
from runner.admin.context import Context
from runner.admin.history import get_run
from runner.admin.lookup import find_chain, find_run
from runner.engine import attempts
from runner.engine import kill as killing
from runner.engine import pause as pausing
from runner.engine import resume as resuming
from runner.engine.admit import admit
from runner.engine.firings import ManualRun, manual_firing
from runner.engine.parameters import bind
from runner.engine.unit_of_work import UnitOfWork
from runner.engine.values.latest import LatestInStore
from runner.plan.business_dates import instant_for, time_to_come
from runner.sdk.api import RunInfo
from runner.sdk.errors import ConflictError, InvalidError
from runner.sdk.executor import Result
from runner.sdk.trigger import Outcome
from runner.store.queries.runs import RunRow
from runner.threads import in_thread

_POLL_SECONDS = 0.05


async def start(
    context: Context,
    chain_id: str,
    asked: ManualRun | None = None,
    *,
    date: str | None = None,
    at: str | None = None,
) -> RunInfo:
    """Queue a run, whatever the calendars or a pause say. The chain's `overlap` may skip it.

    It is for the business `date`, and is held until `at`. Both are as the operator wrote them.
    """
    chain, now = find_chain(context.project, chain_id), context.store.now()
    firing = manual_firing(chain, asked or ManualRun(), "manual", started_by=context.actor.name)
    if asked and asked.process is not None:
        check_may_skip(context, chain)
    try:
        if at is not None:
            firing.scheduled_at = firing.not_before = time_to_come(at, chain.zone, now)
        if date is not None:
            firing.scheduled_at = await in_thread(instant_for, context.project, chain, date, now)
    except ValueError as error:
        raise InvalidError(str(error)) from None
    if firing.chain.parameters:
        run, shared = firing.as_run(now), LatestInStore(context.store.read_now)
        await in_thread(bind, context.transactor.project, run, shared=shared)
    asks = {"for": date, "at": at, "process": asked and asked.process}
    note = ", ".join(f"{name} {value}" for name, value in asks.items() if value)

    def work(uow: UnitOfWork) -> Outcome:
        outcome = admit(uow, firing)
        if outcome.run_id:
            record(uow, context, "start", chain_id, outcome.run_id, note)
        return outcome

    outcome = await context.transact(work, chain_id)
    if outcome.run_id is None:
        raise ConflictError(outcome.reason)
    return await get_run(context, outcome.run_id)


async def kill(context: Context, run_id: str) -> RunInfo:
    """Kill a run. It stays `running` until its processes have ended."""
    work = partial(killing.kill_run, reason="killed by an operator")
    return await _on_run(context, run_id, work, "kill")


async def kill_process(context: Context, run_id: str, process_id: str) -> RunInfo:
    """Fail one process, with no retry. Its `chain_action_on_fail` applies."""

    def work(uow: UnitOfWork, row: RunRow) -> None:
        killing.kill_process(uow, resuming.with_process(uow, row, process_id), process_id)

    return await _on_run(context, run_id, work, "kill", process_id)


async def end_process(
    context: Context, run_id: str, process_id: str, *, go_on: bool = False
) -> RunInfo:
    """Count a process as succeeded without running it. `go_on` then resumes an ended run."""

    def work(uow: UnitOfWork, row: RunRow) -> None:
        run = resuming.with_process(uow, row, process_id)
        check_may_skip(context, run.chain)
        resuming.mark_done(uow, run, process_id, context.actor.name)
        if go_on and row.ended_at:
            resuming.resume(uow, row)
            record(uow, context, "resume", row.chain, row.id)

    return await _on_run(context, run_id, work, "mark-done", process_id)


async def wait_for_end(context: Context, run: RunInfo) -> RunInfo:
    """Return a run once it has ended. It polls the store, so it works outside the daemon too."""
    while run.ended_at is None:
        await asyncio.sleep(_POLL_SECONDS)
        run = await get_run(context, run.id)
    return run


async def complete(context: Context, marker: str, result: Result) -> None:
    """Give a parked attempt its result. A second result is a `ConflictError`."""
    work = partial(attempts.complete, marker=marker, result=result)
    await context.transact(
        audited(context, work, "complete", run=marker.partition(".")[0], note=marker)
    )


async def pause(context: Context, chain_id: str) -> bool:
    """Skip a chain's firings and hold its backlog. Returns False if it was paused already."""
    return bool((await pauses.pause(context, [chain_id])).changed)


async def unpause(context: Context, chain_id: str) -> bool:
    """End a pause, also of a chain that has left the plan. Returns False if there was none."""
    return bool((await pauses.unpause(context, [chain_id])).changed)


async def drop_backlog(context: Context, chain_id: str) -> int:
    """End a chain's queued runs, also if it has left the plan. Returns how many there were."""
    await pauses.check_known(context, [chain_id])
    dropped, drop = 0, partial(pausing.drop_backlog, chain_id=chain_id)
    first = audited(context, drop, "drop-backlog", chain_id)
    while count := await context.transact(drop if dropped else first, chain_id):
        dropped += count
    return dropped


async def stranded(context: Context) -> dict[str, int]:
    """Return how many runs are held for each chain that is no longer in the plan."""
    held = await context.store.read(partial(pausing.stranded, project=context.transactor.project))
    return {chain_id: count for chain_id, count in held.items() if context.may_see(chain_id)}


async def _on_run(
    context: Context,
    run_id: str,
    change: Callable[[UnitOfWork, RunRow], None],
    action: str,
    note: str | None = None,
) -> RunInfo:
    found = await context.store.read(partial(find_run, prefix=run_id))

    def work(uow: UnitOfWork) -> None:
        record(uow, context, action, found.chain, found.id, note)
        change(uow, uow.row(found.seq))

    await context.transact(work, found.root_chain)
    return await get_run(context, found.id)
