"""Circuit breakers around attempts. Their counters are in the store, so every node shares them."""

from dataclasses import asdict

from runner.engine.events import Event
from runner.engine.facts import Facts
from runner.engine.ledger import Ledger
from runner.engine.notices import post
from runner.plan.circuits import Circuit
from runner.plan.model import Process
from runner.rules import breaker
from runner.rules.breaker import Call, Counters, State
from runner.store import values
from runner.store.attempts import AttemptRow
from runner.timing.durations import brief


def circuit_of(ledger: Ledger, process: Process) -> Circuit | None:
    return ledger.project.config.circuits.get(process.circuit) if process.circuit else None


def refusal(ledger: Ledger, circuit: Circuit, attempt: AttemptRow) -> str | None:
    """Why the attempt may not run. If it may while the circuit is open, it is the trial."""
    counters = Counters.of(values.recall(ledger.tx, values.CIRCUIT, circuit.id))
    admitted = breaker.admit(counters, circuit.limits, _caller(attempt), ledger.now)
    if admitted is None:
        wait = breaker.next_trial_at(counters, circuit.limits) - ledger.now
        outlook = "a trial is under way" if counters.trial else f"next trial in {brief(wait)}"
        return f"circuit {circuit.id} is open ({outlook})"
    if admitted != counters:
        values.remember(ledger.tx, values.CIRCUIT, circuit.id, asdict(admitted))
    return None


def record(ledger: Ledger, circuit: Circuit, attempt: AttemptRow) -> None:
    before = Counters.of(values.recall(ledger.tx, values.CIRCUIT, circuit.id))
    after = breaker.record(
        before, circuit.limits, _caller(attempt), ledger.now, _call(circuit, attempt)
    )
    change(ledger, circuit, before, after)


def change(ledger: Ledger, circuit: Circuit, before: Counters, after: Counters) -> None:
    values.remember(ledger.tx, values.CIRCUIT, circuit.id, asdict(after))
    was, state = (breaker.state_of(one, circuit.limits) for one in (before, after))
    if state != was:
        ledger.events.append(Event("changed"))
        ledger.wakes_peers = True
        if circuit.notifications:
            own = {"CIRCUIT_ID": circuit.id, "CIRCUIT_STATE": state, "CIRCUIT_PREVIOUS_STATE": was}
            facts = Facts(
                {**own, "CIRCUIT_STATES": _states(ledger)}, {"ERROR": after.last_error or ""}
            )
            post(
                ledger,
                circuit.notifications,
                "on_circuit",
                f"Circuit {circuit.id} is {state}",
                facts,
            )


def _states(ledger: Ledger) -> dict[str, State]:
    stored = values.read_memories(ledger.tx.connection, values.CIRCUIT)
    return {
        name: breaker.state_of(Counters.of(stored.get(name, {})), circuit.limits)
        for name, circuit in ledger.project.config.circuits.items()
    }


def _caller(attempt: AttemptRow) -> str:
    return f"{attempt.run}.{attempt.number}"


def _call(circuit: Circuit, attempt: AttemptRow) -> Call | None:
    if attempt.status in ("killed", "lost"):
        return None  # neither says how the service is doing
    seconds = (attempt.ended_at or 0) - (attempt.started_at or 0)
    if attempt.status == "timeout":
        return Call(seconds, timeout=True, error=attempt.error)
    if attempt.error is None:
        return Call(seconds)
    if circuit.counts(attempt.code, attempt.error):
        return Call(seconds, failure=True, error=attempt.error)
    return None if circuit.ignores_other_errors else Call(seconds)
