"""Checking at load that whatever starts a chain can give it its parameters."""

from collections.abc import Mapping

from runner.expressions.parser import Language
from runner.plan.chain_parameters import check_literals
from runner.plan.model import Chain, TriggerEntry
from runner.plan.problems import Problems, nearest
from runner.plan.source.positions import Place
from runner.sdk.plugin import ParameterError


def check_trigger(chain: Chain, entry: TriggerEntry, language: Language) -> None:
    """Raise `ParameterError` if no firing of a trigger could ever fit the chain's parameters."""
    if not chain.parameters:
        return
    custom = entry.parameters.get("custom_values", {})
    for name in custom.keys() - chain.parameters.keys() - chain.custom_values.keys():
        if meant := nearest(name, chain.parameters.keys() - custom.keys(), cutoff=0.8):
            message = f"unknown parameter {name!r}: did you mean {meant!r}?"
            raise ParameterError(message, "custom_values", name)
    try:
        check_literals(chain.parameters, custom, language)
    except ParameterError as error:
        raise ParameterError(str(error), "custom_values", *error.keys) from None
    supplied = entry.trigger.supplies()
    if not (entry.trigger.is_active or entry.trigger.routes()):
        supplied = ()  # an instant carries no values
    if supplied is None or "input_values" in entry.parameters:
        return
    for name, parameter in chain.parameters.items():
        is_sent = name.casefold() in map(str.casefold, supplied)
        if parameter.is_required and custom.get(name) is None and not is_sent:
            raise ParameterError(
                f"this trigger can never supply the parameter {name!r}:"
                ' give it a "default", or a value in the trigger\'s "custom_values"'
            )


def check_chains(
    chains: Mapping[str, Chain], places: Mapping[str, Place], problems: Problems
) -> None:
    """Report a name that has two meanings, and a parameter that a dependent chain cannot get."""
    for chain in (chain for chain in chains.values() if chain.parameters):
        inputs = [chain.input] if isinstance(chain.input, str) else chain.input
        followed = [chains.get(cause.chain) for cause in chain.causes if cause.process is None]
        for name, parameter in chain.parameters.items():
            here = places[chain.id] / "parameters" / name
            if name in chain.custom_values:
                problems.error(
                    here, 'this parameter is also in "custom_values": make that value its "default"'
                )
            elif name in inputs:
                problems.error(
                    here,
                    'this parameter is also in "input": remove it there,'
                    " since a field of the item with this name fills the parameter",
                )
            for cause in filter(None, followed) if parameter.is_required else ():
                theirs = cause.parameters.get(name)
                if theirs and not parameter.may_take(theirs):
                    problems.error(
                        here, f'this parameter is secret in chain {cause.id}: add "secret": true'
                    )
                elif not (theirs or _may_share(cause, name)):
                    problems.error(
                        here,
                        f"chain {cause.id}, which this one follows, has no such parameter and"
                        ' shares no such value: give it a "default"',
                    )


def _may_share(chain: Chain, name: str) -> bool:
    shares = (share for process in chain.processes.values() for share in process.shares)
    return any(
        not (isinstance(one.key, str) and isinstance(one.name, str))
        or f"{one.key}_{one.name}" == name
        for one in shares
    ) or any(_may_share(child, name) for child in chain.children or ())
