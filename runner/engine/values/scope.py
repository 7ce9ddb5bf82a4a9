"""Which value a name means inside a run."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from runner.engine.run_state import RunState
from runner.engine.values import built_ins
from runner.engine.values.event_values import EventValues
from runner.expressions.scope import Scope
from runner.expressions.template import Compiled
from runner.expressions.values import Json, Outside, Value, from_stored, is_outside
from runner.plan.model import Process, Project
from runner.plan.timetables import calendar_of
from runner.plan.values.scopes import GlobalScope, custom_value

_MISSING = object()


class Overlay(Scope):
    """Another scope, with some values laid over its own."""

    def __init__(self, first: Callable[[str], Value], then: Scope) -> None:
        super().__init__(then.secrets, then.zone)
        self.now, self.scheduled_at = then.now, then.scheduled_at
        self._first, self._then = first, then

    def value(self, name: str) -> Value:
        found = self._first(name)
        return self._then.value(name) if found is None else found

    def calendar(self) -> Callable[[float], bool] | None:
        return self._then.calendar()


class RunScope(Scope):
    """The values that a process sees. Without a process, those of the chain's notifications."""

    def __init__(
        self,
        project: Project,
        run: RunState,
        shared: Mapping[str, Value],
        process: Process | None = None,
        values: EventValues | None = None,
    ) -> None:
        super().__init__(project.secrets, run.chain.zone)
        self.scheduled_at = run.row.scheduled_at
        self.project = project
        self.run = run
        self.process = process
        self.values = values or EventValues()
        self.newly_shared: dict[str, Value] = {}
        """Ahead of what the run has recorded."""
        self._shared = shared
        self._custom: dict[str, Value] = {}

    @cached_property
    def _lineage(self) -> list[RunState]:
        """The run, then its parents."""
        lineage = [self.run]
        while parent := lineage[-1].parent:
            lineage.append(parent)
        return lineage

    @cached_property
    def globals(self) -> GlobalScope:
        layers = (self.newly_shared, *(run.shared for run in self._lineage), self._shared)
        return GlobalScope(self.project, self.zone, *layers, source=self)

    def calendar(self) -> Callable[[float], bool] | None:
        return calendar_of(self.project, self.run.chain, self.run.row.trigger)

    def value(self, name: str) -> Value:
        for look_up in (self._exact, self._ignoring_case):
            if (found := look_up(name)) is not _MISSING:
                return found
            for at in (at for at, character in enumerate(name) if character == "."):
                if (found := look_up(name[:at])) is not _MISSING:
                    return _reach(found, name[at + 1 :])
        return None

    def _exact(self, name: str) -> Value:
        for run in reversed(self._lineage):  # a parent's values override its child's
            inputs = run.inputs
            if name in inputs.get("operator", ()) and not built_ins.is_built_in(name):
                return Outside(inputs["operator"][name])
            if name in inputs.get("trigger", ()) and not self._is_reserved(name):
                return Outside(inputs["trigger"][name])
            if name in inputs.get("custom", ()):
                compiled = self.project.registry.language.compile(inputs["custom"][name])
                return self._custom_value(name, compiled)
            if name in run.chain.custom_values:
                return self._custom_value(name, run.chain.custom_values[name])
        if self._is_input(name):
            return self._input(name)
        if (found := self.values.get(name)) is not None:
            return found
        if name in built_ins.OF_RUN:
            return built_ins.OF_RUN[name](self)
        if name in built_ins.OF_PROCESS and self.process:
            return built_ins.OF_PROCESS[name](self.run, self.process)
        found = self.globals.value(name)
        return _MISSING if found is None else found

    def _ignoring_case(self, name: str) -> Value:
        if self._is_reserved(name):
            return _MISSING
        wanted = name.casefold()
        return next((Outside(v) for k, v in self._sent() if k.casefold() == wanted), _MISSING)

    def _sent(self) -> Iterator[tuple[str, Json]]:
        inputs = self._lineage[-1].inputs
        yield from inputs.get("trigger", {}).items()
        yield from inputs.get("fallbacks", {}).items()

    def _is_reserved(self, name: str) -> bool:
        """Whether a trigger may not supply this name, or the object that it reaches into."""
        return any(
            built_ins.is_built_in(one)
            or one in self.project.shared_names
            or self._is_input(one)
            or any(one in layer for layer in self.globals.layers)
            for one in {name, name.partition(".")[0]}
        )

    def _custom_value(self, name: str, compiled: Compiled) -> Value:
        if name not in self._custom:
            self._custom[name] = None  # what it reads as if it names itself
            self._custom[name] = custom_value(compiled, self.globals if self.process else self)
        return self._custom[name]

    def _is_input(self, name: str) -> bool:
        names = self.run.chain.input
        return name == names if isinstance(names, str) else name in names

    def _input(self, name: str) -> Value:
        chain, inputs = self.run.chain, self.run.inputs
        field = None if isinstance(chain.input, str) else chain.input[name]
        if "item" in inputs:
            item = Outside(inputs["item"][0])
            return item if field is None else _reach(item, field)
        if "fields" in inputs:
            fields = {key: from_stored(value) for key, value in inputs["fields"].items()}
            if field is not None:
                return fields.get(field)
            return Outside(fields) if is_outside(fields) else fields
        return custom_value(chain.input_literals.get(name), self.globals)


def _reach(value: Value, path: str) -> Value:
    """Follow `head_commit.id` or `commits.0` into a value."""
    node = value.value if isinstance(value, Outside) else value
    for key in [path] if isinstance(node, dict) and path in node else path.split("."):
        if isinstance(node, list) and key.isdecimal() and len(key) < 10 and int(key) < len(node):
            node = node[int(key)]
        else:
            node = node.get(key) if isinstance(node, dict) else None
    return Outside(node) if isinstance(value, Outside) else node
