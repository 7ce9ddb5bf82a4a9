"""Which chains follow which by business date, and when a chain is expected to run."""

from collections.abc import Collection, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from runner.plan.model import Chain, Project, TriggerEntry
from runner.plan.problems import Problems, unknown
from runner.plan.source.positions import Place
from runner.plan.timetables import gate_of, gate_of_run, timetable_of
from runner.sdk.chains import ANY_TIME, Chains
from runner.sdk.following import FollowingTrigger
from runner.timing.gate import Gate
from runner.timing.slots import Timetable, just_after


def followed_by(entries: Iterable[TriggerEntry]) -> list[str]:
    """Return the chains that these triggers wait for."""
    following = (one.trigger for one in entries if isinstance(one.trigger, FollowingTrigger))
    return list(dict.fromkeys(name for trigger in following for name in trigger.follows()))


def check_followed(
    chains: Mapping[str, Chain],
    triggers: Mapping[str, Iterable[TriggerEntry]],
    places: Mapping[str, Place],
    left_out: Collection[str],
    problems: Problems,
) -> None:
    """Report a trigger that waits for a chain that cannot succeed before it."""
    follows = {one: names for one, entries in triggers.items() if (names := followed_by(entries))}
    for chain_id, names in follows.items():
        here = places[chain_id] / "triggers"
        for name in names:
            if chain := chains.get(name):
                if chain.causes and all(one.process for one in chain.causes) and not triggers[name]:
                    problems.error(here, f"{name} runs only as a child: wait for its parent")
            elif name not in left_out:
                problems.error(here, unknown("chain", name, chains))
            elif name not in places:  # or else its own mistakes are reported
                problems.warning(here, f"it waits for {name}, which is disabled or left out")
    needs = {
        one.id: [*follows.get(one.id, ()), *(cause.chain for cause in one.causes)]
        for one in (chains.values() if follows else ())
    }
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        if waiting := next((name for name in cycle if name in follows), None):
            message = f"it waits for itself: {' -> '.join(cycle)}"
            problems.error(places[waiting] / "triggers", message)


def last_due(
    project: Project, chains: Chains, chain_id: str, start: float, end: float
) -> float | None:
    """Answer `Chains.last_due`, which it asks in turn about the chains that this one follows."""
    if (chain := project.chains.get(chain_id)) is None:  # another daemon may have it
        return ANY_TIME
    entries = project.triggers.get(chain_id, ())
    found = [chains.last_due(one.chain, start, end) for one in chain.causes if not one.process]
    for entry in entries:
        if entry.trigger.is_timed:
            found.append(last_run(timetable_of(project, entry), start, end))
        elif isinstance(entry.trigger, FollowingTrigger):
            is_open = opens(gate_of(project, entry), start, end)
            found.append(entry.trigger.last_due(chains, start, end) if is_open else None)
    if found:
        return max((at for at in found if at is not None), default=None)
    gates = [gate_of(project, one) for one in entries] or [gate_of_run(project, chain, "")]
    return ANY_TIME if any(opens(gate, start, end) for gate in gates) else None


def opens(gate: Gate | None, start: float, end: float) -> bool:
    return gate is None or gate.opens_at(start, end) is not None


def last_run(timetable: Timetable, start: float, end: float) -> float | None:
    """Find it by halving, as a schedule may fire every second."""
    last = timetable.next_run(start, end)
    while last is not None and (later := timetable.next_run(just_after(last), end)) is not None:
        last, middle = later, (later + end) / 2
        if (later := timetable.next_run(middle, end)) is None:
            end = middle
        else:
            last = later
    return last
