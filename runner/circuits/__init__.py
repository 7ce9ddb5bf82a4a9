"""runner's circuit breaker for Python code, with no daemon.

See docs/reference/executors/circuits.md.
"""

from runner.circuits.circuit import Circuit, CircuitOpenError
from runner.circuits.registry import Circuits

__all__ = ["Circuit", "CircuitOpenError", "Circuits"]
