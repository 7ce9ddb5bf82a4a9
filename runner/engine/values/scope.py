"""Which value a name means inside a run."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from weakref import WeakKeyDictionary

from runner.engine.run_state import RunState
from runner.engine.values import built_ins
from runner.engine.values.event_values import EventValues
from runner.engine.values.latest import Latest
from runner.engine.values.masking import run_secrets
from runner.engine.values.shared import SharedValues, Turn
from runner.expressions.paths import keys_at, reach
from runner.expressions.scope import Scope, nearest
from runner.expressions.stored import from_stored, to_stored, with_masked_copy
from runner.expressions.template import Compiled, evaluate
from runner.expressions.values import (
    ExpressionError,
    Incomplete,
    Json,
    Outside,
    Value,
    authored,
    has_secret,
    lone,
    printed_as_data,
    typed,
)
from runner.plan.model import OutputShare, Process, Project
from runner.plan.timetables import calendar_of, rule_of_run
from runner.plan.values.names import BUILT_IN, EXEC_PREFIX, is_built_in
from runner.plan.values.reads import split_result_path
from runner.plan.values.scopes import GlobalScope, custom_value, with_paths

_results_read: WeakKeyDictionary[RunState, dict[str, tuple[Json, Value]]] = WeakKeyDictionary()
"""For each run and path, the stored result and the value that was read from it."""


class Overlay(Scope):
    """Another scope, with some values laid over its own."""

    def __init__(self, first: Callable[[str], Value], then: Scope) -> None:
        super().__init__(then.secrets, then.zone)
        self.follow(then)
        self._first, self._then = first, then

    def value(self, name: str) -> Value:
        found = self._first(name)
        return self._then.value(name) if found is None else found


class RunScope(Scope):
    """The values that a process sees. Without a process, those of the chain's notifications."""

    def __init__(
        self,
        project: Project,
        run: RunState,
        shared: Latest,
        process: Process | None = None,
        values: EventValues | None = None,
        *,
        before_start: bool = False,
    ) -> None:
        """`shared` is the latest of any run. `before_start`, a run reads them all, as in `when`."""
        super().__init__(run_secrets(project, run), run.chain.zone)
        item = run.inputs.get("values", {})
        run = run.owner  # an item of a loop sees what the run of the loop sees
        self.scheduled_at = run.row.scheduled_at
        self.project = project
        self.run = run
        self.process = process
        self.values = values or EventValues()
        self.newly_shared: dict[str, Json] = {}
        """In stored form, ahead of what the run has recorded. None for a name that is not set."""
        self.new_results: dict[str, Json] = {}
        """Likewise, the result of the process itself."""
        self._latest = shared
        self._before_start = before_start
        self._custom: dict[str, Value] = {}
        self._ancestors = _with_ancestors(run)
        self._inherits_from = _up_to_a_call(self._ancestors)
        parameters = [
            one.inputs["parameters"] for one in self._inherits_from if "parameters" in one.inputs
        ]
        self._given = [*filter(None, (self.values.stored, item)), *parameters]
        """The values in stored form that come before all others: an item, and parameters."""

    @cached_property
    def shared(self) -> SharedValues:
        name_of = None if self._before_start else self._name_of_share
        reader = self.process and self.run.chain.processes.get(self.process.id)
        return SharedValues(self.project, self._ancestors, self._latest, reader, name_of)

    @cached_property
    def globals(self) -> GlobalScope:
        return GlobalScope(self.project, self.zone, self._shared_value, source=self)

    def calendar(self) -> Callable[[float], bool] | None:
        return calendar_of(self.project, self.run.chain, self.run.row.trigger)

    def has_enable_calendar(self) -> bool:
        return bool(rule_of_run(self.project, self.run.chain, self.run.row.trigger).enable)

    # Values

    def value(self, name: str) -> Value:
        found = with_paths(self._exact, name)
        return with_paths(self._ignoring_case, name) if found is None else found

    def has_declared_type(self, name: str) -> bool:
        return any(name.partition(".")[0] in given for given in self._given)

    def _exact(self, name: str) -> Value:
        for given in self._given:
            if name in given:
                value = printed_as_data(self._empty_if_null(self.restored(given[name])))
                is_sent = self._folders and name in self.run.inputs.get("trigger", ())
                if is_sent and isinstance(data := lone(value), Outside):
                    return replace(data, folders=self._folders)
                return value
        for run in reversed(self._inherits_from):  # a parent's values override its child's
            inputs = run.inputs
            if name in inputs.get("operator", ()) and not is_built_in(name):
                return Outside(inputs["operator"][name])
            if name in inputs.get("trigger", ()) and not self._is_reserved(name):
                return Outside(inputs["trigger"][name], folders=self._folders)
            if name in inputs.get("custom", ()):
                compiled = self.project.registry.language.compile(inputs["custom"][name])
                return self._custom_value(name, compiled)
            if name in run.chain.custom_values:
                return self._custom_value(name, run.chain.custom_values[name])
        if self._is_input(name):
            return self._empty_if_null(self._input(name))
        if (found := self.values.get(name)) is not None:
            return found
        if name in built_ins.OF_RUN:
            return self._empty_if_null(built_ins.OF_RUN[name](self))
        if name in built_ins.OF_PROCESS and self.process:
            return self._empty_if_null(built_ins.OF_PROCESS[name](self.run, self.process))
        found = self.globals.exact(name)
        return "" if found is None and name in BUILT_IN else found

    def _empty_if_null(self, value: Value) -> Value:
        return "" if value is None else self.completed(value)

    def _ignoring_case(self, name: str) -> Value:
        wanted = name.casefold()
        found = next(
            (Outside(v, folders=self._folders) for k, v in self._sent() if k.casefold() == wanted),
            None,
        )
        return None if found is None or self._is_reserved(name) else found

    @cached_property
    def _folders(self) -> tuple[str, ...]:
        row = self._ancestors[-1].row
        entries = (e for e in self.project.triggers.get(row.chain, ()) if e.key == row.trigger)
        return tuple(folder for entry in entries for folder in entry.trigger.folders())

    def _sent(self) -> Iterator[tuple[str, Json]]:
        inputs = self._inherits_from[-1].inputs
        yield from inputs.get("trigger", {}).items()
        yield from inputs.get("fallbacks", {}).items()

    def _is_reserved(self, name: str) -> bool:
        """Whether a trigger may not supply this name, or the object that it reaches into."""
        return (
            is_built_in(name)
            or name in self.project.shared_names
            or name in self.project.global_values
            or self._is_input(name)
            or self._may_be_shared(name)
            or ("." in name and self._is_reserved(name.partition(".")[0]))
        )

    def _custom_value(self, name: str, compiled: Compiled) -> Value:
        if name not in self._custom:
            self._custom[name] = None  # it is missing while it is being made
            scope = Overlay(self.globals.value, self) if self.process else self
            try:
                self._custom[name] = custom_value(name, compiled, scope)
            except Exception:
                del self._custom[name]  # so that the next reader meets the same error
                raise
        return self.completed(self._custom[name])

    def _is_input(self, name: str) -> bool:
        names = self.run.chain.input
        return name == names if isinstance(names, str) else name in names

    def _input(self, name: str) -> Value:
        chain, inputs = self.run.chain, self.run.inputs
        field = None if isinstance(chain.input, str) else chain.input[name]
        if "fields" in inputs:
            fields = inputs["fields"]
            if field is not None:
                return self.restored(fields.get(field))
            return {key: self.completed(self.restored(one)) for key, one in fields.items()}
        if "stored_item" in inputs:
            item = self.restored(inputs["stored_item"])
        elif "item" in inputs:
            item = Outside(inputs["item"][0])
        else:
            return custom_value(name, chain.input_literals.get(name), self.globals)
        return item if field is None else reach(item, field)

    # Shared values

    def _may_be_shared(self, name: str) -> bool:
        return any(name in run.shared for run in self._ancestors) or name in self._latest

    def _shared_value(self, name: str) -> Value:
        if name in self.newly_shared:
            return self.restored(self.newly_shared[name])
        return self.restored(self.shared.get(name)) if self._may_be_shared(name) else None

    def _name_of_share(self, run: RunState, process: Process, share: OutputShare) -> str | None:
        try:
            return share_name(
                share, RunScope(self.project, run, self._latest, process, before_start=True)
            )
        except ExpressionError:
            return None

    # Results

    def result(self, path: str) -> Value:
        process_id, rest = split_result_path(path, self.run.chain.processes)
        if (stored := self._results.get(process_id)) is None:
            return None
        # Each of very many items may read a small part of one large result.
        read = _results_read.setdefault(self.run, {})
        if path in read and read[path][0] is stored:
            return read[path][1]
        before = len(self.missing)
        found = self._part_of(stored, rest)
        if len(self.missing) == before:  # each reader has to note for itself what is missing
            read[path] = stored, found
        return found

    def _part_of(self, stored: Json, path: str | None) -> Value:
        found = self._empty_if_null(self.restored(stored))
        found = found if path is None else reach(found, path)
        is_list = isinstance(found, list) and not has_secret(found)
        return Outside(typed(found), is_json=True) if is_list else found

    @property
    def _results(self) -> Mapping[str, Json]:
        return ChainMap(self.new_results, self.run.results)

    # The stored form

    def stored(self, value: Value) -> Json:
        """Return the stored form of a value. Raises `ExpressionError` if it would hold a secret."""
        stored = to_stored(value)
        whole = value.value if isinstance(value, Incomplete) else value
        if has_secret(whole) and typed(self.restored(stored)) != typed(value):
            raise ExpressionError(
                "a secret that is made from a run's own values cannot be stored:"
                " write the call where the secret is used"
            )
        return with_masked_copy(stored, self.secrets)

    def restored(self, stored: Json) -> Value:
        """Return the value of a stored form, with its secrets read again."""
        return from_stored(stored, self._evaluate_origin)

    def _evaluate_origin(self, source: str) -> Value:
        scope = GlobalScope(self.project, self.zone)
        return evaluate(self.project.registry.language.compile(source), scope)

    # Explaining what is missing

    def names(self, like: str) -> Iterator[str]:
        start, dot, _ = like.rpartition(".")
        if dot and (found := self.value(start)) is not None:
            yield from (f"{start}.{key}" for key in keys_at(found))
            return
        for given in self._given:
            yield from given
        for run in self._inherits_from:
            inputs, chain = run.inputs, run.chain
            for named in (inputs.get("operator", ()), inputs.get("custom", ()), run.shared):
                yield from named
            yield from chain.custom_values
            yield from [chain.input] if isinstance(chain.input, str) else chain.input
        yield from (*self.project.config.global_values, *BUILT_IN)
        yield from self.project.shared_names - {like}
        yield from (name for name, _ in self._sent())

    def why_missing(self, name: str) -> str | None:
        if name.startswith(EXEC_PREFIX) and "PROCESS_ENDED_AT" not in self.values.own:
            return "it is this process's own output; read another's with @RESULT(ID)"
        start = name.partition(".")[0]
        if self.value(start) is not None or not (sharer := self.shared.awaited_sharer(start)):
            return None
        who, turn = sharer
        if turn is Turn.EARLIER:
            return f"{who} has not shared it in this run"
        return f"{who} shares it, but this process does not depend on that one"

    def why_no_result(self, path: str) -> str:
        process_id, rest = split_result_path(path, self.run.chain.processes)
        process = self.run.chain.processes.get(process_id)
        if process is None or not process.keeps_result:
            return (
                "a result is kept only if its own chain has a @RESULT that spells out the"
                " process's id"
            )
        if rest is None or process_id not in self._results:
            return f"{process_id} has no result in this run"
        while (found := self.result(start := path.rpartition(".")[0])) is None:
            path = start
        key = path[len(start) + 1 :]
        match = nearest(key, keys_at(found))
        return f"{start} has no {key!r}" + (f" (did you mean {match!r}?)" if match else "")


def _with_ancestors(run: RunState) -> list[RunState]:
    """Return a run, its parent, and so on."""
    found = [run]
    while parent := found[-1].parent:
        found.append(parent.owner)
    return found


def _up_to_a_call(ancestors: list[RunState]) -> list[RunState]:
    """A chain that is called inherits no values: it has its parameters."""
    for count, one in enumerate(ancestors, 1):
        if one.row.link == "call":
            return ancestors[:count]
    return ancestors


def share_name(share: OutputShare, scope: Scope) -> str:
    """Return the name that an entry of `output_share` sets."""
    parts = (authored(evaluate(part, scope), "a value's name") for part in (share.key, share.name))
    return "_".join(parts)
