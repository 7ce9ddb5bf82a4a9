"""Checking that processes and chains depend on things that exist, and not on themselves."""

from collections.abc import Collection, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from runner.expressions.conditions import state_tests_in
from runner.expressions.parser import Language
from runner.plan.build.deadlocks import check_pool_order
from runner.plan.chain_parameters import check_arguments
from runner.plan.model import Chain, Process
from runner.plan.problems import Problems, unknown
from runner.plan.source.positions import Place

_AFTER_FAILURE = ("$fail", "$finalized")


def check_processes(chain: Chain, place: Place, problems: Problems) -> None:
    """Report dependencies on unknown processes, cycles, and tests that a failure never reaches."""
    needs: dict[str, list[str]] = {}
    looks_ahead = False
    for process in chain.processes.values():
        for test in state_tests_in(process.condition) if process.condition else ():
            here = place.below((*process.keys, "depends_process"))
            named = chain.processes.get(test.process)
            if named is None:
                problems.error(here, unknown("process", test.process, chain.processes))
                continue
            if test.test != "$stopped":  # which holds from the start, and so waits for nothing
                needs.setdefault(process.id, []).append(named.id)
                looks_ahead |= named.index >= process.index
            if process.is_final:
                continue
            if named.is_final:
                message = f"{named.id} is in finally, which runs later: move {process.id} there"
                problems.error(here, message)
            elif test.test in _AFTER_FAILURE and named.action_on_fail == "abort":
                problems.warning(
                    here,
                    f"this {test.test} never runs after a failure of {named.id}, which aborts the"
                    f' chain: move {process.id} to the chain\'s "finally"',
                )
    if looks_ahead and (cycle := _cycle(needs)):
        here = place.below((*chain.processes[cycle[0]].keys, "depends_process"))
        problems.error(here, _describe_cycle(cycle))


def check_chains(
    chains: Mapping[str, Chain],
    places: Mapping[str, Place],
    left_out: Collection[str],
    problems: Problems,
    language: Language,
) -> None:
    """Report dependencies on unknown chains or processes, calls that do not fit, and cycles.

    `left_out` are the ids of chains that are written but disabled, filtered out or broken.
    """
    calls = [
        (chain, one) for chain in chains.values() for one in chain.processes.values() if one.call
    ]
    for chain, process in calls:
        name, here = process.call or "", places[chain.id].below(process.keys)
        if called := chains.get(name):
            written = chain.document[str(process.keys[0])][process.keys[1]]
            with problems.at(here / ("with" if "with" in written else "call")):
                check_arguments(called.parameters, written.get("with", {}), language)
            if called.iterable:
                message = f"{name} is iterable: replace its iterable and input with parameters"
                problems.error(here / "call", f"{message}, and call it with for_each")
            if process.has_readers and called.result is None:
                message = f'@RESULT({process.id}) is read, but {name} has no "result": give it one'
                problems.error(here / "call", message)
        elif name not in left_out:
            problems.error(here / "call", unknown("chain", name, chains))
        elif name not in places:  # or else its own mistakes are reported
            problems.error(here / "call", f"{name} is disabled, or in a namespace that is left out")
    for chain in chains.values():
        for cause in chain.causes:
            here, parent = places[chain.id] / "depends_chains", chains.get(cause.chain)
            if parent is None:
                if cause.chain not in left_out:
                    problems.error(here, unknown("chain", cause.chain, chains))
            elif cause.process is None:
                continue
            elif cause.process not in parent.processes:
                problems.error(
                    here, unknown(f"process of {parent.id}", cause.process, parent.processes)
                )
            elif chain.iterable and not parent.processes[cause.process].iterates_over:
                problems.warning(
                    here, f"{cause.process} has no output_iterable, so there are no items"
                )
    needs = {c.id: [cause.chain for cause in c.causes] for c in chains.values() if c.causes}
    if cycle := _cycle(needs):
        problems.error(places[cycle[0]] / "depends_chains", _describe_cycle(cycle))
    elif not _is_recursive(needs, calls, places, problems):
        check_pool_order(chains, places, problems)


def _is_recursive(
    needs: dict[str, list[str]],
    calls: list[tuple[Chain, Process]],
    places: Mapping[str, Place],
    problems: Problems,
) -> bool:
    """Report a chain that starts itself again, through calls and the chains that follow them."""
    for chain, process in calls:
        needs.setdefault(process.call or "", []).append(chain.id)
    if cycle := _cycle(needs):
        cycle.reverse()
        steps = set(pairwise(cycle))
        chain, process = next(one for one in calls if (one[0].id, one[1].call) in steps)
        message = f"a chain cannot start itself, as in {' -> '.join(cycle)}: remove this call"
        problems.error(places[chain.id].below((*process.keys, "call")), message)
    return cycle is not None


def _cycle(needs: Mapping[str, Iterable[str]]) -> list[str] | None:
    try:
        if needs:
            TopologicalSorter(needs).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return None


def _describe_cycle(cycle: list[str]) -> str:
    shown = cycle if len(cycle) <= 12 else [*cycle[:10], "…", cycle[-1]]
    return f"dependency cycle {' -> '.join(shown)}: remove one of these dependencies"
