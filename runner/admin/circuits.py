"""Showing and resetting circuit breakers."""

import math
from dataclasses import asdict, dataclass

from runner.admin.audit import audited
from runner.admin.context import Context
from runner.admin.results import iso_or_none
from runner.engine import circuits
from runner.engine.unit_of_work import UnitOfWork
from runner.expressions.values import Json
from runner.plan.model import CircuitLimits
from runner.plan.problems import unknown
from runner.rules.breaker import Counters, State, next_trial_at, state_of
from runner.sdk.api import IsoTime
from runner.sdk.errors import NotFoundError
from runner.store.queries import rule_state


@dataclass
class CircuitInfo:
    """A circuit breaker with its counts of faults in a row, and the chains that use it."""

    name: str
    state: State
    failure_count: int
    timeout_count: int
    overtime_count: int
    last_error: str | None
    changed_at: IsoTime | None
    retry_at: IsoTime | None
    used_by: list[str]
    settings: dict[str, Json]


async def list_circuits(context: Context) -> list[CircuitInfo]:
    """Return the circuits of the config, then those that Python code keeps in the store."""
    project = context.project
    stored = await context.store.read(lambda connection: rule_state.read_all(connection, "circuit"))
    limits = {name: circuit.limits for name, circuit in project.config.circuits.items()}
    limits |= {
        n: CircuitLimits.of(one["limits"])
        for n, one in stored.items()
        if "limits" in one and n not in limits
    }
    users: dict[str | None, dict[str, None]] = {}
    for chain in project.chains.values() if limits else ():
        for process in chain.processes.values():
            users.setdefault(process.circuit, {})[chain.id] = None

    def describe(name: str) -> CircuitInfo:
        counters = Counters.of(stored.get(name, {}))
        state, retry_at = state_of(counters, limits[name]), next_trial_at(counters, limits[name])
        return CircuitInfo(
            name=name,
            state=state,
            failure_count=counters.failure_count,
            timeout_count=counters.timeout_count,
            overtime_count=counters.overtime_count,
            last_error=counters.last_error and project.secrets.mask(counters.last_error),
            changed_at=iso_or_none(counters.changed_at),
            retry_at=iso_or_none(retry_at) if state == "open" and retry_at < math.inf else None,
            used_by=list(users.get(name, ())),
            settings={
                key: None if value == math.inf else value
                for key, value in asdict(limits[name]).items()
            },
        )

    return [describe(name) for name in limits if context.actor.chains is None or name in users]


async def reset_circuit(context: Context, name: str) -> None:
    """Close a circuit, and clear its counters."""
    known = [circuit.name for circuit in await list_circuits(context)]
    if name not in known:
        raise NotFoundError(unknown("circuit", name, known))

    def work(uow: UnitOfWork) -> None:
        stored, cleared = rule_state.load(uow.tx, "circuit", name), Counters(changed_at=uow.now)
        if circuit := uow.project.config.circuits.get(name):
            circuits.change(uow, circuit, Counters.of(stored), cleared)
        else:
            rule_state.save(uow.tx, "circuit", name, stored | asdict(cleared))

    await context.transact(audited(context, work, "reset-circuit", note=name))
