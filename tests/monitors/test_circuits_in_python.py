import asyncio
import contextlib
import runpy
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.circuits import CircuitOpenError, Circuits
from runner.plan.model import CircuitLimits
from runner.rules import breaker
from runner.rules.breaker import Call, Counters


def fail_through(circuit, error=OSError):
    with contextlib.suppress(error), circuit:
        raise error


def test_the_example(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples/circuits/in_python.py")
    assert capsys.readouterr().out.splitlines() == [
        *("payments is half_open", "failed: no answer", "failed: no answer"),
        *("payments is open", "failed: no answer", "not tried: circuit payments is open"),
    ]


def test_register_update_unregister_and_list():
    circuits = Circuits(max_failure_count=0)
    circuit = circuits.register("a", exceptions=[OSError])
    fail_through(circuit, KeyError)
    assert circuit.state == "closed"
    fail_through(circuit, FileNotFoundError)
    assert circuit.state == "open"
    circuits.update("a", raise_on_opening=True, forward_unknown_exceptions=False)
    with circuit:
        raise KeyError
    with pytest.raises(CircuitOpenError) as raised, circuit:
        raise OSError
    assert isinstance(raised.value.__cause__, OSError)
    with pytest.raises(ValueError, match="already"):
        circuits.register("a")
    for settings in ({"max_failure": 1}, {"timeout": 5}, {"exceptions": ["OSError"]}):
        with pytest.raises(TypeError):
            circuits.register("b", **settings)
    assert circuits.list() == ["a"]
    circuits.unregister("a")
    assert circuits.register("a").state == "closed"


def test_a_timeout_stops_blocking_and_async_calls():
    circuit = Circuits().register("a", timeout=True, timeout_value=0.02)
    with pytest.raises(TimeoutError):
        circuit(time.sleep)(60)
    with pytest.raises(TimeoutError):
        asyncio.run(circuit(asyncio.sleep)(60))
    assert (circuit.counters.timeout_count, circuit.counters.failure_count) == (2, 0)


def test_on_a_store_it_is_shared_and_the_command_line_sees_it(on_any_store):
    project = on_any_store
    project.write()
    url = project.env.get("RUNNER_STORE", f"sqlite:///{project.path}/.runner/runner.db")
    with contextlib.closing(Circuits(url)) as one, contextlib.closing(Circuits(url)) as other:
        both = [circuits.register("a", max_failure_count=39) for circuits in (one, other)]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(fail_through, both * 20))
        assert [(c["name"], c["state"], c["failure_count"]) for c in project.json("circuits")] == [
            ("a", "open", 40)
        ]
        project.run("circuits", "reset", "a")
        assert both[0].state == "closed"


CALLS = st.sampled_from(
    [Call(0), Call(0, failure=True), Call(0, timeout=True), Call(99), Call(99, failure=True)]
)


@given(st.lists(CALLS, max_size=30))
def test_each_count_is_the_length_of_its_latest_run_of_faults(calls):
    limits, counters = (
        CircuitLimits(max_failure_count=2, max_timeout_count=2, check_delay=0),
        Counters(),
    )
    for number, call in enumerate(calls):
        counters = breaker.admit(counters, limits, str(number), number)
        if breaker.state_of(counters, limits) == "open":
            assert breaker.admit(counters, limits, "rival", 10**6) is None
            assert breaker.record(counters, limits, "straggler", number, Call(0)) == counters
        counters = breaker.record(counters, limits, str(number), number, call)

    def in_a_row(is_fault):
        return next((n for n, call in enumerate(reversed(calls)) if not is_fault(call)), len(calls))

    assert counters.failure_count == in_a_row(lambda call: call.failure)
    assert counters.timeout_count == in_a_row(lambda call: call.timeout)
    assert counters.overtime_count == in_a_row(lambda call: call.seconds > 10)
