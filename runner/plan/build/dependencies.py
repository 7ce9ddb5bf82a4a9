"""Checking that processes and chains depend on things that exist, and not on themselves."""

from collections.abc import Collection, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from runner.expressions.conditions import state_tests_in
from runner.plan.model import Chain
from runner.plan.problems import Problems, unknown
from runner.plan.source.positions import Place


def check_processes(chain: Chain, place: Place, problems: Problems) -> None:
    """Report dependencies on unknown processes, cycles, and a `$fail` that can never hold."""
    needs: dict[str, list[str]] = {}
    for process in chain.processes.values():
        for test in state_tests_in(process.condition):
            here = place / "processes" / process.index / "depends_process"
            named = chain.processes.get(test.process)
            if named is None:
                problems.error(here, unknown("process", test.process, chain.processes))
                continue
            if test.test != "$stopped":  # which holds from the start, and so waits for nothing
                needs.setdefault(process.id, []).append(named.id)
            if test.test == "$fail" and named.action_on_fail == "abort":
                problems.warning(
                    here,
                    f"this $fail can never run, as a failure of {named.id} aborts the chain:"
                    f' give {named.id} "chain_action_on_fail": "continue"',
                )
    if cycle := _cycle(needs):
        here = place / "processes" / chain.processes[cycle[0]].index / "depends_process"
        problems.error(here, _describe_cycle(cycle))


def check_chains(
    chains: Mapping[str, Chain],
    places: Mapping[str, Place],
    left_out: Collection[str],
    problems: Problems,
) -> None:
    """Report dependencies on unknown chains or processes, and cycles.

    `left_out` are the ids of chains that are written but disabled, filtered out or broken.
    """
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
