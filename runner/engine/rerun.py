"""Taking an earlier run's values to the current plan."""

import json

from runner.engine.admit import admit
from runner.engine.firings import Firing
from runner.engine.parameters import bind
from runner.engine.run_state import Inputs, RunState
from runner.engine.unit_of_work import UnitOfWork
from runner.plan.model import Chain
from runner.sdk.errors import ConflictError
from runner.sdk.trigger import Outcome
from runner.store.queries import runs
from runner.store.queries.runs import RunRow


def rerun(uow: UnitOfWork, row: RunRow, started_by: str) -> Outcome:
    """Admit a new run with an earlier one's trigger, values and date. `row` is locked."""
    if row.parent is not None:
        parent = runs.by_seq(uow.tx, row.parent)
        instead = f": rerun its parent, {parent.id}" if parent else ""
        raise ConflictError(f"run {row.id} is a child run{instead}")
    if row.ended_at is None:
        raise ConflictError(f"run {row.id} has not ended yet")
    if row.definition is None:
        raise ConflictError(
            f"{row.id} was skipped, so it has no values to rerun with: start {row.chain} instead"
        )
    firing = Firing(
        todays_chain(uow, row),
        "manual" if row.trigger == "forced" else row.trigger,  # whose calendars its dates go by
        json.loads(row.inputs),
        scheduled_at=row.scheduled_at,
        obeys_pause=False,
        cause=row.id,
        started_by=started_by,
    )
    take_values_along(uow, firing.as_run(uow.now), uow.definition(row))
    return admit(uow, firing)


def todays_chain(uow: UnitOfWork, row: RunRow) -> Chain:
    """A run's chain as the plan has it now. Raises `ConflictError` if it does not fit the run."""
    if (chain := uow.project.chains.get(row.chain)) is None:
        raise ConflictError(f"the chain {row.chain} is no longer in the plan, or is disabled")
    inputs: Inputs = json.loads(row.inputs)
    if "items" in inputs and not chain.iterable:
        raise ConflictError(f"run {row.id} has a list of items, and {chain.id} is not iterable now")
    for process_id in inputs.get("only", ())[:1]:
        if process_id not in chain.processes:
            raise ConflictError(
                f"run {row.id} ran only {process_id}, which is no longer in {chain.id}"
            )
    return chain


def take_values_along(uow: UnitOfWork, run: RunState, before: Chain) -> None:
    """Keep what a run was given, and take from the current plan what the plan gave it `before`.

    Raises `InvalidParametersError` if its parameters no longer fit.
    """
    for entry in uow.project.triggers[run.chain.id]:
        if entry.key == run.row.trigger:
            run.inputs.pop("custom", None)
            if custom := entry.parameters.get("custom_values"):
                run.inputs["custom"] = custom
    earlier = run.inputs.pop("parameters", {})
    # What was sent or set is found again. A secret, or what a chain handed on, is only here.
    for name, now in run.chain.parameters.items() if run.row.trigger != "dependency" else ():
        was = before.parameters.get(name)
        if was and not was.is_secret and was.schema.get("default") != now.schema.get("default"):
            earlier.pop(name, None)
    if run.chain.parameters:
        run.parent = RunState(run.row, run.chain, Inputs(parameters=earlier))  # where `bind` looks
        bind(uow.project, run, shared=uow.shared())
