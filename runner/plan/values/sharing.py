"""Which processes of a chain share a name, and whether they come before or after a reader."""

import glob
import re
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from runner.expressions.conditions import state_tests_in
from runner.expressions.template import Call, Template, calls_in
from runner.plan.model import Cause, Chain, OutputShare, Process, Project
from runner.plan.values.reads import VALUE_READERS

_OF_ONE_RUN = re.compile(r"^(RUN_|UUID|RAW$|RANDOM$)|(DATE|DAY|DATEFORMAT|_AT|_UID|_EXECUTION_ID)$")
"""The built-in values and the functions that give another text in each run."""


class Sharer(NamedTuple):
    """A process that shares a name, or that starts a child chain in which it is shared."""

    process: Process
    child: str | None = None


class Sharers(NamedTuple):
    """The processes of a chain that share values."""

    by_name: Mapping[str, list[Sharer]]
    computed: list[tuple[Sharer, OutputShare]]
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
                    computed.append((Sharer(process), share))
            for child in _children(chain, process):
                below, sharer = sharers_of(child), Sharer(process, child.id)
                for name in below.by_name:
                    by_name.setdefault(name, []).append(sharer)
                computed += [(sharer, share) for _, share in below.computed]
        found = _sharers[chain] = Sharers(by_name, computed)
    return found


def _children(chain: Chain, process: Process) -> Iterator[Chain]:
    for child in chain.children or ():
        if Cause(chain.id, process.id) in child.causes or child.id == process.call:
            yield child


def runs_before(chain: Chain, first: Process, second: Process) -> bool:
    """Whether one process has had its turn by the time that another starts."""
    if first.is_final != second.is_final:
        return second.is_final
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


def passing_names(project: Project) -> Callable[[str], bool]:
    """Return a test of whether a shared value's name was made for one run, as from its id or date.

    Only such names grow in number. Any other may be a cursor, even of a chain that is disabled.
    """
    passing, lasting = set[str](), set[str]()
    for chain in project.chains.values():
        for _, share in sharers_of(chain).computed:
            differs = any(map(_differs_by_run, calls_in([share.key, share.name])))
            (passing if differs else lasting).add(name_pattern(share))

    def is_passing(name: str) -> bool:
        matches = partial(fnmatchcase, name)
        is_lasting = name in project.shared_names or any(map(matches, lasting))
        return not is_lasting and any(map(matches, passing))

    return is_passing


def name_pattern(share: OutputShare) -> str:
    """Return the names that a share could set, as a pattern for `fnmatch`."""
    parts = (one.parts if isinstance(one, Template) else [one] for one in (share.key, share.name))
    return "_".join(
        "".join(glob.escape(part) if isinstance(part, str) else "*" for part in some)
        for some in parts
    )


def _differs_by_run(call: Call) -> bool:
    function = call.function.names[0]
    return bool(
        _OF_ONE_RUN.search(f"{call.arguments[0] if function in VALUE_READERS else function}")
    )
