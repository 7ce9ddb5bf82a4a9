"""Circuit breakers around attempts. Their counters are in the store, so every node shares them."""

from dataclasses import asdict

from runner.engine.notify import post
from runner.engine.unit_of_work import UnitOfWork
from runner.engine.values.event_values import EventValues
from runner.plan.model import Circuit, Process
from runner.rules import breaker
from runner.rules.breaker import Call, Counters, State
from runner.store.queries import rule_state
from runner.store.queries.attempts import AttemptRow
from runner.timing.durations import brief


def circuit_of(uow: UnitOfWork, process: Process) -> Circuit | None:
    return uow.project.config.circuits.get(process.circuit) if process.circuit else None


def refusal(uow: UnitOfWork, circuit: Circuit, attempt: AttemptRow) -> str | None:
    """Why the attempt may not run. If it may while the circuit is open, it is the trial."""
    counters = Counters.of(rule_state.load(uow.tx, "circuit", circuit.id))
    admitted = breaker.admit(counters, circuit.limits, _caller(attempt), uow.now)
    if admitted is None:
        wait = breaker.next_trial_at(counters, circuit.limits) - uow.now
        outlook = "a trial is under way" if counters.trial else f"next trial in {brief(wait)}"
        return f"circuit {circuit.id} is open ({outlook})"
    if admitted != counters:
        rule_state.save(uow.tx, "circuit", circuit.id, asdict(admitted))
    return None


def record(uow: UnitOfWork, circuit: Circuit, attempt: AttemptRow, *, counts: bool = True) -> None:
    """Count how an attempt ended. One that does not count only gives up the trial, if it had it."""
    before = Counters.of(rule_state.load(uow.tx, "circuit", circuit.id))
    call = _call(circuit, attempt) if counts else None
    after = breaker.record(before, circuit.limits, _caller(attempt), uow.now, call)
    change(uow, circuit, before, after)


def change(uow: UnitOfWork, circuit: Circuit, before: Counters, after: Counters) -> None:
    """Save a circuit's counters, and tell people if its state has changed."""
    rule_state.save(uow.tx, "circuit", circuit.id, asdict(after))
    was, state = (breaker.state_of(one, circuit.limits) for one in (before, after))
    if state != was:
        uow.announce_change()
        if circuit.notifications:
            own = {"CIRCUIT_ID": circuit.id, "CIRCUIT_STATE": state, "CIRCUIT_PREVIOUS_STATE": was}
            values = EventValues(
                {**own, "CIRCUIT_STATES": _states(uow)}, {"ERROR": after.last_error or ""}
            )
            post(
                uow,
                circuit.notifications,
                "on_circuit",
                f"Circuit {circuit.id} is {state}",
                values,
            )


def _states(uow: UnitOfWork) -> dict[str, State]:
    stored = rule_state.read_all(uow.tx.connection, "circuit")
    return {
        name: breaker.state_of(Counters.of(stored.get(name, {})), circuit.limits)
        for name, circuit in uow.project.config.circuits.items()
    }


def _caller(attempt: AttemptRow) -> str:
    return f"{attempt.run}.{attempt.number}"


def _call(circuit: Circuit, attempt: AttemptRow) -> Call | None:
    if attempt.status in ("killed", "lost", "not_yet"):
        return None  # none of these says how the service is doing
    seconds = (attempt.ended_at or 0) - (attempt.started_at or 0)
    if attempt.status == "timeout":
        return Call(seconds, timeout=True, error=attempt.error)
    if attempt.error is None:
        return Call(seconds)
    if circuit.counts(attempt.code, attempt.error):
        return Call(seconds, failure=True, error=attempt.error)
    return None if circuit.ignores_other_errors else Call(seconds)
