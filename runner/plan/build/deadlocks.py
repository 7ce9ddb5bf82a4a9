"""Finding pools that are taken in opposite orders, so that two runs could wait for each other."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from runner.plan.model import Cause, Chain, PoolUse, Process
from runner.plan.problems import Problems
from runner.plan.source.positions import Place


def check_pool_order(
    chains: Mapping[str, Chain], places: Mapping[str, Place], problems: Problems
) -> None:
    """Warn if one run can hold A while it waits for B, and another B while it waits for A.

    The chains must be free of cycles.
    """
    followers: dict[Cause, list[Chain]] = {}
    for chain in chains.values():
        for cause in chain.causes:
            followers.setdefault(cause, []).append(chain)

    def called_by(process: Process) -> set[str]:
        called = chains.get(process.call or "")
        return _names(called.pools) | below(called) if called else set()

    @cache
    def below(chain: Chain) -> set[str]:
        """The pools that a run may wait for after it has started."""
        found = set()
        for process in _acting(chain):
            found |= _names(process.pools) | called_by(process)
            for child in followers.get(Cause(chain.id, process.id), ()):
                found |= _names(use for use in child.pools if use.kind == "pool") | below(child)
        return found

    waits: dict[str, dict[str, Chain]] = {}  # by what is held: what its holder may wait for
    for chain in chains.values():
        holds = [(_names(chain.pools), below(chain))] if chain.pools else []
        holds += [(_names(one.pools), called_by(one)) for one in _acting(chain) if one.call]
        for held, wanted in holds:
            for name in held:
                waits.setdefault(name, {}).update(dict.fromkeys(sorted(wanted - held), chain))
    try:
        TopologicalSorter(waits).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        steps = [(waits[held][wanted].id, held, wanted) for held, wanted in pairwise(cycle)]
        told = ", and ".join(
            f"{who} holds {held} while it waits for {it}" for who, held, it in steps
        )
        problems.warning(
            places[steps[0][0]],
            f"runs could wait for each other for ever, as {told}: take them together in one place",
        )


def _acting(chain: Chain) -> Iterator[Process]:
    return (one.for_each.each if one.for_each else one for one in chain.processes.values())


def _names(uses: Iterable[PoolUse]) -> set[str]:
    written = ((use.kind, getattr(use.name, "source", use.name)) for use in uses)
    return {f"{kind.replace('-', ' ')} {name}" for kind, name in written}
