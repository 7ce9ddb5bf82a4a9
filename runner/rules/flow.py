"""Which process of a run is next."""

import heapq
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Literal, TypeAlias
from weakref import WeakKeyDictionary

from runner.expressions.conditions import (
    AllOf,
    AnyOf,
    Comparison,
    Condition,
    StateTest,
    state_tests_in,
)
from runner.plan.model import Chain, Process

State: TypeAlias = Literal["stop", "running", "waiting", "end", "error", "ignored", "bypassed"]
"""`waiting` has run and waits for its child chains. `bypassed` was left out by `-fp`."""

ACTIVE: frozenset[State] = frozenset({"running", "waiting"})
FINAL: frozenset[State] = frozenset({"end", "error", "ignored", "bypassed"})
_NEVER_RAN: frozenset[State] = frozenset({"stop", "bypassed"})
_SATISFIED_BY: dict[str, frozenset[State]] = {
    "$end": frozenset({"end", "bypassed"}),
    "$fail": frozenset({"error"}),
    "$ignored": frozenset({"ignored"}),
    "$finalized": FINAL,
    "$running": ACTIVE,
    "$stopped": frozenset({"stop"}),
}


class Verdict(Enum):
    """What to do with a process that has not started."""

    RUN = "run"
    WAIT = "wait"
    IGNORE = "ignore"


class _Graph:
    """The edges of a chain, worked out once for all its runs."""

    def __init__(self, chain: Chain) -> None:
        self.processes = list(chain.processes.values())
        self.final_ids = {process.id for process in self.processes if process.is_final}
        self.dependents: dict[str, list[tuple[int, frozenset[State]]]] = {}
        """For each process: who names it, and on which of its states they need judging at once."""
        self.named_count = [0] * len(self.processes)
        self.value_watchers: list[int] = []
        """Those that a shared value alone can release."""
        for process in self.processes:
            decisive = _decisive_states(process)
            self.named_count[process.index] = len(decisive)
            for named, states in decisive.items():
                self.dependents.setdefault(named, []).append((process.index, states))
            nodes = list(_nodes(process.condition))
            if {AnyOf, Comparison} <= set(map(type, nodes)):
                self.value_watchers.append(process.index)


def _nodes(condition: Condition | None) -> Iterator[Condition]:
    if condition is not None:
        yield condition
        for term in condition.terms if isinstance(condition, AllOf | AnyOf) else ():
            yield from _nodes(term)


def _decisive_states(process: Process) -> dict[str, frozenset[State]]:
    """The states of each named process that can settle a condition before all of them are final.

    Only a broken test settles a plain `$and` early, and only a met one a plain `$or`. Judging on
    nothing else keeps a fan-in of n processes at n steps and not n squared.
    """
    tests = list(state_tests_in(process.condition))
    joins = {type(node) for node in _nodes(process.condition)} & {AllOf, AnyOf}
    sees_starts = any(test.test in ("$running", "$stopped") for test in tests)
    is_plain = len(joins) < 2 and "on_waiting_dependencies" not in process.notifications
    decisive: dict[str, frozenset[State]] = {}
    for test in tests:
        met = _SATISFIED_BY[test.test]
        if sees_starts or not is_plain:
            states = FINAL | ACTIVE if sees_starts else FINAL
        else:
            states = met if AnyOf in joins else FINAL - met
        decisive[test.process] = decisive.get(test.process, frozenset()) | states
    return decisive


_graphs: WeakKeyDictionary[Chain, _Graph] = WeakKeyDictionary()


class Progress:
    """The states of one pass through a chain. `enter` records a change, `decide` what follows."""

    def __init__(self, chain: Chain, *, may_retry: bool = False) -> None:
        graph = _graphs.get(chain) or _graphs.setdefault(chain, _Graph(chain))
        self.states: dict[str, State] = {}
        """Those that have left `stop`."""
        self.active = 0
        self.halted = False
        self.wants_retry = False
        self.failed: str | None = None
        """The first process whose failure fails the chain."""
        self.reruns: list[Process] = []
        """After a resume, those that are yet to run again. They go first, one at a time."""
        self._is_final = False
        """Whether it has come to the processes of `finally`."""
        self._graph = graph
        self._may_retry = may_retry
        self._one_at_a_time = chain.iterable == "serie"
        self._unsettled = graph.named_count.copy()
        self._to_judge = list(range(len(graph.processes)))  # a heap

    def state(self, process_id: str) -> State:
        return self.states.get(process_id, "stop")

    def enter(self, process: Process, state: State) -> None:
        before = self.state(process.id)
        self.states[process.id] = state
        self.active += (state in ACTIVE) - (before in ACTIVE)
        settles = (state in FINAL) - (before in FINAL)
        for dependent, decisive in self._graph.dependents.get(process.id, ()):
            self._unsettled[dependent] -= settles
            if state in decisive or not self._unsettled[dependent]:
                heapq.heappush(self._to_judge, dependent)
        if process.shares and state != "running":
            for watcher in self._graph.value_watchers:
                heapq.heappush(self._to_judge, watcher)
        if state == "error":
            self._fail(process)
        if self.reruns and state in FINAL and not self.halted:
            self.reruns = [other for other in self.reruns if other is not process]
            self._judge_all()

    def finalize(self) -> None:
        """Go on to `finally`. A process that has not started by now never will."""
        self._is_final, self.halted, self.failed, self.reruns = True, False, None, []
        for process in self._graph.processes:
            if not process.is_final and process.id not in self.states:
                for dependent, _ in self._graph.dependents.get(process.id, ()):
                    self._unsettled[dependent] -= 1
        self._judge_all()

    def _judge_all(self) -> None:
        self._to_judge = list(range(len(self._graph.processes)))

    def _fail(self, process: Process) -> None:
        is_rerun = any(other is process for other in self.reruns)  # which the rest has relied on
        if process.is_final:
            pass  # the rest of the cleanup goes on
        elif process.action_on_fail == "retry" and self._may_retry:
            self.halted = self.wants_retry = True
        elif process.action_on_fail == "abort" or is_rerun:
            self.halted = True
        if (process.failure_counts or is_rerun) and self.failed is None:
            self.failed = process.id

    def caught_up(self) -> None:
        """End a replay: the changes entered so far already include what followed from them."""
        if not self._one_at_a_time:
            self._to_judge.clear()

    def decide(self, holds: Callable[[Process, Comparison], bool]) -> list[tuple[Process, Verdict]]:
        """The next wave of verdicts, or none. Enter those to run or ignore, then ask again.

        A wave is judged against one picture of the states, so order in the file plays no part.
        """
        if self.halted:
            return []
        if self.reruns:
            return [] if self.reruns[0].id in self.states else [(self.reruns[0], Verdict.RUN)]
        if not self._to_judge:
            return []
        processes, waiting = self._graph.processes, self._to_judge
        if self._one_at_a_time:
            while waiting and not self.active:
                process = processes[heapq.heappop(waiting)]
                if self._may_start(process):
                    return [(process, self._judge(process, holds))]
            return []
        wave = [processes[i] for i in sorted(set(waiting)) if self._may_start(processes[i])]
        if free := [process for process in wave if process.condition is None]:
            self._to_judge = [process.index for process in wave if process.condition is not None]
            return [(process, Verdict.RUN) for process in free]
        self._to_judge = []
        return [(process, self._judge(process, holds)) for process in wave]

    def _may_start(self, process: Process) -> bool:
        return process.id not in self.states and process.is_final == self._is_final

    def _judge(self, process: Process, holds: Callable[[Process, Comparison], bool]) -> Verdict:
        def judge(condition: Condition) -> Verdict:
            match condition:
                case StateTest(test, named):
                    state = self.state(named)
                    if state in _NEVER_RAN and test != "$stopped" and self._is_left_behind(named):
                        state = "ignored"
                    if state in _SATISFIED_BY[test]:
                        return Verdict.RUN
                    return Verdict.IGNORE if state in FINAL else Verdict.WAIT
                case Comparison():
                    return Verdict.RUN if holds(process, condition) else Verdict.WAIT
            verdicts = set(map(judge, condition.terms))
            order = (Verdict.IGNORE, Verdict.WAIT, Verdict.RUN)
            strongest_first = order if isinstance(condition, AllOf) else order[::-1]
            return next((one for one in strongest_first if one in verdicts), strongest_first[-1])

        verdict = judge(process.condition) if process.condition else Verdict.RUN
        if verdict is Verdict.WAIT and not self._unsettled[process.index]:
            return Verdict.IGNORE
        return verdict

    def _is_left_behind(self, process_id: str) -> bool:
        return self._is_final and process_id not in self._graph.final_ids


def with_dependents(chain: Chain, process_id: str) -> set[str]:
    """A process and all that depend on it, however indirectly."""
    graph, found, frontier = _Graph(chain), {process_id}, [process_id]
    while frontier:
        for index, _ in graph.dependents.get(frontier.pop(), ()):
            if (dependent := graph.processes[index].id) not in found:
                found.add(dependent)
                frontier.append(dependent)
    return found
