"""Running one test's chain on a node of its own."""

import asyncio
import contextlib
import os
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from runner.app.plan_tests.cases import Case
from runner.app.plan_tests.clock import SimulatedLoop, simulate
from runner.app.plan_tests.stand_ins import Stage, rehearsed, staged
from runner.engine.admit import admit
from runner.engine.events import Event
from runner.engine.firings import Firing, ManualRun, manual_firing
from runner.engine.unit_of_work import UnitOfWork
from runner.expressions.stored import from_stored
from runner.expressions.values import Json, show, typed
from runner.node.node import Node
from runner.node.tasks import woken
from runner.plan.model import Project
from runner.sdk.errors import InvalidError
from runner.sdk.events import AttemptEvent, RunEvent
from runner.store.queries import runs
from runner.store.queries.runs import RunRow
from runner.store.temporary import temporary_store
from runner.timing.wall import DAY

_MAX_DAYS = 400
_MAX_ROUNDS = 1000
"""Of a `repeat` that no deadline or timeout ends."""


@dataclass
class Performance:
    """What a test's run did."""

    stage: Stage
    status: str = "running"
    reason: str | None = None
    result: Json = None
    seconds: float = 0
    """By the simulated clock."""
    delegated: Counter[str] = field(default_factory=Counter)
    """How often each `call` and `for_each` that has no mock ran."""
    attempts: list[AttemptEvent] = field(default_factory=list)
    """Those that ended, in order."""

    def times_run(self, name: str) -> int:
        return len(self.stage.calls.get(name, ())) or self.delegated[name]


class Player:
    """Plays the tests of one project."""

    def __init__(self, project: Project) -> None:
        self._project = rehearsed(project)

    def play(self, case: Case) -> Performance:
        with _environment(case.env):
            return simulate(case.starts_at, partial(self._play, case))

    async def _play(self, case: Case, loop: SimulatedLoop) -> Performance:
        done = Performance(Stage(case.mocks))
        project = staged(self._project, done.stage)
        with temporary_store(on_write=loop.hold_clock_for) as (store, folder):
            config = replace(project.config, state_folder=folder)
            node = Node(replace(project, config=config), store, "one-shot")
            try:
                asked = ManualRun(case.values, case.items)
                chain = project.chains[case.chain.id]
                firing = manual_firing(chain, asked, "manual", node.state.row.id)
                firing.scheduled_at = case.starts_at
                async with node.working():
                    await _Follower(node, done).follow(firing)
                    done.seconds = loop.time()
            except InvalidError as error:
                done.status, done.reason = "refused", str(error)
        return done


class _Follower:
    """Starts a run, and notes what it and the runs that it causes do until all have ended."""

    def __init__(self, node: Node, done: Performance) -> None:
        self._node = node
        self._done = done
        self._changed = asyncio.Event()
        self._rounds: Counter[tuple[str, str]] = Counter()
        self._dependents_failed: list[str] = []
        self._endless: str | None = None

    async def follow(self, firing: Firing) -> None:
        node, done, transact = self._node, self._done, self._node.transactor.transact

        def is_busy(uow: UnitOfWork) -> bool:
            return runs.any_pinned(uow.tx, node.state.row.id)

        def row_of_run(uow: UnitOfWork) -> RunRow | None:
            return runs.by_id(uow.tx, outcome.run_id or "")

        with node.events.listening(self._hear):
            outcome = await transact(partial(admit, firing=firing))
            try:
                async with asyncio.timeout(_MAX_DAYS * DAY):
                    while not self._endless and await transact(is_busy):
                        await woken(self._changed, None)
            except TimeoutError:
                self._endless = f"it has not ended after {_MAX_DAYS} days"
        if self._endless:
            done.reason = self._endless
            node.drain(at_once=True)
        elif row := await transact(row_of_run):
            stored = node.transactor.store.read_now(partial(runs.read_result, seq=row.seq))
            reasons = filter(None, (row.reason, *self._dependents_failed))
            done.status, done.reason = row.status, "; ".join(reasons) or None
            done.result = typed(from_stored(stored))
        else:
            done.status, done.reason = "refused", outcome.reason

    def _hear(self, event: Event) -> None:
        if isinstance(event, RunEvent) and not event.is_child:
            self._changed.set()
            if event.trigger == "dependency" and event.status in ("failed", "killed", "skipped"):
                ending = f"the dependent chain {event.chain_id} {event.status}: {event.reason}"
                self._dependents_failed.append(ending)
        if not isinstance(event, AttemptEvent) or event.status == "running" or not event.process_id:
            return
        self._done.attempts.append(event)
        chains = self._node.transactor.project.chains
        chain = chains[chain_id_of(event, chains)]
        process, is_item = chain.processes[event.process_id], chain.id != event.chain_id
        if process.delegates and not is_item:
            self._done.delegated[f"{chain.id}/{process.id}"] += 1
        repeat = (process.for_each.each if process.for_each else process).repeat
        if repeat and not (repeat.deadline or chain.timeout):
            self._rounds[event.run_id, process.id] += 1
            if self._rounds[event.run_id, process.id] > _MAX_ROUNDS:
                self._endless = f"{process.id} has not ended after {_MAX_ROUNDS:,} rounds"
                self._changed.set()


def chain_id_of(event: AttemptEvent, chains: Container[str]) -> str:
    """Return the chain of an attempt. The run of one item of a `for_each` is `CHAIN/PROCESS`."""
    return (
        event.chain_id
        if event.chain_id in chains
        else event.chain_id.removesuffix(f"/{event.process_id}")
    )


@contextlib.contextmanager
def _environment(variables: Mapping[str, Json]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update({name: show(value) for name, value in variables.items()})
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
