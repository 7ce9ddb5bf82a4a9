"""Which processes of a chain share a name, and whether they come before or after a reader."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

from runner.expressions.conditions import state_tests_in
from runner.plan.model import Cause, Chain, OutputShare, Process


class Sharer(NamedTuple):
    """A process that shares a name, or that starts a child chain in which it is shared."""

    process: Process
    child: str | None = None


class Sharers(NamedTuple):
    """The processes of a chain that share values."""

    by_name: Mapping[str, list[Sharer]]
    computed: list[tuple[Process, OutputShare]]
    """The shares whose names hold expressions."""


_sharers: WeakKeyDictionary[Chain, Sharers] = WeakKeyDictionary()


def sharers_of(chain: Chain) -> Sharers:
    if (found := _sharers.get(chain)) is None:
        by_name: dict[str, list[Sharer]] = {}
        computed = []
        for process in chain.processes.values():
            for share in process.shares:
                if isinstance(share.key, str) and isinstance(share.name, str):
                    by_name.setdefault(f"{share.key}_{share.name}", []).append(Sharer(process))
                else:
                    computed.append((process, share))
            for child in _children(chain, process):
                for name in sharers_of(child).by_name:
                    by_name.setdefault(name, []).append(Sharer(process, child.id))
        found = _sharers[chain] = Sharers(by_name, computed)
    return found


def _children(chain: Chain, process: Process) -> Iterator[Chain]:
    for child in chain.children or ():
        if Cause(chain.id, process.id) in child.causes or child.id == getattr(process, "call", 0):
            yield child


def runs_before(chain: Chain, first: Process, second: Process) -> bool:
    """Whether one process has had its turn by the time that another starts."""
    if getattr(first, "is_final", False) != getattr(second, "is_final", False):
        return getattr(second, "is_final", False)
    if chain.iterable == "serie":
        return first.index < second.index
    seen, frontier = set(), [second]
    while frontier:
        for test in state_tests_in(frontier.pop().condition):
            if test.process == first.id:
                return True
            if test.process not in seen and test.process in chain.processes:
                seen.add(test.process)
                frontier.append(chain.processes[test.process])
    return False
