"""Attempts that ask a person: asking, and checking the values of an answer."""

import json
from collections.abc import Mapping

from runner.engine import attempts as lifecycle
from runner.engine.effects import Claim
from runner.engine.notify import notify
from runner.engine.run_state import RunState
from runner.engine.unit_of_work import UnitOfWork
from runner.engine.values.event_values import EventValues
from runner.expressions.parser import Language
from runner.expressions.values import Json
from runner.plan.chain_parameters import InvalidParametersError, Parameter, read_parameters
from runner.plan.problems import unknown
from runner.store.queries import attempts, runs
from runner.store.queries.attempts import NEVER
from runner.store.queries.questions import STATE_KEY
from runner.store.queries.runs import RunRow
from runner.timing.instants import iso

_MAX_CAUSES = 100


def park_and_ask(uow: UnitOfWork, claimed: Claim, how: lifecycle.Parking) -> None:
    """Park an attempt whose state has a question. The first time, tell the people."""
    before = lifecycle.locked(uow, claimed.attempt)
    is_new = before.status == "running" and STATE_KEY not in json.loads(before.state or "{}")
    question = json.loads(how.state or "")[STATE_KEY]
    if question["four_eyes"]:
        question["starters"] = _starters(uow, uow.run(before.run))
        how = how._replace(state=lifecycle.changed_state(how.state, {STATE_KEY: question}))
    lifecycle.park(uow, claimed, how)
    parked = attempts.by_key(uow.tx, before.key)
    if not (is_new and parked and parked.is_parked) or parked.stop_requested or parked.completion:
        return
    uow.announce_change()
    run = uow.run(parked.run)
    own = {
        "APPROVAL_RUN_ID": run.row.id,
        "APPROVAL_PROCESS_ID": parked.process,
        "APPROVAL_APPROVERS": ", ".join(question["approvers"]),
        "APPROVAL_DEADLINE": iso(parked.due_at, run.chain.zone) if parked.due_at < NEVER else "",
    }
    teller: RunState | None = run
    while teller and "on_approval" not in teller.chain.notifications:
        teller = teller.parent
    if teller:
        values = EventValues(own, {"APPROVAL_MESSAGE": question["message"]})
        notify(uow, teller, "on_approval", None, values)


def _starters(uow: UnitOfWork, run: RunState) -> list[str]:
    """Who started a run, and the runs whose values it has as a rerun or a dependent run."""
    while run.parent:
        run = run.parent
    names: set[str | None] = set()
    row: RunRow | None = run.row
    for _ in range(_MAX_CAUSES):
        if row:
            names.add(row.started_by)
            row = runs.by_id(uow.tx, row.cause) if row.cause else None
    return sorted(filter(None, names))


def parameters_of(schemas: Mapping[str, Json], language: Language) -> Mapping[str, Parameter]:
    """Read a question's parameters. Raises `ParameterError`."""

    def as_data(schema: Json) -> Json:  # its default has been evaluated, and may be outside text
        is_like_call = "@" in json.dumps(default := schema.get("default"))
        return {**schema, "default": None} if is_like_call and default else schema

    return read_parameters({name: as_data(one) for name, one in schemas.items()}, language)


def accepted(
    schemas: Mapping[str, Json], given: Mapping[str, Json], language: Language
) -> dict[str, Json]:
    """Return an answer's values, converted and with defaults. Raises `InvalidParametersError`."""
    parameters, values = parameters_of(schemas, language), {}
    problems = {name: unknown("parameter", name, schemas) for name in given if name not in schemas}
    for name, parameter in parameters.items():
        value = schemas[name].get("default") if given.get(name) is None else given[name]
        try:
            if value is None and parameter.is_required:
                raise ValueError("it is missing, and has no default")
            values[name] = value if value is None else parameter.accept(value)
        except ValueError as error:
            problems[name] = str(error)
    if problems:
        raise InvalidParametersError(problems)
    return values
