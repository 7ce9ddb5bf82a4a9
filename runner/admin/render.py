"""Showing a chain's processes as they would run, without running anything."""

import time
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter

from runner.engine.attempts import executor_of
from runner.engine.firings import ManualRun, manual_firing
from runner.engine.parameters import bind
from runner.engine.run_state import RunState
from runner.engine.values.event_values import EventValues
from runner.engine.values.execution import exec_parameters, items_of
from runner.engine.values.scope import RunScope
from runner.expressions.conditions import state_tests_in
from runner.expressions.scope import Scope
from runner.expressions.stored import shown
from runner.expressions.template import (
    Call,
    Compiled,
    Template,
    calls_in,
    evaluate_strictly,
    evaluate_typed,
)
from runner.expressions.values import Json, typed
from runner.plan.model import Chain, Process, Project
from runner.plan.values.names import OF_ITEM
from runner.plan.values.parameters import evaluate_at_load, note_run_secrets
from runner.plan.values.reads import values_read, with_starts

_OF_A_REAL_RUN = ("RUN_ID", "RUN_URL", "RUN_STATUS")


@dataclass
class RenderedProcess:
    """A process with its expressions evaluated, and its secrets masked."""

    id: str
    is_final: bool
    depends_on: list[str]
    executor: str | None = None
    call: str | None = None
    for_each: Json = None
    """Its items. If they are known, the rest is as it would run for the first of them."""
    parameters: Json = None
    """Those of its executor, or of the chain that it calls."""
    output_files: list[str] | None = None
    error: str | None = None
    """Why it would fail before it runs."""


def render(
    project: Project, chain: Chain, values: dict[str, Json], scheduled_at: float | None = None
) -> list[RenderedProcess]:
    """Evaluate each process for a start by hand. Raises `InvalidError` for bad `values`."""
    firing = manual_firing(chain, ManualRun(values), "manual")
    firing.scheduled_at = scheduled_at
    run = firing.as_run(time.time())
    bind(project, run)
    return [_Renderer(project, run, process).render() for process in _in_order(chain)]


def _needs(process: Process) -> list[str]:
    tests = (test for test in state_tests_in(process.condition) if test.test != "$stopped")
    return list(dict.fromkeys(test.process for test in tests))


def _in_order(chain: Chain) -> list[Process]:
    graph = TopologicalSorter({one.id: _needs(one) for one in chain.processes.values()})
    graph.prepare()
    ordered: list[Process] = []
    while ready := graph.get_ready():
        ordered += sorted((chain.processes[one] for one in ready), key=lambda one: one.index)
        graph.done(*ready)
    return sorted(ordered, key=lambda one: one.is_final)


class _Renderer:
    """Evaluates one process. A call that reads what only a run can know stays as it is written."""

    def __init__(self, project: Project, run: RunState, process: Process) -> None:
        self._project, self._run, self._process = project, run, process
        self._values = EventValues()
        written = run.chain.input if run.chain.causes else ()
        from_parent = [written] if isinstance(written, str) else written
        later = {*project.shared_names, *_OF_A_REAL_RUN, *from_parent}
        self._unknown = later.difference(run.inputs.get("operator", ()))

    def render(self) -> RenderedProcess:
        process = self._process
        rendered = RenderedProcess(
            process.id, process.is_final, _needs(process), process.executor or None, process.call
        )
        try:
            if process.for_each:
                rendered.for_each = self._items(process.for_each.items)
                process = process.for_each.each
            rendered.parameters = self._parameters(process)
            names = self._known_parts([output.file_name for output in process.outputs])
            rendered.output_files = evaluate_strictly(names, self._scope(process)) or None
        except ValueError as error:
            rendered.error = str(error)
        secrets = self._scope(process).secrets
        for name in ("for_each", "parameters", "output_files", "error"):
            setattr(rendered, name, typed(secrets.mask_all(getattr(rendered, name))))
        return rendered

    def _scope(self, process: Process, project: Project | None = None) -> RunScope:
        project = project or self._project
        placeholders = {name: f"@GV({name})" for name in project.shared_names}
        return RunScope(project, self._run, placeholders, process, self._values, before_start=True)

    def _items(self, compiled: Compiled) -> Json:
        scope = self._scope(self._process)
        if any(map(self._is_unknown, calls_in(compiled))):
            self._unknown.update(OF_ITEM)
            return evaluate_typed(self._known_parts(compiled), scope)
        if items := items_of(compiled, scope):
            self._values.stored = dict(zip(OF_ITEM, (items[0], 0), strict=True))
        else:
            self._unknown.update(OF_ITEM)
        return list(map(shown, items))

    def _parameters(self, process: Process) -> Json:
        if process.call is None:
            plugin = executor_of(self._project, process)
            known = replace(process, parameters=self._known_parts(process.parameters))
            scope = self._scope(known, self._with_entry_evaluated(process.executor))
            schema = plugin.schema if plugin else {}
            parameters = exec_parameters(scope, schema)
            note_run_secrets(parameters, schema, scope.secrets)  # the entry's too
            return parameters
        scope = self._scope(process)
        arguments = evaluate_typed(self._known_parts(dict(process.arguments)), scope)
        called = self._project.chains.get(process.call)
        for name, parameter in called.parameters.items() if called else ():
            note_run_secrets(
                {name: arguments.get(name)}, {}, scope.secrets, secret=parameter.is_secret
            )
        return arguments

    def _with_entry_evaluated(self, executor: str) -> Project:
        """A command loads the config's executors as they are written."""
        project, config = self._project, self._project.config
        entry, scope = config.entry("executor", executor), Scope(project.secrets, project.zone)
        parameters = evaluate_at_load(dict(entry.parameters), {}, project.registry.language, scope)
        entries = {**config.entries, "executor": {executor: replace(entry, parameters=parameters)}}
        return replace(project, config=replace(config, entries=entries))

    def _known_parts(self, compiled: Compiled) -> Compiled:
        if isinstance(compiled, dict):
            return {self._known_parts(k): self._known_parts(child) for k, child in compiled.items()}
        if isinstance(compiled, list):
            return list(map(self._known_parts, compiled))
        if not isinstance(compiled, Template):
            return compiled
        parts = (
            part.source if isinstance(part, Call) and self._is_unknown(part) else part
            for part in compiled.parts
        )
        return Template(compiled.source, tuple(parts))

    def _is_unknown(self, call: Call) -> bool:
        """Whether a call reads what only a run can know, itself or through a custom value."""
        names, custom = with_starts(values_read(call)), self._run.chain.custom_values
        names |= with_starts(values_read([custom[name] for name in names if name in custom]))
        reads_result = any(one.function.names[0] == "RESULT" for one in calls_in(call))
        return reads_result or not self._unknown.isdisjoint(names)
