"""What falls due for the engine itself: timers, calls, loops, and the turn to ask for pools."""

from runner.engine import attempts, child_runs, kill, waves
from runner.engine.journal import BatchStopped
from runner.engine.run_state import WHOLE_RUN, RunState
from runner.engine.unit_of_work import UnitOfWork
from runner.sdk.executor import Result
from runner.store.queries import attempts as attempt_rows
from runner.store.queries.attempts import NEVER, TIMER, AttemptKey, AttemptRow
from runner.timing.durations import brief


def take_up(uow: UnitOfWork, key: AttemptKey) -> None:
    """Act on an attempt that `attempts.is_for_engine`, unless it has changed meanwhile."""
    run, attempt = uow.run(key[0]), attempt_rows.by_key(uow.tx, key)
    is_due = attempt and attempt.status == "queued" and attempt.due_at <= uow.now
    if not (attempt and is_due and attempts.is_for_engine(uow, attempt)):
        return
    if attempt.process == TIMER:
        attempt_rows.delete_timer(uow.tx, key)
        _wake(uow, run)
    elif attempts.lacks_pools(run, attempt):
        attempts.join_line(uow, run, attempt)
    elif attempt.stop_requested:
        attempts.end_as_killed(uow, run, attempt)
    elif attempt.started_at is None:
        _delegate(uow, run, attempt)
    else:  # it was parked until its timeout
        if attempt.process in run.open_batches and not run.batches[attempt.process].stopped_as:
            uow.record(run, BatchStopped(attempt.process, "timeout"))
            uow.tend(run)
        attempts.wake(uow, attempt, NEVER)


def _wake(uow: UnitOfWork, run: RunState) -> None:
    """Stop what is past its deadline, and go on with wide work."""
    uow.tend(run)
    late = {name for name, at in run.deadlines.items() if at <= uow.now}
    if WHOLE_RUN in late:
        kill.stop_run(uow, run, f"timed out after {brief(run.chain.timeout or 0)}", "failed")
    elif late:
        for attempt in attempt_rows.unfinished_of(uow.tx, run.row.seq):
            if attempt.process in late and not attempts.is_being_stopped(run, attempt):
                attempts.stop(uow, run, attempt)
    waves.go_on(uow, run)


def _delegate(uow: UnitOfWork, run: RunState, attempt: AttemptRow) -> None:
    """Start a `call` or a `for_each`, and park its attempt while the child runs work."""
    process = run.chain.processes[attempt.process]
    attempts.mark_started(uow, run, attempt)
    try:
        batch = child_runs.open_for_attempt(uow, run, attempt)
    except ValueError as error:
        key = "for_each" if process.for_each else "call"
        attempts.give_result(uow, attempt, Result(f"{key}: {error}"))
        return
    attempt.summary = f"waiting for {f'{batch.size} items' if process.for_each else process.call}"
    attempts.wake(uow, attempt, uow.now + process.timeout if process.timeout else NEVER)
