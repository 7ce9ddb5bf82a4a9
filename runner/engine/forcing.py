"""Runs that an operator asks for, by `-f`, by `runner start` or through the API."""

from dataclasses import dataclass

from runner.engine.admission import Firing
from runner.engine.live import Inputs
from runner.expressions.values import Json, flatten
from runner.plan.model import Chain
from runner.plan.problems import unknown
from runner.rules.flow import with_dependents


@dataclass(frozen=True)
class Order:
    custom_values: dict[str, Json] | None = None
    input_values: Json = None
    """A list of items, or one object, which is flattened."""
    process: str | None = None
    """Run only this process, whatever it depends on."""
    process_dependents: bool = False
    chain_dependents: bool = True


def forced_firing(chain: Chain, order: Order, trigger: str, pinned: str = "") -> Firing:
    """Calendars and pauses do not apply. Raises `ValueError` for an unknown process."""
    inputs = Inputs()
    if order.custom_values:
        inputs["operator"] = order.custom_values
    if order.input_values is not None:
        given = order.input_values
        items = given if isinstance(given, list) else [flatten(given)]
        if chain.iterable:
            inputs["items"] = items
        elif items:
            inputs["item"] = items[:1]
    if order.process is not None:
        if order.process not in chain.processes:
            raise ValueError(unknown(f"process of {chain.id}", order.process, chain.processes))
        rest = with_dependents(chain, order.process) if order.process_dependents else set()
        inputs["only"] = [order.process, *sorted(rest - {order.process})]
    if not order.chain_dependents:
        inputs["alone"] = True
    return Firing(chain, trigger, inputs, obeys_pause=False, pinned=pinned)
