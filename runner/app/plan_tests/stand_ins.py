"""A project in which no executor, notifier or observer really runs, and no file is written."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from runner.expressions.values import Json, show, typed
from runner.node.attempts.attempt import RunningAttempt
from runner.plan.build.chains import build_chain
from runner.plan.build.children import link_children
from runner.plan.build.processes import SECTIONS
from runner.plan.model import Chain, Process, Project
from runner.plan.registry import Registry
from runner.sdk.events import Observer
from runner.sdk.executor import Attempt, Executor, Result
from runner.sdk.notifier import Notice, Notifier
from runner.sdk.plugin import Parameters
from runner.timing.durations import parse_duration

_SENT_AS = "x-sent-as"
"""The parameter that gives a notification the name by which a test knows it."""


class _Whole(Executor):
    """The type of a mocked `call` or `for_each`, which has no executor of its own."""

    type = "mocked whole"
    pool = "idle"


@dataclass
class Stage:
    """The mocks of one test, and what the stand-ins were asked to do, by full name."""

    mocks: Mapping[str, Json]
    calls: defaultdict[str, list[Parameters]] = field(default_factory=lambda: defaultdict(list))
    notified: set[str] = field(default_factory=set)
    _turns: Counter[tuple[str, int]] = field(default_factory=Counter)

    async def run(self, attempt: Attempt) -> Result:
        assert isinstance(attempt, RunningAttempt)
        run = attempt.claim.run
        name = f"{run.owner.chain.id}/{attempt.process_id}"
        self.calls[name].append(typed(dict(attempt.parameters)))
        outcome = self._next_outcome(name, run.row.position or 0)
        await asyncio.sleep(parse_duration(outcome.get("takes", 0)))
        result = outcome.get("result")
        attempt.output.write("stdout", show(result).encode())
        return Result(outcome.get("fail"), data=result, extras=outcome.get("extras"))

    def _next_outcome(self, name: str, item: int) -> Json:
        mock = self.mocks.get(name, {})
        if "each" in mock:
            mock = _in_turn(mock["each"], item)
        self._turns[name, item] += 1
        return _in_turn(mock, self._turns[name, item] - 1) if isinstance(mock, list) else mock


def _in_turn(listed: list[Json], turn: int) -> Json:
    return listed[min(turn, len(listed) - 1)]


def rehearsed(project: Project) -> Project:
    """Return the project without `output` files, and with a name on each notification."""

    def harmless(written: Json, name: str) -> Json:
        notifications = {
            event: [one | {_SENT_AS: f"{name}/{event}"} for one in listed]
            for event, listed in written.get("notifications", {}).items()
        }
        kept = {key: value for key, value in written.items() if key != "output"}
        return kept | {"notifications": notifications}

    def rebuilt(chain: Chain) -> Chain:
        document = harmless(chain.document, chain.id)
        for section in document.keys() & SECTIONS:
            document[section] = [harmless(p, f"{chain.id}/{p['id']}") for p in document[section]]
        return build_chain(document, project.registry.language, project.zone)

    return replace(project, chains={name: rebuilt(one) for name, one in project.chains.items()})


def staged(project: Project, stage: Stage) -> Project:
    """Return a `rehearsed` project whose plugins are stand-ins that play on this stage."""

    def mocked(process: Process, mock: Json) -> Process:
        if mock is None or "each" in mock or not process.delegates:
            return process
        unused = {"parameters": {}, "has_calls": False, "call": None, "for_each": None}
        return replace(process, executor=_Whole.type, **unused)  # type: ignore[arg-type]

    chains = dict(project.chains)
    for chain in project.chains.values():
        if any(name.startswith(f"{chain.id}/") for name in stage.mocks):
            processes = {
                name: mocked(process, stage.mocks.get(f"{chain.id}/{name}"))
                for name, process in chain.processes.items()
            }
            chains[chain.id] = replace(chain, processes=processes)
    registry = _StandInRegistry(project.registry, stage)
    return replace(project, chains=link_children(chains), registry=registry)


class _StandInRegistry(Registry):
    """A registry with the real one's functions, and a stand-in for each executor and notifier."""

    def __init__(self, real: Registry, stage: Stage) -> None:
        vars(self).update(vars(real))
        self._stage = stage
        self._stand_ins: dict[type, type] = {}

    def find(self, kind: Any, name: str) -> Any:
        real = _Whole if name == _Whole.type else super().find(kind, name)
        if real is None or kind not in ("executor", "notifier"):
            return real
        if real not in self._stand_ins:
            self._stand_ins[real] = _stand_in_for(real, self._stage)
        return self._stand_ins[real]

    def observers(self) -> list[type[Observer]]:
        return []


def _stand_in_for(real: Any, stage: Stage) -> type:
    """Return a plugin that has the real one's type, schema and pool, but does none of its work."""

    class StandInExecutor(Executor):
        async def run(self, attempt: Attempt) -> Result:
            real.check_data(attempt.parameters)  # so that data which it would refuse fails here too
            return await stage.run(attempt)

    class StandInNotifier(Notifier):
        async def send(self, notice: Notice) -> None:
            stage.notified.add(notice.parameters.get(_SENT_AS, notice.event))

    base = StandInExecutor if issubclass(real, Executor) else StandInNotifier
    kept = {name: getattr(real, name) for name in ("type", "schema", "pool") if hasattr(real, name)}
    return type(real.__name__, (base,), kept)
