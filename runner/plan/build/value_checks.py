"""Finding, at load, the values that a chain reads and will not get."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property

from runner.expressions.scope import ENV_PREFIX, nearest
from runner.expressions.template import Call, Compiled, Template
from runner.expressions.values import (
    ExpressionError,
    Incomplete,
    Json,
    Text,
    flatten,
    is_data,
    show,
)
from runner.plan.build.approvals import check_approvals
from runner.plan.build.withheld import check_withheld
from runner.plan.model import Chain, Config, Process, Project
from runner.plan.problems import Problems, keys_of, unknown
from runner.plan.schema.checker import texts_with_calls
from runner.plan.source.positions import Place
from runner.plan.values import names
from runner.plan.values.reads import VALUE_READERS, evaluated_parts, splits
from runner.plan.values.scopes import GlobalScope
from runner.plan.values.sharing import name_pattern, runs_before, sharers_of
from runner.plan.values.stand_ins import with_stand_ins
from runner.sdk.encoding import url_advice
from runner.sdk.plugin import Keys

_ACTED_ON = ("exec", "run", "with", "for_each", "pools")
"""The keys of a process in which a missing value fails it, as it does in a `file_name`."""
_BEFORE_ANY_PROCESS = ("on_queue", "on_start")
_FORMATS = ("text", "json")
_URL = re.compile(r"[\w+]+://")
_DATE_WITHOUT_BRACKETS = re.compile(r"(?<!@)@(?:RUNDATE|BUSINESSDAY|GETDATE)\b(?!\()")
_OF_EVENTS = ("MISSED_", "CIRCUIT_", "ALERT_", "APPROVAL_")


def check_values(project: Project, problems: Problems, *, checks_environment: bool) -> None:
    """Warn of each name that nothing supplies, and report data that its executor would refuse."""
    supply = _ProjectSupply(project)
    for chain in project.chains.values():
        if chain.id not in project.monitors:
            _ChainCheck(supply, chain, problems, checks_environment).run()
    _check_formats(project.config, problems)
    _check_urls(project, problems)
    for entry in project.config.entries["executor"].values() if checks_environment else ():
        for key, written in entry.parameters.items():
            if entry.place and (unset := _missing_at_load(written)):
                problems.warning(entry.place / key, _fails_without(unset))
    check_withheld(project, problems)
    check_approvals(project, problems)


def _check_formats(config: Config, problems: Problems) -> None:
    for index, groups in enumerate(config.document.get("global_values", ())):
        for group, values in groups.items():
            for name, value in values.items():
                is_formatted = isinstance(value, dict) and value.keys() >= {"format", "value"}
                if is_formatted and value["format"] not in _FORMATS:
                    place = config.place.below(("global_values", index, group, name, "format"))
                    problems.error(place, unknown("format", show(value["format"]), _FORMATS))


def _check_urls(project: Project, problems: Problems) -> None:
    for entries in project.config.entries.values():
        for entry in entries.values():
            if entry.place:
                _advise_on_urls(entry.parameters, entry.place, problems)


def _advise_on_urls(parameters: Json, place: Place, problems: Problems) -> None:
    """Warn of a secret that was meant to go into a URL as it is."""
    for key, value in parameters.items():
        if isinstance(value, Text) and _URL.match(value) and (advice := url_advice(value)):
            problems.warning(place / key, advice)


def _missing_at_load(evaluated: Json) -> str | None:
    leaves = flatten(evaluated).values()
    return next((leaf.missing[0] for leaf in leaves if isinstance(leaf, Incomplete)), None)


def _fails_without(call: str) -> str:
    return f"{call} is not set, so a process that needs it fails: set it, or use @IFNULL"


class _ProjectSupply:
    """The names that every chain may read."""

    def __init__(self, project: Project) -> None:
        self.project = project

    @cached_property
    def names(self) -> set[str]:
        return {*self.project.config.global_values, *self.project.shared_names, *names.BUILT_IN}

    @cached_property
    def patterns(self) -> set[str]:
        chains = self.project.chains.values()
        return {name_pattern(share) for one in chains for _, share in sharers_of(one).computed}

    @cached_property
    def called(self) -> set[str | None]:
        """The chains that get their parameters from a call."""
        chains = self.project.chains.values()
        return {process.call for one in chains for process in one.processes.values()}

    def has(self, name: str) -> bool:
        is_known = name in self.names or names.is_built_in(name) or name.startswith(_OF_EVENTS)
        return is_known or any(fnmatchcase(name, pattern) for pattern in self.patterns)


class _ChainCheck:
    """The checks of one chain's expressions."""

    def __init__(
        self, supply: _ProjectSupply, chain: Chain, problems: Problems, checks_environment: bool
    ) -> None:
        self._supply, self._project, self._chain = supply, supply.project, chain
        self._problems, self._checks_environment = problems, checks_environment
        self._place = self._project.places[chain.id]

    def run(self) -> None:
        if "@" not in str(self._chain.document):
            return
        written = evaluated_parts(self._place.value()) | {"triggers": None}
        for keys, text in texts_with_calls(written, ()):
            language = self._project.registry.language
            for name, match in language.unknown_calls(text).items():
                hint = f": did you mean @{match}?" if match else ""
                message = f"@{name} is not a function, so it stays as text{hint}"
                self._problems.warning(self._place.below(keys), message)
            if bare := _DATE_WITHOUT_BRACKETS.search(text):
                message = f"{bare[0]} has no brackets, so it stays as text: write {bare[0]}()"
                self._problems.warning(self._place.below(keys), message)
            for call in _needed_calls(language.compile(text)):
                if problem := self._problem(call, keys):
                    self._problems.warning(self._place.below(keys), problem)
        for process in self._chain.processes.values():
            if process.has_calls:
                key = "run" if "run" in self._place.below(process.keys).value() else "exec"
                self._check_data(process, self._place.below(process.keys) / key)

    def _problem(self, call: Call, keys: Keys) -> str | None:
        function, name = call.function.names[0], call.arguments[0] if call.arguments else None
        if isinstance(name, str) and function == "SECRET" and self._checks_environment:
            return self._problem_with_secret(name)
        if not isinstance(name, str) or function not in (*VALUE_READERS, "ENV"):
            return None
        process = self._processes_by_keys.get(keys[:2])
        is_acted_on = process is not None and (keys[2] in _ACTED_ON or keys[-1] == "file_name")
        if function == "ENV" or name.startswith(ENV_PREFIX):
            variable = name if function == "ENV" else name.removeprefix(ENV_PREFIX)
            is_unset = self._checks_environment and variable not in os.environ
            matters = is_acted_on or keys[0] == "custom_values"
            return _fails_without(call.source) if is_unset and matters else None
        starts = (name, *(start for start, _ in splits(name)))
        if any(one in self._own_names for one in starts):
            return None
        if any(one in names.OF_ITEM for one in starts) and process and process.for_each:
            return None
        if known := next(filter(self._supply.has, starts), None):
            return self._problem_with_known(known, process, keys, is_acted_on=is_acted_on)
        if self._sent is None or any(one.casefold() in self._sent for one in starts):
            return None
        match = nearest(name, (*self._own_names, *self._sent, *self._supply.names))
        hint = f"did you mean {match!r}?" if match else "add it to the chain's parameters"
        effect = "the process fails" if is_acted_on else "it is empty"
        return f"nothing supplies the value {name!r}, so {effect}: {hint}"

    def _problem_with_secret(self, name: str) -> str | None:
        try:
            self._project.secrets.read(name)
        except ExpressionError as error:
            return str(error)
        return None

    def _problem_with_known(
        self, name: str, process: Process | None, keys: Keys, *, is_acted_on: bool
    ) -> str | None:
        if name in names.OUTPUTS and is_acted_on and keys[2] in _ACTED_ON:
            return f"{name} is this process's own output: read another's with @RESULT(ID)"
        unset = _missing_at_load(self._project.config.global_values.get(name))
        if unset and is_acted_on and self._checks_environment:
            return f"in the global value {name}, {_fails_without(unset)}"
        sharers = [one.process for one in sharers_of(self._chain).by_name.get(name, ())]
        if not sharers:
            return None
        if process is None:
            is_early = keys[0] == "notifications" and keys[1] in _BEFORE_ANY_PROCESS
            return f"{sharers[0].id} has yet to share {name}, so it is empty" if is_early else None
        if is_acted_on and not any(self._are_in_order(process, one) for one in sharers):
            return (
                f"{sharers[0].id} may not have shared {name} yet, and then this process fails:"
                " add it to depends_process"
            )
        return None

    def _are_in_order(self, one: Process, other: Process) -> bool:
        chain = self._chain
        return one is other or runs_before(chain, other, one) or runs_before(chain, one, other)

    def _check_data(self, process: Process, place: Place) -> None:
        project = self._project
        entry = project.config.entry("executor", process.executor)
        plugin = project.registry.find("executor", entry.type or "")
        scope = GlobalScope(project, self._chain.zone)
        own = with_stand_ins(process.parameters, self._is_from_outside, scope)
        _advise_on_urls(own, place, self._problems)
        if plugin and is_data(parameters := {**entry.parameters, **own}):
            try:
                plugin.check_data(parameters)
            except ValueError as error:
                # One that the store already holds must not keep the daemon from starting.
                is_stored = self._chain.id in project.stored_ids
                report = self._problems.warning if is_stored else self._problems.error
                report(place.below(keys_of(error)), str(error))

    def _is_from_outside(self, name: str) -> bool:
        """Whether a value can only ever be outside data."""
        start = name.partition(".")[0]
        if parameter := self._chain.parameters.get(start):
            is_listed = parameter.is_listed([]) or parameter.is_listed("")
            return (
                parameter.is_required
                and not is_listed
                and self._chain.id not in self._supply.called
            )
        return not any(
            one in self._own_names or one in names.OF_ITEM or self._supply.has(one)
            for one in (name, start)
        )

    @cached_property
    def _processes_by_keys(self) -> dict[Keys, Process]:
        return {process.keys: process for process in self._chain.processes.values()}

    @cached_property
    def _lineage(self) -> list[Chain]:
        """The chain, and those whose child it may be."""
        lineage = [self._chain]
        for chain in lineage:
            parents = (self._project.chains.get(c.chain) for c in chain.causes if c.process)
            lineage += [parent for parent in parents if parent and parent not in lineage]
        return lineage

    @cached_property
    def _own_names(self) -> set[str]:
        """Those that the plan gives the chain's runs."""
        written = self._chain.input
        found = {written} if isinstance(written, str) else set(written)
        for chain in self._lineage:
            found.update(chain.parameters, chain.custom_values)
            for entry in self._project.triggers.get(chain.id, ()):
                found.update(entry.parameters.get("custom_values", ()))
        return found

    @cached_property
    def _sent(self) -> set[str] | None:
        """The names that its triggers supply, in lower case. None if they could be any."""
        sent: set[str] = set()
        for chain in self._lineage:
            if any(c.process and c.chain not in self._project.chains for c in chain.causes):
                return None
            for entry in self._project.triggers.get(chain.id, ()):
                if (supplied := entry.trigger.supplies()) is None:
                    return None
                sent.update(name.casefold() for name in supplied)
        return sent


def _needed_calls(compiled: Compiled) -> Iterator[Call]:
    """Yield the calls of a string, but for those whose author has allowed for an empty value."""
    if isinstance(compiled, Call) and not compiled.function.tolerates_missing:
        yield compiled
        for argument in compiled.arguments if compiled.function.names[0] != "IF" else ():
            yield from _needed_calls(argument)
    elif isinstance(compiled, Template):
        for part in compiled.parts:
            yield from _needed_calls(part)
