"""What a run may wait for while it holds a pool, and the mistakes that show in that."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from runner.plan.model import Cause, Chain, PoolUse, Process
from runner.plan.problems import Problems
from runner.plan.source.positions import Place
from runner.sdk.plugin import Keys

Weights: TypeAlias = dict[str, int]
"""By `kind:name`, with the name as it is written."""


class Hold(NamedTuple):
    """The pools that a chain or a call holds, and those that the work below it asks for."""

    chain: Chain
    keys: Keys
    held: Weights
    below: Weights


def holds_in(chains: Mapping[str, Chain]) -> Iterator[Hold]:
    """The chains must be free of cycles."""
    followers: dict[Cause, list[Chain]] = {}
    for chain in chains.values():
        for cause in chain.causes:
            followers.setdefault(cause, []).append(chain)

    def called_by(process: Process) -> Weights:
        called = chains.get(process.call or "")
        return _heaviest(weights(called.pools), below(called)) if called else {}

    @cache
    def below(chain: Chain) -> Weights:
        found: list[Weights] = []
        for process in acting_processes(chain):
            found += weights(process.pools), called_by(process)
            for child in followers.get(Cause(chain.id, process.id), ()):
                found += weights(use for use in child.pools if use.kind == "pool"), below(child)
        return _heaviest(*found)

    for chain in chains.values():
        if chain.pools:
            yield Hold(chain, (), weights(chain.pools), below(chain))
        for process in acting_processes(chain):
            if process.call and process.pools:
                yield Hold(chain, process.keys, weights(process.pools), called_by(process))


def check_pool_order(
    chains: Mapping[str, Chain], places: Mapping[str, Place], problems: Problems
) -> None:
    """Report work that needs more than it is lent, and pools that are taken in opposite orders."""
    waits: dict[str, dict[str, Chain]] = {}  # by what is held: what its holder may wait for
    for chain, keys, held, below in holds_in(chains):
        for name, weight in held.items():
            waits.setdefault(name, {}).update(dict.fromkeys(sorted(below.keys() - held), chain))
            if below.get(name, 0) > weight:
                problems.error(
                    places[chain.id].below((*keys, "pools")),
                    f"this holds {weight} of {_spoken(name)} and lends it to its processes and"
                    f" child runs, which need {below[name]}: raise the weight here to match",
                )
    try:
        TopologicalSorter(waits).prepare()
    except CycleError as error:
        steps = [(waits[held][it].id, held, it) for held, it in pairwise(error.args[1][::-1])]
        told = ", and ".join(
            f"{who} holds {_spoken(held)} while it waits for {_spoken(it)}"
            for who, held, it in steps
        )
        problems.warning(
            places[steps[0][0]],
            f"runs could wait for each other for ever, as {told}: take them together in one place",
        )


def acting_processes(chain: Chain) -> Iterator[Process]:
    """A chain's processes, each `for_each` as it runs for one item."""
    return (one.for_each.each if one.for_each else one for one in chain.processes.values())


def weights(uses: Iterable[PoolUse]) -> Weights:
    return {f"{use.kind}:{getattr(use.name, 'source', use.name)}": use.weight for use in uses}


def _heaviest(*all_weights: Weights) -> Weights:
    return dict(sorted((pair for one in all_weights for pair in one.items()), key=lambda p: p[1]))


def _spoken(name: str) -> str:
    return name.replace("process-queue:", "process queue:").replace(":", " ", 1)
